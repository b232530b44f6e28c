// Checks a schedule rule by rule, for every group and every pair, as Problem.h words the rules.

#include "raddle/Scheduling/Checker.h"

#include "Failure.h"

#include "llvm/ADT/STLExtras.h"

using namespace raddle::scheduling;
using llvm::Error;

namespace {

class Checker {
public:
  Checker(const Problem &problem, const Schedule &schedule)
      : problem(problem), schedule(schedule), places(schedule.places), ii(schedule.ii) {}

  Error run() const {
    for (auto rule : {&Checker::shape, &Checker::pins, &Checker::stages, &Checker::rotation,
                      &Checker::holds, &Checker::order, &Checker::units, &Checker::dependences,
                      &Checker::copies, &Checker::registers, &Checker::rings})
      if (Error error = (this->*rule)())
        return error;
    return Error::success();
  }

private:
  const std::string &name(unsigned step) const { return problem.steps[step].name; }
  /// The cycles from `from` until the next time that is `to` modulo ii.
  int64_t until(int64_t from, int64_t to) const { return ((to - from) % ii + ii) % ii; }

  std::vector<unsigned> getSteps(unsigned role) const {
    std::vector<unsigned> steps;
    for (unsigned step = 0; step < places.size(); ++step)
      if (places[step].role == role)
        steps.push_back(step);
    return steps;
  }

  Error shape() const {
    constexpr int64_t maxCycles = int64_t(1) << 48;
    if (ii < 1 || ii > maxCycles)
      return fail("shape: ii is {0}", ii);
    if (places.size() != problem.steps.size() || schedule.depths.size() != problem.values.size())
      return fail("shape: it has {0} places and {1} depths, for {2} steps and {3} values",
                  places.size(), schedule.depths.size(), problem.steps.size(),
                  problem.values.size());
    for (auto [step, place] : llvm::zip(problem.steps, places)) {
      if (!llvm::is_contained(step.roles, place.role))
        return fail("role: '{0}' is in a role that may not run it", step.name);
      if (std::ssize(place.starts) != problem.roles[place.role].groups)
        return fail("shape: '{0}' does not have one start for each group", step.name);
      for (int64_t start : place.starts)
        if (start < 0 || start > maxCycles)
          return fail("shape: '{0}' starts at {1}", step.name, start);
    }
    return Error::success();
  }

  Error pins() const {
    if (problem.ii.value_or(ii) != ii)
      return fail("pin: ii is {0}, not {1}", ii, *problem.ii);
    for (auto [step, place] : llvm::zip(problem.steps, places)) {
      if (step.pins.role.value_or(place.role) != place.role)
        return fail("pin: '{0}' is not in its pinned role", step.name);
      if (step.pins.stage.value_or(place.stage) != place.stage)
        return fail("pin: '{0}' is not in its pinned stage", step.name);
      if (!step.pins.starts.empty() && step.pins.starts != place.starts)
        return fail("pin: '{0}' does not have its pinned starts", step.name);
    }
    for (auto [value, depth] : llvm::zip(problem.values, schedule.depths))
      if (value.depth.value_or(depth) != depth)
        return fail("pin: '{0}' does not have its pinned depth", value.name);
    return Error::success();
  }

  Error stages() const {
    for (auto [index, role] : llvm::enumerate(problem.roles)) {
      std::vector<unsigned> steps = getSteps(index);
      for (unsigned step : steps)
        if (places[step].stage < 0 || places[step].stage >= role.stages.value_or(1))
          return fail("stage: role '{0}' has no stage {1} for '{2}'", role.name, places[step].stage,
                      name(step));
      if (!steps.empty() && llvm::all_of(steps, [&](unsigned step) { return places[step].stage; }))
        return fail("stage: role '{0}' has nothing in stage 0", role.name);
    }
    return Error::success();
  }

  Error rotation() const {
    for (auto [step, place] : llvm::zip(problem.steps, places))
      if (!llvm::is_sorted(place.starts) || place.starts.back() - place.starts.front() > ii)
        return fail("rotation: the groups do not come to '{0}' in turn", step.name);
    return Error::success();
  }

  Error holds() const {
    for (unsigned a = 0; a < places.size(); ++a)
      for (unsigned b : getSteps(places[a].role))
        for (unsigned group = 0; group < places[a].starts.size(); ++group)
          if ((a == b ? ii : until(places[a].starts[group], places[b].starts[group])) <
              problem.steps[a].hold)
            return fail("hold: group {0} starts '{1}' while '{2}' holds it", group, name(b),
                        name(a));
    return Error::success();
  }

  Error order() const {
    for (unsigned a = 0; a < places.size(); ++a) {
      const Role &role = problem.roles[places[a].role];
      for (unsigned b : getSteps(places[a].role)) {
        auto getGap = [&](unsigned group) {
          return places[b].starts[group] - places[a].starts[group] -
                 (places[b].stage - places[a].stage) * ii;
        };
        for (unsigned group = 0; group < role.groups; ++group) {
          int64_t gap = getGap(group);
          if (role.stages && gap >= ii)
            return fail("window: in group {0}, '{1}' and '{2}' are too far apart for their stages",
                        group, name(a), name(b));
          if (gap - until(0, gap) != getGap(0) - until(0, getGap(0)))
            return fail("order: groups 0 and {0} run '{1}' and '{2}' in different orders", group,
                        name(a), name(b));
        }
      }
    }
    return Error::success();
  }

