// Makes a valid schedule without a solver, by placing the steps one by one in program order.

#include "Teams.h"
#include "Timing.h"
#include "raddle/Scheduling/Checker.h"
#include "raddle/Scheduling/Solver.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <set>

namespace raddle::scheduling {
namespace {

constexpr int64_t kFewSteps = 64;

/// A role for each step: its team's first, or with `spread` the one that has least to do so far.
std::vector<unsigned> chooseRoles(const Problem &problem, const Teams &teams, bool spread) {
  std::vector<int64_t> loads(problem.roles.size());
  std::vector<unsigned> chosen, roles;
  for (auto [index, step] : llvm::enumerate(problem.steps)) {
    unsigned team = teams.ofStep[index];
    if (team == chosen.size())
      chosen.push_back(*llvm::min_element(teams.roles[team], [&](unsigned a, unsigned b) {
        return spread && loads[a] < loads[b];
      }));
    roles.push_back(chosen[team]);
    loads[chosen[team]] += step.hold;
  }
  return roles;
}

/// Program order, except that a step waits for its sources and for the readers of the registers
/// that it overwrites. Steps on a cycle of those are left out. Late steps come `delay` places
/// later.
std::vector<unsigned> sortSteps(const Problem &problem, unsigned delay) {
  std::vector<std::vector<unsigned>> followers(problem.steps.size());
  std::vector<unsigned> waits(problem.steps.size()), order;
  auto link = [&](unsigned from, unsigned to) {
    followers[from].push_back(to);
    ++waits[to];
  };
  for (const Dependence &dependence : problem.dependences)
    if (dependence.distance == 0)
      link(dependence.from, dependence.to);
  for (const Value &value : problem.values)
    for (const Value::Use &use : value.uses)
      if (!value.bytes && use.distance && use.step != value.producer)
        link(use.step, value.producer);
  std::set<std::pair<unsigned, unsigned>> ready;
  auto release = [&](unsigned step) {
    ready.emplace(step + problem.steps[step].late * delay, step);
  };
  for (auto [step, count] : llvm::enumerate(waits))
    if (count == 0)
      release(step);
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value().second);
    for (unsigned follower : followers[order.back()])
      if (--waits[follower] == 0)
        release(follower);
  }
  return order;
}

/// One run at a time, with nothing in flight, and in stage 0 unless another is pinned. The oldest
/// iteration goes first.
Schedule placeInSequence(const Problem &problem, llvm::ArrayRef<unsigned> roles,
                         std::vector<unsigned> order) {
  auto getStage = [&](unsigned step) { return problem.steps[step].pins.stage.value_or(0); };
  std::ranges::stable_sort(order, std::greater(), getStage);
  Schedule schedule;
  schedule.places.resize(roles.size());
  int64_t gap = getCeiling(problem);
  for (unsigned step : order) {
    schedule.places[step].role = roles[step];
    for (int64_t group = 0; group < problem.roles[roles[step]].groups; ++group) {
      schedule.places[step].starts.push_back(schedule.ii);
      schedule.ii += gap;
    }
  }
  schedule.ii = std::max<int64_t>(schedule.ii, 1);
  for (unsigned step : order) {
    schedule.places[step].stage = getStage(step);
    for (int64_t &start : schedule.places[step].starts)
      start += getStage(step) * schedule.ii;
  }
  fitRings(problem, schedule);
  return schedule;
}

bool isValid(const Problem &problem, const Schedule &schedule) {
  return !llvm::errorToBool(check(problem, schedule));
}

/// Puts each step at the first time at which its sources are ready and its group and unit are free.
/// Each group follows the last by `lag` cycles, or as much of that as fits the period, which gives
/// them one order.
class Overlapper {
public:
  Overlapper(const Problem &problem, llvm::ArrayRef<unsigned> roles, int64_t ii, int64_t lag)
      : problem(problem), roles(roles), ii(ii), lag(lag), held(problem.roles.size()),
        busy(problem.units.size()), ends(problem.roles.size()) {
    schedule.ii = ii;
    schedule.places.resize(roles.size());
  }

  /// With `inOrder`, no step passes an earlier one of its role, which saves registers. The result
  /// may break the rules that are not named above.
  std::optional<Schedule> run(llvm::ArrayRef<unsigned> order, bool inOrder) {
    for (unsigned step : order)
      if (!place(step, inOrder ? ends[roles[step]] : 0))
        return std::nullopt;
    if (!assignStages(problem, schedule))
      return std::nullopt;
    fitRings(problem, schedule);
    return schedule;
  }

private:
  struct Span {
    int64_t start, cycles;
  };

