// Longest paths over the constraints that a schedule's choices leave, and measures of schedules.

#include "Timing.h"

#include "Orders.h"
#include "raddle/Scheduling/Solver.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace raddle::scheduling {

using llvm::ArrayRef;

Runs::Runs(const Problem &problem) : firsts{1} {
  for (const Step &step : problem.steps)
    firsts.push_back(firsts.back() + problem.roles[step.roles[0]].groups);
}

/// A node that following `parents` comes back to. `parents.size()` stands for none.
static std::optional<unsigned> findLoop(ArrayRef<unsigned> parents) {
  unsigned none = parents.size();
  std::vector<unsigned> visitors(none, none);
  for (unsigned root = 0; root < none; ++root) {
    unsigned node = root;
    for (; node != none && visitors[node] == none; node = parents[node])
      visitors[node] = root;
    if (node != none && visitors[node] == root)
      return node;
  }
  return std::nullopt;
}

std::optional<std::vector<int64_t>> findTimes(unsigned nodes, ArrayRef<Edge> edges, int64_t ii,
                                              std::vector<Edge> *cycle) {
  std::vector<int64_t> times(nodes);
  std::vector<unsigned> parents(nodes, nodes);
  std::vector<const Edge *> causes(nodes);
  std::optional<unsigned> loop;
  while (!(loop = findLoop(parents))) {
    bool changed = false;
    for (const Edge &edge : edges) {
      int64_t time = times[edge.from] + edge.cycles + edge.periods * ii;
      if (time > times[edge.to]) {
        times[edge.to] = time;
        parents[edge.to] = edge.from;
        causes[edge.to] = &edge;
        changed = true;
      }
    }
    if (!changed)
      return times;
  }
  if (cycle) {
    *cycle = {*causes[*loop]};
    while (cycle->back().from != *loop)
      cycle->push_back(*causes[cycle->back().from]);
  }
  return std::nullopt;
}

// No edge has negative cycles, so times that fit one ii can be stretched to fit any greater.
std::optional<int64_t> findLeastII(unsigned nodes, ArrayRef<Edge> edges, int64_t low, int64_t high,
                                   std::vector<Edge> *critical) {
  std::vector<Edge> cycle;
  while (low <= high && !findTimes(nodes, edges, low, &cycle)) {
    int64_t cycles = 0, periods = 0;
    for (const Edge &edge : cycle) {
      cycles += edge.cycles;
      periods -= edge.periods;
    }
    if (periods <= 0)
      return std::nullopt;
    low = llvm::divideCeilSigned(cycles, periods);
  }
  if (critical)
    *critical = std::move(cycle);
  return low <= high ? std::optional(low) : std::nullopt;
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

std::vector<Edge> getEdgesOfData(const Problem &problem, const Runs &runs, const Schedule &schedule,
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
  return edges;
}

static std::vector<Edge> getEdges(const Problem &problem, const Runs &runs,
                                  const Schedule &schedule, ArrayRef<int64_t> slack) {
  return addOrders(getEdgesOfData(problem, runs, schedule, slack), {problem, runs, schedule});
}

bool applyEdges(const Problem &problem, const Runs &runs, Schedule &schedule, ArrayRef<Edge> edges,
                int64_t ii) {
  std::optional<std::vector<int64_t>> times = findTimes(runs.nodes(), edges, ii);
  if (!times)
    return false;
  schedule.ii = ii;
  for (auto [index, place] : llvm::enumerate(schedule.places))
    for (auto [group, start] : llvm::enumerate(place.starts))
      start = (*times)[runs.get(index, group)] - (*times)[0];
  fitRings(problem, schedule);
  return true;
}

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
  Schedule moved = schedule;
  if (!applyEdges(problem, runs, moved, getEdges(problem, runs, schedule, slack), ii))
    return std::nullopt;
  return moved;
}

Schedule compact(const Problem &problem, const Schedule &schedule) {
  if (problem.ii)
    return schedule;
  Runs runs(problem);
  Schedule deep = schedule;
  deepenRings(problem, deep);
  std::vector<Edge> edges = getEdges(problem, runs, deep, {});
  int64_t ii = findLeastII(runs.nodes(), edges, 1, schedule.ii).value_or(schedule.ii);
  return applyEdges(problem, runs, deep, edges, ii) ? deep : schedule;
}

bool assignStages(const Problem &problem, Schedule &schedule) {
  int64_t ii = schedule.ii;
  auto getStart = [&](unsigned step) { return schedule.places[step].starts[0]; };
  for (auto [role, limits] : llvm::enumerate(problem.roles)) {
    if (!limits.stages)
      continue;
    for (Schedule::Place &place : schedule.places)
      if (place.role == role)
        place.stage = 0;
    std::vector<unsigned> steps = getOrder(schedule, role);
    auto isTogether = [&](const Dependence &dependence) {
      const Schedule::Place &from = schedule.places[dependence.from];
      return !dependence.sameStage || from.role != role ||
             from.stage == schedule.places[dependence.to].stage;
    };
    auto keepsPin = [&](unsigned step) {
      int64_t stage = schedule.places[step].stage;
      return problem.steps[step].pins.stage.value_or(stage) == stage;
    };
    auto mayLead = [&](unsigned head) {
      int64_t zero = getStart(steps[0]) - llvm::mod(getStart(steps[0]) - getStart(head), ii);
      for (unsigned step : steps)
        schedule.places[step].stage = (getStart(step) - zero) / ii;
      return schedule.places[steps.back()].stage < *limits.stages &&
             llvm::all_of(steps, keepsPin) && llvm::all_of(problem.dependences, isTogether);
    };
    if (!steps.empty() && llvm::none_of(steps, mayLead))
      return false;
  }
  return true;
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
  // By the time in the period, the registers that are given back, and then those that are taken.
  std::vector<std::pair<int64_t, int64_t>> changes;
  int64_t live = 0;
  for (auto [step, place] : llvm::zip(problem.steps, schedule.places))
    live += place.role == role ? step.resident : 0;
  for (const Value &value : problem.values) {
    if (!value.registers || schedule.places[value.producer].role != role)
      continue;
    int64_t made = schedule.places[value.producer].starts[0], lifetime = 1;
    for (const Value::Use &use : value.uses)
      if (const Schedule::Place &place = schedule.places[use.step]; place.role == role)
        lifetime = std::max(lifetime, place.starts[0] + use.distance * schedule.ii - made);
    int64_t start = made % schedule.ii, end = start + std::min(lifetime, schedule.ii);
    live += end >= schedule.ii ? value.registers : 0;
    changes.emplace_back(start, value.registers);
    changes.emplace_back(end % schedule.ii, -value.registers);
  }
  llvm::sort(changes);
  int64_t peak = live;
  for (int64_t change : llvm::make_second_range(changes))
    peak = std::max(peak, live += change);
  return peak;
}

} // namespace raddle::scheduling