  Error units() const {
    for (auto [a, first] : llvm::enumerate(problem.steps)) {
      for (auto [b, second] : llvm::enumerate(problem.steps)) {
        if (!first.unit || first.unit != second.unit || !second.busy)
          continue;
        for (auto [g, from] : llvm::enumerate(places[a].starts))
          for (auto [h, to] : llvm::enumerate(places[b].starts))
            if ((a == b && g == h ? ii : until(from, to)) < first.busy)
              return fail("unit: '{0}' of group {1} starts while '{2}' of group {3} has '{4}'",
                          second.name, h, first.name, g, problem.units[*first.unit]);
      }
    }
    return Error::success();
  }

  Error dependences() const {
    for (const Dependence &dependence : problem.dependences) {
      const Schedule::Place &from = places[dependence.from], &to = places[dependence.to];
      bool crosses = from.role != to.role;
      if (dependence.sameStage && (crosses || from.stage != to.stage))
        return fail("same stage: '{0}' and '{1}' are apart", name(dependence.from),
                    name(dependence.to));
      if (crosses && !dependence.crossing)
        return fail("crossing: '{0}' and '{1}' must have one role", name(dependence.from),
                    name(dependence.to));
      int64_t latency = dependence.latency + (crosses ? *dependence.crossing : 0);
      for (auto [g, source] : llvm::enumerate(from.starts))
        for (auto [h, start] : llvm::enumerate(to.starts))
          if (int64_t early = source + latency - start - dependence.distance * ii;
              early > 0 && (g == h || crosses || dependence.joint))
            return fail("dependence: '{0}' of group {1} is {2} cycles early for '{3}' of group {4}",
                        name(dependence.to), h, early, name(dependence.from), g);
    }
    return Error::success();
  }

  Error copies() const {
    for (const Value &value : problem.values) {
      if (value.bytes)
        continue;
      const Schedule::Place &producer = places[value.producer];
      for (const Value::Use &use : value.uses)
        for (auto [g, made] : llvm::enumerate(producer.starts))
          for (auto [h, used] : llvm::enumerate(places[use.step].starts))
            if ((g == h || producer.role != places[use.step].role) &&
                used + use.distance * ii > made + ii)
              return fail("one copy: '{0}' is overwritten before '{1}' uses it", value.name,
                          name(use.step));
    }
    return Error::success();
  }

  /// All groups have one order, so the first stands for them.
  Error registers() const {
    for (auto [index, role] : llvm::enumerate(problem.roles)) {
      std::vector<unsigned> steps = getSteps(index);
      int64_t resident = 0;
      for (unsigned step : steps)
        resident += problem.steps[step].resident;
      for (unsigned step : steps) {
        int64_t total = resident;
        for (const Value &value : problem.values) {
          if (places[value.producer].role != index)
            continue;
          int64_t made = places[value.producer].starts[0], lifetime = 1;
          for (const Value::Use &use : value.uses)
            if (places[use.step].role == index)
              lifetime = std::max(lifetime, places[use.step].starts[0] + use.distance * ii - made);
          if (until(made, places[step].starts[0]) < lifetime)
            total += value.registers;
        }
        if (total > role.registers)
          return fail("registers: role '{0}' needs {1} at '{2}', and has {3}", role.name, total,
                      name(step), role.registers);
      }
    }
    return Error::success();
  }

  Error rings() const {
    int64_t bytes = 0, tensorBytes = 0;
    for (auto [value, depth] : llvm::zip(problem.values, schedule.depths)) {
      if (value.bytes ? depth < 1 || depth > 1 << 24 : depth != 0)
        return fail("ring: '{0}' cannot have {1} slots", value.name, depth);
      if (!value.bytes)
        continue;
      (value.inTensorMemory ? tensorBytes : bytes) += depth * value.bytes;
      for (const Value::Use &use : value.uses)
        for (int64_t made : places[value.producer].starts)
          for (int64_t used : places[use.step].starts)
            if ((used + use.duration + use.distance * ii - made + ii - 1) / ii > depth)
              return fail("ring: with {0} slots, '{1}' is overwritten before '{2}' is done with it",
                          depth, value.name, name(use.step));
    }
    for (const Dependence &dependence : problem.dependences)
      if (places[dependence.from].role != places[dependence.to].role)
        bytes += dependence.crossingBytes;
    if (bytes > problem.sharedBytes)
      return fail("shared memory: rings and crossings take {0} bytes of {1}", bytes,
                  problem.sharedBytes);
    if (tensorBytes > problem.tensorBytes)
      return fail("tensor memory: rings take {0} bytes of {1}", tensorBytes, problem.tensorBytes);
    return Error::success();
  }

  const Problem &problem;
  const Schedule &schedule;
  const std::vector<Schedule::Place> &places;
  int64_t ii;
};

} // namespace

Error raddle::scheduling::check(const Problem &problem, const Schedule &schedule) {
  if (Error error = validate(problem))
    return error;
  return Checker(problem, schedule).run();
}
