// What the solver promises of its results: that they repeat, differ, and keep pins and limits.

#include "raddle/Scheduling/Solver.h"
#include "raddle/Scheduling/Checker.h"
#include "raddle/Scheduling/Text.h"

#include "llvm/Support/MemoryBuffer.h"

#include <future>
#include <gtest/gtest.h>
#include <set>

using namespace raddle::scheduling;
using llvm::cantFail;

namespace {

Problem load(const std::string &name) {
  auto file = llvm::MemoryBuffer::getFile(RADDLE_PROBLEMS "/" + name + ".txt");
  return cantFail(parseProblem(cantFail(llvm::errorOrToExpected(std::move(file)))->getBuffer()));
}

std::string solveToText(const Problem &problem, SolverOptions options = {}) {
  Solution solution = cantFail(solve(problem, options));
  return printSchedule(problem, solution.schedules[0]) + "# " + std::to_string(solution.work);
}

TEST(Solver, RepeatsAcrossThreadsAndAtTheLimit) {
  Problem problem = load("attention-d64");
  for (uint64_t limit : {0, 60000}) {
    std::vector<std::future<std::string>> results;
    for (int thread = 0; thread < 3; ++thread)
      results.push_back(
          std::async(std::launch::async, solveToText, problem, SolverOptions{.workLimit = limit}));
    std::string expected = solveToText(problem, {.workLimit = limit});
    for (auto &result : results)
      EXPECT_EQ(result.get(), expected);
  }
}

TEST(Solver, BracketsTheOptimumAtAnyLimit) {
  Problem problem = load("attention-roles");
  int64_t optimum = cantFail(solve(problem)).schedules[0].ii;
  for (uint64_t limit : {1, 3000, 30000, 60000}) {
    Solution solution = cantFail(solve(problem, {.workLimit = limit}));
    EXPECT_TRUE(solution.limited);
    EXPECT_GE(solution.proven, solution.bound.ii);
    EXPECT_LE(solution.proven, optimum);
    EXPECT_GE(solution.schedules[0].ii, optimum);
  }
}

TEST(Solver, ListsDistinctOptimaAfterThePreferred) {
  Problem problem = load("attention");
  Solution solution = cantFail(solve(problem, {.count = 6}));
  ASSERT_EQ(solution.schedules.size(), 6u);
  EXPECT_EQ(getOrder(solution.schedules[0], 1), getOrder(cantFail(solve(problem)).schedules[0], 1));
  std::set<std::string> texts;
  for (const Schedule &schedule : solution.schedules) {
    EXPECT_EQ(schedule.ii, 2048);
    texts.insert(printSchedule(problem, schedule));
  }
  EXPECT_EQ(texts.size(), 6u);
}

TEST(Solver, ListsAllOrdersOfIndependentSteps) {
  Problem problem = cantFail(parseProblem("role r stages=1\nstep a roles=r\nstep b roles=r\n"
                                          "step c roles=r"));
  EXPECT_EQ(cantFail(solve(problem, {.count = 10})).schedules.size(), 6u);
}

TEST(Solver, SeedsGiveOtherOrdersAndRepeat) {
  Problem problem = load("attention");
  std::set<std::vector<unsigned>> orders;
  for (uint64_t seed = 0; seed < 6; ++seed)
    orders.insert(getOrder(cantFail(solve(problem, {.seed = seed})).schedules[0], 1));
  EXPECT_GE(orders.size(), 4u);
  EXPECT_EQ(solveToText(problem, {.seed = 1}), solveToText(problem, {.seed = 1}));
}

TEST(Solver, GivesBackAFullyPinnedSchedule) {
  Problem problem = load("attention-roles");
  std::string text = solveToText(problem, {.seed = 5});
  Schedule saved = cantFail(parseSchedule(problem, text));
  problem.ii = saved.ii;
  for (unsigned step = 0; step < problem.steps.size(); ++step)
    problem.steps[step].pins = {saved.places[step].role, saved.places[step].stage,
                                saved.places[step].starts};
  EXPECT_EQ(printSchedule(problem, cantFail(solve(problem)).schedules[0]),
            printSchedule(problem, saved));
}

TEST(Solver, SchedulesAnEmptyLoop) { EXPECT_EQ(cantFail(solve({})).schedules[0].ii, 1); }

/// `copies` attentions that share the units and the roles.
Problem repeatAttention(unsigned copies) {
  Problem one = load("attention"), all = one;
  all.sharedBytes *= copies;
  all.roles[1].registers *= copies;
  for (unsigned copy = 1; copy < copies; ++copy) {
    unsigned base = all.steps.size();
    all.steps.insert(all.steps.end(), one.steps.begin(), one.steps.end());
    for (Dependence dependence : one.dependences) {
      dependence.from += base;
      dependence.to += base;
      all.dependences.push_back(dependence);
    }
    for (Value value : one.values) {
      value.producer += base;
      for (Value::Use &use : value.uses)
        use.step += base;
      all.values.push_back(value);
    }
  }
  return all;
}

TEST(Solver, ComesNearTheBoundOnLargeProblems) {
  for (unsigned copies : {3, 16}) {
    Solution solution = cantFail(solve(repeatAttention(copies)));
    EXPECT_EQ(solution.proven, 2048 * copies);
    EXPECT_LE(solution.schedules[0].ii, solution.proven * 21 / 20);
  }
}

TEST(Solver, AnnealsWhatTheEngineGivesUpOn) {
  Problem problem = load("scan");
  Solution solution = cantFail(solve(problem));
  EXPECT_TRUE(solution.limited);
  EXPECT_LE(solution.schedules[0].ii, solution.proven * 103 / 100);
  EXPECT_GE(cantFail(solve(problem, {.workLimit = 1})).schedules[0].ii, solution.proven * 4 / 3);
}

TEST(Solver, SharesOneLimitAmongTheVariationsOfALoop) {
  constexpr uint64_t limit = 300'000;
  Problem problem = load("scan");
  Solver solver;
  uint64_t work = 0;
  int64_t ii = INT64_MAX;
  for (int variation = 0; variation < 12; ++variation, problem.sharedBytes += 16) {
    Solution solution = cantFail(solver.solve(problem, {.workLimit = limit}));
    work += solution.work;
    // Each starts from the last, which is still valid.
    EXPECT_LE(solution.schedules[0].ii, ii);
    ii = solution.schedules[0].ii;
  }
  EXPECT_GT(work, limit);
  EXPECT_LE(work, limit * 5 / 3);
}

TEST(Solver, RemembersOnlyWhatAnswersTheQuestion) {
  Problem problem = load("attention-d64");
  Solver solver;
  // The bound is 2370, and the optimum 2487.
  EXPECT_TRUE(llvm::errorToBool(solver.solve(problem, {.useful = 2369}).takeError()));
  EXPECT_EQ(cantFail(solver.solve(problem, {.useful = 2486})).proven, 2487);
  Solution first = cantFail(solver.solve(problem, {.useful = 2487}));
  EXPECT_EQ(first.schedules[0].ii, 2487);
  Solution again = cantFail(solver.solve(problem, {.explains = false}));
  EXPECT_EQ(printSchedule(problem, again.schedules[0]), printSchedule(problem, first.schedules[0]));
  EXPECT_EQ(again.work, first.work);
}

TEST(Solver, ASolveWithNoWorkDoesNotDiscourageTheNext) {
  Problem problem = load("attention-d64");
  Solver solver;
  EXPECT_TRUE(cantFail(solver.solve(problem, {.workLimit = 1})).limited);
  Solution solution = cantFail(solver.solve(problem, {.count = 2, .renews = false}));
  EXPECT_EQ(solution.proven, 2487);
  EXPECT_EQ(solution.schedules.size(), 2u);
}

TEST(Solver, SeedsGiveOtherOrdersWithoutTheEngine) {
  Problem problem = load("scan");
  std::set<std::vector<unsigned>> orders;
  for (uint64_t seed = 0; seed < 4; ++seed)
    orders.insert(
        getOrder(cantFail(solve(problem, {.workLimit = 1, .seed = seed})).schedules[0], 1));
  EXPECT_EQ(orders.size(), 4u);
}

TEST(Solver, SaysWhenItHasNotFoundTheLeastThatIsNeeded) {
  Problem problem = load("scan");
  problem.roles[1].registers = 160;
  std::string error = llvm::toString(solve(problem).takeError());
  EXPECT_NE(error.find("needs up to 1"), std::string::npos) << error;
}

TEST(Solver, CountsTheRegistersThatTheCheckerAsksFor) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    Problem problem = load(seed % 2 ? "attention" : "attention-backward");
    Schedule schedule = cantFail(solve(problem, {.seed = seed})).schedules[0];
    problem.roles[1].registers = countRegisters(problem, schedule, 1);
    EXPECT_FALSE(llvm::errorToBool(check(problem, schedule)));
    --problem.roles[1].registers;
    EXPECT_TRUE(llvm::errorToBool(check(problem, schedule)));
  }
}

TEST(Text, MakesNamesReadable) {
  Problem problem = repeatAttention(2);
  problem.steps[0].name = "load of k, at line=3 #1";
  problem.values[0].name = "";
  std::string text = printProblem(problem);
  EXPECT_EQ(printProblem(cantFail(parseProblem(text))), text);
}

} // namespace