  /// How much later `span` must start to get past the first taken span that it meets.
  int64_t getDelay(llvm::ArrayRef<Span> taken, Span span) const {
    for (Span other : taken) {
      int64_t since = llvm::mod(span.start - other.start, ii);
      if (since < other.cycles)
        return other.cycles - since;
      if (since + span.cycles > ii)
        return ii - since + other.cycles;
    }
    return 0;
  }

  bool place(unsigned index, int64_t ready) {
    const Step &step = problem.steps[index];
    unsigned role = roles[index];
    for (const Dependence &dependence : problem.dependences) {
      const std::vector<int64_t> &sources = schedule.places[dependence.from].starts;
      if (dependence.to != index || sources.empty())
        continue;
      bool crosses = roles[dependence.from] != role;
      ready = std::max(ready, (crosses || dependence.joint ? sources.back() : sources.front()) +
                                  dependence.latency - dependence.distance * ii +
                                  (crosses ? dependence.crossing.value_or(0) : 0));
    }

    int64_t groups = problem.roles[role].groups, start = ready;
    auto getOffset = [&](int64_t group) { return std::min(group * lag, group * ii / groups); };
    bool hasUnit = step.unit && step.busy;
    for (int64_t delay = 1; delay; start += delay) {
      if (start >= ready + ii)
        return false;
      delay = getDelay(held[role], {start, step.hold});
      for (int64_t group = 0; hasUnit && !delay && group < groups; ++group)
        delay = getDelay(busy[*step.unit], {start + getOffset(group), step.busy});
    }

    schedule.places[index].role = role;
    held[role].push_back({start, step.hold});
    ends[role] = start + step.hold;
    for (int64_t group = 0; group < groups; ++group) {
      schedule.places[index].starts.push_back(start + getOffset(group));
      if (hasUnit)
        busy[*step.unit].push_back({schedule.places[index].starts.back(), step.busy});
    }
    return true;
  }

  const Problem &problem;
  llvm::ArrayRef<unsigned> roles;
  int64_t ii, lag;
  Schedule schedule;
  /// When group 0 of each role, and each unit, is taken.
  std::vector<std::vector<Span>> held, busy;
  /// When each role is done with the last step that it was given.
  std::vector<int64_t> ends;
};

} // namespace

int64_t countRegistersInSequence(const Problem &problem, unsigned role) {
  Teams teams(problem);
  std::vector<unsigned> order = sortSteps(problem, 0);
  if (!teams.haveRoles() || order.size() != problem.steps.size())
    return 0;
  return countRegisters(problem,
                        placeInSequence(problem, chooseRoles(problem, teams, false), order), role);
}

std::optional<Schedule> scheduleGreedily(const Problem &problem, int64_t low) {
  Teams teams(problem);
  std::vector<unsigned> order = sortSteps(problem, 0);
  if (!teams.haveRoles() || order.size() != problem.steps.size())
    return std::nullopt;

  // The schedules are made for any ii, and then stretched to a pinned one.
  Problem free = problem;
  free.ii.reset();
  std::optional<Schedule> best;
  auto offer = [&](const std::optional<Schedule> &schedule) {
    if (!schedule || !isValid(free, *schedule))
      return;
    std::optional<Schedule> tight = compact(free, *schedule);
    if (problem.ii)
      tight = retime(problem, *tight, {}, *problem.ii);
    if (tight && (!best || tight->ii < best->ii))
      best = tight;
  };
  int64_t ceiling = std::max(getCeiling(problem), low), longest = 0;
  for (const Step &step : problem.steps)
    longest = std::max(longest, step.busy);
  std::set<std::vector<unsigned>> choices{chooseRoles(problem, teams, false),
                                          chooseRoles(problem, teams, true)},
      orders{order, sortSteps(problem, 5)};
  // A try takes time with the square of the steps, so many steps get fewer tries.
  int64_t count = std::ssize(problem.steps);
  int64_t stride = std::clamp<int64_t>(count * count / (kFewSteps * kFewSteps), 1, 16);
  for (const std::vector<unsigned> &roles : choices) {
    offer(placeInSequence(problem, roles, order));
    // Compaction takes off the excess, so it is worth going somewhat past the best so far.
    for (int64_t ii = low; best ? best->ii > low && ii < best->ii + best->ii / 4 : ii <= ceiling;
         ii += 1 + ii * stride / 32 + (ii - low) / 16) {
      offer(Overlapper(problem, roles, ii, ii).run(order, false));
      for (const std::vector<unsigned> &delayed : orders)
        for (int64_t lag : {ii, longest, 2 * longest})
          offer(Overlapper(problem, roles, ii, lag).run(delayed, true));
    }
  }
  return best;
}

} // namespace raddle::scheduling
