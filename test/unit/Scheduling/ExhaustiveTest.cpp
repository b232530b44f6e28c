// Compares the solver with a search of all starts, on seeded random problems of a few cycles.

#include "raddle/Scheduling/Checker.h"
#include "raddle/Scheduling/Solver.h"
#include "raddle/Scheduling/Text.h"

#include "llvm/ADT/STLExtras.h"

#include <gtest/gtest.h>
#include <random>

using namespace raddle::scheduling;

namespace {

Problem makeProblem(uint64_t seed) {
  std::mt19937_64 random(seed);
  auto below = [&](int64_t limit) { return int64_t(random() % limit); };
  Problem problem;
  problem.units = {"u", "v"};
  int64_t groups = 1 + below(2);
  problem.roles = {{"feeder", 1, 3, std::nullopt},
                   {"a", groups, 3 + below(3), 1 + below(2)},
                   {"b", groups, 1 + below(3), 1 + below(3)}};
  problem.sharedBytes = 4 + below(5);
  unsigned count = groups == 1 ? 3 + below(2) : 3;
  for (unsigned index = 0; index < count; ++index) {
    Step &step = problem.steps.emplace_back();
    step.name = "s" + std::to_string(index);
    step.roles = below(3) ? std::vector{1u} : std::vector{1u, 2u};
    if (index < 2 && below(2 + 4 * index) == 0)
      step.roles = {0};
    step.hold = 1 + below(4) / 3;
    if (below(3)) {
      step.unit = below(2);
      step.busy = 1 + below(2);
    }
    step.resident = below(5) == 0;
    step.late = below(4) == 0;
    if (step.roles[0] && below(16) == 0)
      step.pins.stage = below(2);
    if (below(10) == 0)
      step.pins.role = step.roles.back();
  }
  for (unsigned to = 0; to < count; ++to) {
    for (unsigned from = 0; from < count; ++from) {
      if (below(from < to ? 3 : 6) > (from < to))
        continue;
      Dependence dependence{from, to, below(4), from < to ? below(6) == 0 : 1 + below(4) / 3};
      bool apart = problem.steps[from].roles[0] != problem.steps[to].roles[0];
      dependence.joint = below(5) == 0;
      dependence.sameStage = !apart && below(5) == 0;
      if (apart || below(3))
        dependence.crossing = below(2);
      dependence.crossingBytes = below(4) == 0;
      dependence.wantsSlack = below(2);
      problem.dependences.push_back(dependence);
    }
  }
  for (unsigned producer = 0; producer < count; ++producer) {
    Value value{"v" + std::to_string(producer), producer};
    (below(4) && problem.steps[producer].roles[0] ? value.registers : value.bytes) = 1 + below(2);
    if (value.bytes && below(5) == 0)
      value.depth = 1 + below(2);
    for (const Dependence &dependence : problem.dependences)
      if (dependence.from == producer && below(4) && (value.bytes || dependence.distance < 2))
        value.uses.push_back({dependence.to, dependence.distance, below(3)});
    problem.values.push_back(value);
  }
  return problem;
}

/// The first steps of a problem, without stages. The start of a valid schedule is valid for it.
Problem takePrefix(Problem problem, unsigned count) {
  problem.steps.resize(count);
  for (Role &role : problem.roles)
    role.stages.reset();
  for (Step &step : problem.steps)
    step.pins.stage.reset();
  std::erase_if(problem.dependences,
                [&](const Dependence &edge) { return std::max(edge.from, edge.to) >= count; });
  std::erase_if(problem.values, [&](const Value &value) { return value.producer >= count; });
  for (Value &value : problem.values)
    std::erase_if(value.uses, [&](const Value::Use &use) { return use.step >= count; });
  return problem;
}

/// Tries every role, start and stage, with the checker as the judge.
class Exhaustive {
public:
  Exhaustive(const Problem &problem, int64_t ii) : problem(problem), reach(2 * ii + 6) {
    schedule.ii = ii;
    for (unsigned count = 1; count <= problem.steps.size(); ++count)
      prefixes.push_back(takePrefix(problem, count));
  }

