// Checks that a problem is well formed.

#include "Failure.h"
#include "raddle/Scheduling/Checker.h"

#include "llvm/ADT/STLExtras.h"

using namespace raddle::scheduling;
using llvm::Error;

namespace {

// These keep all sums and products of a problem's numbers far within 64 bits.
constexpr int64_t maxAmount = 1 << 24, maxIterations = 64, maxGroups = 32, maxSteps = 512;

/// Keeps the first complaint.
struct Complaints {
  template <typename... Args>
  void require(bool holds, const char *format, const Args &...args) {
    if (!holds && first.empty())
      first = subject + ": " + llvm::formatv(format, args...).str();
  }
  void range(const char *what, std::optional<int64_t> value, int64_t least,
             int64_t most = maxAmount) {
    if (value)
      require(*value >= least && *value <= most, "{0} must be from {1} to {2}, not {3}", what,
              least, most, *value);
  }

  std::string subject, first;
};

void validateStep(const Problem &problem, const Step &step, Complaints &out) {
  out.subject = "step '" + step.name + "'";
  out.range("busy", step.busy, 0);
  out.range("hold", step.hold, 1);
  out.range("resident", step.resident, 0);
  out.range("the pinned stage", step.pins.stage, 0, maxIterations);
  out.require(!step.unit || *step.unit < problem.units.size(), "its unit does not exist");
  out.require(!step.roles.empty(), "it has no role");
  for (unsigned role : step.roles) {
    out.require(role < problem.roles.size(), "its role does not exist");
    out.require(llvm::count(step.roles, role) == 1, "it lists a role twice");
  }
  if (!out.first.empty())
    return;
  int64_t groups = problem.roles[step.roles[0]].groups;
  for (unsigned role : step.roles)
    out.require(problem.roles[role].groups == groups, "its roles differ in their number of groups");
  out.require(!step.pins.role || llvm::is_contained(step.roles, *step.pins.role),
              "its pinned role is not one of its roles");
  if (step.pins.starts.empty())
    return;
  out.require(std::ssize(step.pins.starts) == groups, "it has {0} pinned starts for {1} groups",
              step.pins.starts.size(), groups);
  out.require(problem.ii.has_value(), "pinned starts need a pinned ii");
  for (int64_t start : step.pins.starts)
    out.range("a pinned start", start, 0, maxAmount * maxIterations);
}

void validateValue(const Problem &problem, const Value &value, Complaints &out) {
  out.subject = "value '" + value.name + "'";
  out.require(value.producer < problem.steps.size(), "its producer does not exist");
  out.range("registers", value.registers, 0);
  out.range("bytes", value.bytes, 0);
  out.range("depth", value.depth, 1, maxIterations);
  out.require(!value.registers || !value.bytes, "it has both registers and bytes");
  out.require(!value.depth || value.bytes, "it has a depth but no bytes");
  out.require(!value.inTensorMemory || value.bytes, "it is in tensor memory but has no bytes");
  for (const Value::Use &use : value.uses) {
    out.require(use.step < problem.steps.size(), "its user does not exist");
    out.range("distance", use.distance, 0, maxIterations);
    out.range("duration", use.duration, 0);
  }
}

/// A step on a cycle of dependences at distance 0.
std::optional<unsigned> findCycle(const Problem &problem) {
  std::vector<std::vector<unsigned>> sources(problem.steps.size());
  for (const Dependence &dependence : problem.dependences)
    if (dependence.distance == 0)
      sources[dependence.to].push_back(dependence.from);
  enum State { New, Open, Done };
  std::vector<State> states(sources.size(), New);
  for (unsigned root = 0; root < sources.size(); ++root) {
    for (std::vector<unsigned> path{root}; !path.empty();) {
      unsigned step = path.back();
      states[step] = sources[step].empty() ? Done : Open;
      if (states[step] == Done) {
        path.pop_back();
        continue;
      }
      path.push_back(sources[step].back());
      sources[step].pop_back();
      if (states[path.back()] == Open)
        return path.back();
    }
  }
  return std::nullopt;
}

} // namespace

Error raddle::scheduling::validate(const Problem &problem) {
  Complaints out{"the problem", ""};
  out.range("the number of steps", std::ssize(problem.steps), 0, maxSteps);
  out.range("shared bytes", problem.sharedBytes, 0);
  out.range("tensor bytes", problem.tensorBytes, 0);
  out.range("ii", problem.ii, 1, maxAmount * maxIterations);
  for (const Role &role : problem.roles) {
    out.subject = "role '" + role.name + "'";
    out.range("groups", role.groups, 1, maxGroups);
    out.range("registers", role.registers, 0);
    out.range("stages", role.stages, 1, maxIterations);
  }
  for (const Step &step : problem.steps)
    validateStep(problem, step, out);
  for (const Dependence &dependence : problem.dependences) {
    if (std::max(dependence.from, dependence.to) >= problem.steps.size())
      return fail("a dependence names a step that does not exist");
    out.subject =
        llvm::formatv("the dependence of '{0}' on '{1}'", problem.steps[dependence.to].name,
                      problem.steps[dependence.from].name);
    out.range("latency", dependence.latency, 0);
    out.range("distance", dependence.distance, 0, maxIterations);
    out.range("crossing", dependence.crossing, 0);
    out.range("crossing bytes", dependence.crossingBytes, 0);
  }
  for (const Value &value : problem.values)
    validateValue(problem, value, out);
  if (!out.first.empty())
    return fail("{0}", out.first);
  if (std::optional<unsigned> step = findCycle(problem))
    return fail("step '{0}': it depends on itself at distance 0", problem.steps[*step].name);
  return Error::success();
}
