// The initiation intervals between which the search runs.

#include "Timing.h"
#include "raddle/Scheduling/Solver.h"

#include "llvm/ADT/STLExtras.h"

namespace raddle::scheduling {

// The least ii of any set of choices is at most the cycles along one simple cycle of its edges, and
// that leaves each run once.
int64_t getCeiling(const Problem &problem) {
  std::vector<int64_t> longest;
  for (const Step &step : problem.steps)
    longest.push_back(std::max(step.hold, step.busy));
  for (const Dependence &dependence : problem.dependences)
    longest[dependence.from] =
        std::max(longest[dependence.from], dependence.latency + dependence.crossing.value_or(0));
  for (const Value &value : problem.values)
    for (const Value::Use &use : value.uses)
      longest[use.step] = std::max(longest[use.step], use.duration);
  int64_t total = 0;
  for (auto [step, cycles] : llvm::zip(problem.steps, longest))
    total += cycles * problem.roles[step.roles[0]].groups;
  return std::max<int64_t>(total, 1);
}

Bound getBound(const Problem &problem) {
  Bound bound;
  auto raise = [&](int64_t ii, const std::string &limit) {
    if (ii > bound.ii)
      bound = {ii, limit};
  };

  std::vector<int64_t> busy(problem.units.size()), held(problem.roles.size());
  for (const Step &step : problem.steps) {
    if (step.unit)
      busy[*step.unit] += step.busy * problem.roles[step.roles[0]].groups;
    if (step.roles.size() == 1)
      held[step.roles[0]] += step.hold;
  }
  for (auto [unit, cycles] : llvm::zip(problem.units, busy))
    raise(cycles, unit);
  for (auto [role, cycles] : llvm::zip(problem.roles, held))
    raise(cycles, role.name);
  for (const Step &step : problem.steps)
    raise(step.hold, problem.roles[step.roles[0]].name);

  std::vector<Edge> edges;
  for (const Dependence &dependence : problem.dependences)
    edges.push_back({dependence.from, dependence.to, dependence.latency, -dependence.distance});
  int64_t ceiling = getCeiling(problem);
  raise(findLeastII(problem.steps.size(), edges, 1, ceiling).value_or(ceiling), "recurrence");
  return bound;
}

} // namespace raddle::scheduling
