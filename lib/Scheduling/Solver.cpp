// Shares the work among the problems of one loop, and checks every result.

#include "raddle/Scheduling/Solver.h"

#include "Failure.h"
#include "Search.h"
#include "raddle/Scheduling/Checker.h"

#include "llvm/ADT/STLExtras.h"

using namespace raddle::scheduling;
using llvm::Error;
using llvm::Expected;

static constexpr uint64_t kDefaultWorkLimit = 500'000, kMaxWorkLimit = uint64_t(1) << 48;

static Expected<Solution> searchAndCheck(const Problem &problem, const SolverOptions &options,
                                         Progress &progress) {
  if (Error error = validate(problem))
    return error;
  Expected<std::unique_ptr<Engine>> engine = createZ3Engine();
  if (!engine)
    return engine.takeError();
  Expected<Solution> solution = search(problem, options, **engine, progress);
  if (Error fault = (*engine)->getFault()) {
    llvm::consumeError(solution.takeError());
    return fault;
  }
  if (solution)
    for (const Schedule &schedule : solution->schedules)
      if (Error error = check(solution->retimed ? withoutCycles(problem) : problem, schedule))
        return fail("internal error: the solver's schedule breaks a rule: {0}",
                    llvm::toString(std::move(error)));
  return solution;
}

Expected<Solution> Solver::solve(const Problem &problem, const SolverOptions &options) {
  auto answers = [&](const Outcome &outcome) {
    SolverOptions asked = outcome.options;
    // A search that no useful ii cut short holds for any.
    if (!asked.useful || (outcome.solution && outcome.solution->schedules[0].ii <= asked.useful))
      asked.useful = options.useful;
    if (outcome.solution)
      asked.explains = options.explains;
    return asked == options && outcome.problem == problem;
  };
  auto known = llvm::find_if(outcomes, answers);
  if (known == outcomes.end()) {
    Progress progress{{}, tooLarge};
    for (const Outcome &outcome : outcomes) {
      if (!outcome.solution)
        continue;
      progress.schedules.push_back(outcome.solution->schedules[0]);
      if (outcome.problem == problem)
        progress.proven = std::max(progress.proven, outcome.solution->proven);
    }
    SolverOptions share = options;
    share.workLimit =
        std::min(share.workLimit ? share.workLimit : kDefaultWorkLimit, kMaxWorkLimit);
    share.workLimit -= std::min(share.workLimit, spent * 3 / 5);

    known = outcomes.insert(outcomes.end(), {problem, options, std::nullopt, ""});
    if (Error error = searchAndCheck(problem, share, progress).moveInto(known->solution))
      known->error = llvm::toString(std::move(error));
    spent += progress.work;
    tooLarge = progress.tooLarge;
  }
  if (!known->solution)
    return fail("{0}", known->error);
  return *known->solution;
}

Expected<Solution> raddle::scheduling::solve(const Problem &problem, const SolverOptions &options) {
  return Solver().solve(problem, options);
}