  bool place(unsigned step = 0) {
    if (step == problem.steps.size())
      return stage(0);
    for (unsigned role : problem.steps[step].roles) {
      int64_t groups = problem.roles[role].groups;
      // Only differences matter, so the first step stays in the middle.
      for (int64_t start = step ? 0 : reach; start <= (step ? 2 * reach : reach); ++start) {
        for (int64_t lag = 0; lag <= (groups - 1) * schedule.ii; ++lag) {
          schedule.places.resize(step);
          schedule.places.push_back({role, 0, {start, start + lag}});
          schedule.places.back().starts.resize(groups);
          if (isValid(prefixes[step]) && place(step + 1))
            return true;
        }
      }
    }
    return false;
  }

private:
  bool stage(unsigned step) {
    if (step == problem.steps.size())
      return isValid(problem);
    Schedule::Place &place = schedule.places[step];
    for (; place.stage < problem.roles[place.role].stages.value_or(1); ++place.stage)
      if (stage(step + 1))
        return true;
    place.stage = 0;
    return false;
  }

  bool isValid(const Problem &part) {
    schedule.depths.clear();
    for (const Value &value : part.values) {
      int64_t depth = value.depth.value_or(value.bytes > 0);
      for (const Value::Use &use : value.uses)
        while (value.bytes && !value.depth &&
               schedule.places[use.step].starts.back() + use.duration >
                   schedule.places[value.producer].starts[0] + (depth - use.distance) * schedule.ii)
          ++depth;
      schedule.depths.push_back(depth);
    }
    return !llvm::errorToBool(check(part, schedule));
  }

  const Problem &problem;
  int64_t reach;
  std::vector<Problem> prefixes;
  Schedule schedule;
};

/// With no work for the engine, a seed makes random moves, and the checker sees where they end.
TEST(Walk, KeepsSchedulesValid) {
  int walked = 0;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    llvm::Expected<Solution> solution = solve(makeProblem(seed), {.workLimit = 1, .seed = seed});
    walked += static_cast<bool>(solution);
    std::string error = llvm::toString(solution.takeError());
    ASSERT_FALSE(llvm::StringRef(error).contains("internal")) << seed << ": " << error;
  }
  EXPECT_GT(walked, 1000);
}

TEST(Exhaustive, FindsTheSameOptimum) {
  const char *wanted = getenv("RADDLE_SCHEDULING_SEEDS");
  int seeds = wanted ? atoi(wanted) : 40, aboveBound = 0, impossible = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    Problem problem = makeProblem(seed);
    std::string text = printProblem(problem);
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + text);
    ASSERT_EQ(printProblem(llvm::cantFail(parseProblem(text))), text);

    llvm::Expected<Solution> solution = solve(problem, {.count = 2});
    if (!solution) {
      std::string error = llvm::toString(solution.takeError());
      ASSERT_FALSE(llvm::StringRef(error).contains("internal") ||
                   llvm::StringRef(error).contains("work limit"))
          << error;
      for (int64_t ii = 1; ii <= 5; ++ii)
        ASSERT_FALSE(Exhaustive(problem, ii).place()) << error << ", but ii " << ii << " works";
      ++impossible;
      continue;
    }
    int64_t optimum = solution->schedules[0].ii;
    ASSERT_EQ(solution->proven, optimum);
    for (int64_t ii = 1; ii <= optimum; ++ii)
      ASSERT_EQ(Exhaustive(problem, ii).place(), ii == optimum) << "at ii " << ii;
    aboveBound += optimum > solution->bound.ii;
  }
  RecordProperty("impossible", impossible);
  EXPECT_GT(aboveBound, seeds / 8);
  EXPECT_GT(impossible, 0);
  EXPECT_LT(impossible, seeds / 2);
}

} // namespace
