// Simulated annealing, in integers and with a fixed seed, so that every machine makes the same
// moves.

#include "Annealing.h"

#include "Walk.h"
#include "raddle/Scheduling/Solver.h"

#include "llvm/ADT/STLExtras.h"

#include <random>

using namespace raddle::scheduling;

namespace {

/// At first, a move may lengthen the ii by up to one part in this many.
constexpr int64_t kFirstLoss = 8;
/// Tiles too small to be values hold registers too: about this many for a dependence.
constexpr int64_t kRegistersOfDependence = 4;

/// The falling temperature.
class Cooling {
public:
  Cooling(const Walk &walk, uint64_t moves, uint64_t limit)
      : price(walk.getWorkOfMove()), moves(std::min(moves, limit / price)) {}

  bool advance() { return made < moves && ++made; }
  uint64_t getWork() const { return made * price; }
  uint64_t below(uint64_t count) { return random() % count; }

  /// How much worse this move may make things. Small losses are the likeliest.
  int64_t drawLoss(int64_t first) {
    uint64_t loss = below(first * (moves - made) / moves + 1);
    return static_cast<int64_t>(loss >> below(4));
  }

private:
  uint64_t price, moves, made = 0;
  // NOLINTNEXTLINE(bugprone-random-generator-seed)
  std::mt19937_64 random{0};
};

/// The peak of the registers in use plus their mean, times the ii.
int64_t getPressure(const Problem &problem, const Schedule &schedule) {
  int64_t pressure = 0;
  for (unsigned role = 0; role < problem.roles.size(); ++role)
    pressure += countRegisters(problem, schedule, role) * schedule.ii;
  auto getSpan = [&](unsigned from, unsigned to, int64_t distance) {
    const Schedule::Place &first = schedule.places[from], &last = schedule.places[to];
    return first.role == last.role ? last.starts[0] + distance * schedule.ii - first.starts[0] : 0;
  };
  for (const Value &value : problem.values) {
    int64_t lifetime = 0;
    for (const Value::Use &use : value.uses)
      lifetime = std::max(lifetime, getSpan(value.producer, use.step, use.distance));
    pressure += value.registers * lifetime;
  }
  for (const Dependence &dependence : problem.dependences)
    pressure +=
        kRegistersOfDependence * getSpan(dependence.from, dependence.to, dependence.distance);
  return pressure;
}

} // namespace

Annealed raddle::scheduling::lowerII(const Problem &problem, const Schedule &start, int64_t low,
                                     uint64_t moves, uint64_t limit) {
  Schedule best = start;
  Walk walk(problem, start, low);
  Cooling cooling(walk, moves, limit);
  while (best.ii > low && !walk.getCritical().empty() && cooling.advance()) {
    Edge turn = walk.getCritical()[cooling.below(walk.getCritical().size())];
    bool advance = cooling.below(2);
    if (!walk.propose(turn, advance, walk.get().ii + cooling.drawLoss(best.ii / kFirstLoss)))
      continue;
    walk.accept();
    if (walk.get().ii < best.ii)
      best = walk.get();
  }
  return {best, cooling.getWork()};
}

Annealed raddle::scheduling::lowerPressure(const Problem &problem, const Schedule &start,
                                           uint64_t moves, uint64_t limit) {
  Schedule best = start;
  Walk walk(problem, start, start.ii);
  Cooling cooling(walk, moves, limit);
  int64_t least = getPressure(problem, start), now = least;
  while (!problem.steps.empty() && cooling.advance()) {
    Edge turn = walk.getTurnAfter(cooling.below(problem.steps.size()));
    const Schedule *next = walk.propose(turn, cooling.below(2), start.ii);
    int64_t pressure = next ? getPressure(problem, *next) : 0;
    if (!next || pressure > now + cooling.drawLoss(start.ii))
      continue;
    walk.accept();
    now = pressure;
    if (now < least) {
      least = now;
      best = walk.get();
    }
  }
  return {best, cooling.getWork()};
}

Schedule raddle::scheduling::wander(const Problem &problem, const Schedule &start, int64_t ii,
                                    uint64_t moves, uint64_t seed) {
  Walk walk(problem, retime(problem, start, {}, ii).value_or(start), ii);
  std::mt19937_64 random(seed);
  for (uint64_t move = 0; move < moves && !problem.steps.empty(); ++move) {
    Edge turn = walk.getTurnAfter(random() % problem.steps.size());
    if (walk.propose(turn, random() % 2, ii))
      walk.accept();
  }
  return walk.get();
}
