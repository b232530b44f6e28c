// Longest paths over the constraints that a schedule's choices leave, and measures of schedules.

#include "Timing.h"

#include "raddle/Scheduling/Solver.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <map>

namespace raddle::scheduling {

using llvm::ArrayRef;

Runs::Runs(const Problem &problem) : firsts{1} {
  for (const Step &step : problem.steps)
    firsts.push_back(firsts.back() + problem.roles[step.roles[0]].groups);
}

/// Whether following `parents` from some node comes back to it. `parents.size()` stands for none.
static bool hasCycle(ArrayRef<unsigned> parents) {
  unsigned none = parents.size();
  std::vector<unsigned> visitors(none, none);
  for (unsigned root = 0; root < none; ++root) {
    unsigned node = root;
    for (; node != none && visitors[node] == none; node = parents[node])
      visitors[node] = root;
    if (node != none && visitors[node] == root)
      return true;
  }
  return false;
}

std::optional<std::vector<int64_t>> findTimes(unsigned nodes, ArrayRef<Edge> edges, int64_t ii) {
  std::vector<int64_t> times(nodes);
  std::vector<unsigned> parents(nodes, nodes);
  for (unsigned pass = 0; pass <= nodes && !hasCycle(parents); ++pass) {
    bool changed = false;
    for (const Edge &edge : edges) {
      int64_t time = times[edge.from] + edge.cycles + edge.periods * ii;
      if (time > times[edge.to]) {
        times[edge.to] = time;
        parents[edge.to] = edge.from;
        changed = true;
      }
    }
    if (!changed)
      return times;
  }
  return std::nullopt;
}

// No edge has negative cycles, so times that fit one ii can be stretched to fit any greater.
int64_t findLeastII(unsigned nodes, ArrayRef<Edge> edges, int64_t low, int64_t high) {
  while (low < high) {
    int64_t middle = low + (high - low) / 2;
    if (findTimes(nodes, edges, middle))
      high = middle;
    else
      low = middle + 1;
  }
  return high;
}

void appendEdges(std::vector<Edge> &edges, const Runs &runs, unsigned from, unsigned to, bool joint,
                 int64_t cycles, int64_t periods) {
  if (joint || runs.groups(from) != runs.groups(to))
    edges.push_back({runs.last(from), runs.first(to), cycles, periods});
  else
    for (unsigned group = 0; group < runs.groups(from); ++group)
      edges.push_back({runs.get(from, group), runs.get(to, group), cycles, periods});
}

std::vector<Edge> getFixedEdges(const Problem &problem, const Runs &runs) {
  std::vector<Edge> edges;
  for (auto [index, step] : llvm::enumerate(problem.steps)) {
    edges.push_back({0, runs.first(index), 0, 0});
    for (unsigned run = runs.first(index); run < runs.last(index); ++run)
      edges.push_back({run, run + 1, 0, 0});
    edges.push_back({runs.last(index), runs.first(index), 0, -1});
    for (auto [group, start] : llvm::enumerate(step.pins.starts)) {
      edges.push_back({0, runs.get(index, group), start, 0});
      edges.push_back({runs.get(index, group), 0, -start, 0});
    }
  }
  return edges;
}

namespace {

/// A run that has a group or a unit to itself for `cycles`.
struct Turn {
  unsigned run;
  int64_t start, cycles;
};

/// Keeps the turns in the cyclic order that they have now, each in its iteration.
void appendTurns(std::vector<Edge> &edges, std::vector<Turn> &turns, int64_t ii) {
  llvm::stable_sort(turns,
                    [&](const Turn &a, const Turn &b) { return a.start % ii < b.start % ii; });
  for (auto [index, turn] : llvm::enumerate(turns)) {
    bool wraps = index + 1 == turns.size();
    const Turn &next = turns[wraps ? 0 : index + 1];
    edges.push_back({turn.run, next.run, turn.cycles, next.start / ii - turn.start / ii - wraps});
  }
}

std::vector<Edge> getEdges(const Problem &problem, const Runs &runs, const Schedule &schedule,
                           ArrayRef<int64_t> slack) {
  std::vector<Edge> edges = getFixedEdges(problem, runs);
  auto crosses = [&](unsigned a, unsigned b) {
    return schedule.places[a].role != schedule.places[b].role;
  };
  for (auto [index, dependence] : llvm::enumerate(problem.dependences)) {
    bool apart = crosses(dependence.from, dependence.to);
    appendEdges(edges, runs, dependence.from, dependence.to, apart || dependence.joint,
                dependence.latency + (apart ? dependence.crossing.value_or(0) : 0) +
                    (slack.empty() ? 0 : slack[index]),
                -dependence.distance);
  }
  for (auto [value, depth] : llvm::zip(problem.values, schedule.depths))
    for (const Value::Use &use : value.uses)
      appendEdges(edges, runs, use.step, value.producer,
                  value.bytes || crosses(use.step, value.producer), value.bytes ? use.duration : 0,
                  use.distance - (value.bytes ? depth : 1));

  std::map<std::pair<unsigned, unsigned>, std::vector<Turn>> groups;
  std::vector<std::vector<Turn>> units(problem.units.size());
  for (auto [index, step, place] : llvm::enumerate(problem.steps, schedule.places)) {
    for (auto [group, start] : llvm::enumerate(place.starts)) {
      groups[{place.role, group}].push_back({runs.get(index, group), start, step.hold});
      if (step.unit && step.busy)
        units[*step.unit].push_back({runs.get(index, group), start, step.busy});
    }
  }
  for (auto &[group, turns] : groups)
    appendTurns(edges, turns, schedule.ii);
  for (std::vector<Turn> &turns : units)
    appendTurns(edges, turns, schedule.ii);
  // In about the order of time, longest paths settle in a few passes.
  llvm::stable_sort(edges, [](const Edge &a, const Edge &b) { return a.from < b.from; });
  return edges;
}

std::optional<Schedule> applyEdges(const Problem &problem, const Runs &runs, Schedule schedule,
                                   ArrayRef<Edge> edges, int64_t ii) {
  std::optional<std::vector<int64_t>> times = findTimes(runs.nodes(), edges, ii);
  if (!times)
    return std::nullopt;
  schedule.ii = ii;
  for (auto [index, place] : llvm::enumerate(schedule.places))
    for (auto [group, start] : llvm::enumerate(place.starts))
      start = (*times)[runs.get(index, group)] - (*times)[0];
  fitRings(problem, schedule);
  return schedule;
}

/// Hands out the spare memory a slot at a time, to each ring in turn.
void deepenRings(const Problem &problem, Schedule &schedule) {
  int64_t shared = problem.sharedBytes, tensor = problem.tensorBytes;
  for (const Dependence &dependence : problem.dependences)
    if (schedule.places[dependence.from].role != schedule.places[dependence.to].role)
      shared -= dependence.crossingBytes;
  for (auto [value, depth] : llvm::zip(problem.values, schedule.depths))
    (value.inTensorMemory ? tensor : shared) -= value.bytes * depth;
  for (int round = 0; round < 8; ++round) {
    for (auto [value, depth] : llvm::zip(problem.values, schedule.depths)) {
      int64_t &spare = value.inTensorMemory ? tensor : shared;
      if (value.bytes && !value.depth && value.bytes <= spare) {
        spare -= value.bytes;
        ++depth;
      }
    }
  }
}

} // namespace

void fitRings(const Problem &problem, Schedule &schedule) {
  schedule.depths.clear();
  for (const Value &value : problem.values) {
    int64_t lifetime = 1;
    for (const Value::Use &use : value.uses)
      lifetime = std::max(lifetime, schedule.places[use.step].starts.back() + use.duration +
                                        use.distance * schedule.ii -
                                        schedule.places[value.producer].starts.front());
    schedule.depths.push_back(
        value.bytes ? value.depth.value_or(llvm::divideCeilSigned(lifetime, schedule.ii)) : 0);
  }
}

std::optional<Schedule> retime(const Problem &problem, const Schedule &schedule,
                               ArrayRef<int64_t> slack, int64_t ii) {
  Runs runs(problem);
  return applyEdges(problem, runs, schedule, getEdges(problem, runs, schedule, slack), ii);
}

Schedule compact(const Problem &problem, const Schedule &schedule) {
  if (problem.ii)
    return schedule;
  Runs runs(problem);
  Schedule deep = schedule;
  deepenRings(problem, deep);
  std::vector<Edge> edges = getEdges(problem, runs, deep, {});
  int64_t ii = findLeastII(runs.nodes(), edges, 1, schedule.ii);
  return applyEdges(problem, runs, deep, edges, ii).value_or(schedule);
}

std::vector<unsigned> getOrder(const Schedule &schedule, unsigned role) {
  std::vector<unsigned> order;
  for (auto [index, place] : llvm::enumerate(schedule.places))
    if (place.role == role)
      order.push_back(index);
  auto getOffset = [&](unsigned step) {
    return schedule.places[step].starts[0] - schedule.places[step].stage * schedule.ii;
  };
  llvm::stable_sort(order, [&](unsigned a, unsigned b) { return getOffset(a) < getOffset(b); });
  return order;
}

int64_t countRegisters(const Problem &problem, const Schedule &schedule, unsigned role) {
  int64_t resident = 0, peak = 0;
  for (unsigned step : getOrder(schedule, role)) {
    resident += problem.steps[step].resident;
    // The newest iteration of `other` that has started when `step` does.
    auto getNewest = [&](unsigned other) {
      return llvm::divideFloorSigned(
          schedule.places[step].starts[0] - schedule.places[other].starts[0], schedule.ii);
    };
    int64_t live = 0;
    for (const Value &value : problem.values) {
      auto isPending = [&](const Value::Use &use) {
        return schedule.places[use.step].role == role &&
               getNewest(use.step) < getNewest(value.producer) + use.distance;
      };
      if (schedule.places[value.producer].role == role &&
          (value.producer == step || llvm::any_of(value.uses, isPending)))
        live += value.registers;
    }
    peak = std::max(peak, live);
  }
  return resident + peak;
}

} // namespace raddle::scheduling
