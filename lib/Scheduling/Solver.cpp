// The search for the least initiation interval, and the list of schedules that have it.

#include "raddle/Scheduling/Solver.h"

#include "Failure.h"
#include "Preferences.h"
#include "raddle/Scheduling/Checker.h"

#include "llvm/ADT/STLExtras.h"

using namespace raddle::scheduling;
using llvm::Error;
using llvm::Expected;

namespace {

constexpr uint64_t defaultWorkLimit = 1'500'000;

constexpr int maxDoublings = 6;

Problem withoutCycles(Problem problem) {
  problem.ii.reset();
  for (Step &step : problem.steps)
    step.pins.starts.clear();
  return problem;
}

class Search {
public:
  Search(const Problem &problem, const SolverOptions &options, Engine &engine)
      : problem(problem), options(options),
        workLimit(options.workLimit ? std::min(options.workLimit, uint64_t(1) << 48)
                                    : defaultWorkLimit),
        budget{engine, workLimit} {}

  Expected<Solution> run() {
    Solution solution;
    solution.bound = getBound(problem);
    low = solution.bound.ii;
    if (std::optional<Schedule> pinned = readPins()) {
      solution.schedules = {*pinned};
      solution.retimed = llvm::errorToBool(check(problem, *pinned));
      solution.proven = solution.retimed ? low : pinned->ii;
      return solution;
    }
    if (problem.ii && *problem.ii < low)
      return fail("the pinned ii of {0} is {1} below the bound of {2}, which '{3}' sets",
                  *problem.ii, low - *problem.ii, low, solution.bound.limit);
    low = problem.ii.value_or(low);
    best = scheduleGreedily(problem, low);
    if (!best)
      if (Error error = findFirst())
        return error;
    // Keep some work for the preferences.
    budget.limit -= budget.getLeft() / 4;
    minimize();
    budget.limit = workLimit;
    solution.schedules = list();
    solution.proven = low;
    solution.work = budget.engine.getWork();
    solution.limited = budget.limited;
    return solution;
  }

private:
  using Clause = std::vector<Literal>;

  /// The schedule, if the pins leave nothing open and it is valid. A saved schedule so needs no
  /// search, which a large problem would not get. If it was saved under other costs, it is
  /// stretched until it is valid, and its choices then get their least ii.
  std::optional<Schedule> readPins() const {
    if (!problem.ii)
      return std::nullopt;
    Schedule schedule;
    schedule.ii = *problem.ii;
    for (const Step &step : problem.steps) {
      const Pins &pins = step.pins;
      unsigned role = pins.role.value_or(step.roles.front());
      if (pins.starts.empty() || (!pins.role && step.roles.size() > 1) ||
          (!pins.stage && problem.roles[role].stages))
        return std::nullopt;
      schedule.places.push_back({role, pins.stage.value_or(0), pins.starts});
    }
    fitRings(problem, schedule);
    if (!llvm::errorToBool(check(problem, schedule)))
      return schedule;

    Problem free = withoutCycles(problem);
    for (int round = 0; round < maxDoublings; ++round) {
      schedule.ii *= 2;
      for (Schedule::Place &place : schedule.places)
        for (int64_t &start : place.starts)
          start *= 2;
      fitRings(free, schedule);
      if (!llvm::errorToBool(check(free, schedule)))
        return compact(free, schedule);
    }
    return std::nullopt;
  }

  /// Whether `variant` has a schedule at `ii`. If so, it is the engine's last solution. Two
  /// encodings of one problem and ii have the same literals, so `extra` may come from an earlier
  /// one.
  Answer ask(const Problem &variant, int64_t ii, unsigned shares,
             llvm::ArrayRef<Clause> extra = {}) {
    solvedAt = 0;
    // This is about what the engine spends on taking in the constraints, which no limit shortens.
    uint64_t runs = Runs(variant).nodes(), setup = 4 * runs * runs * runs;
    if (budget.getLeft() <= setup) {
      budget.limited = true;
      return Answer::Unknown;
    }
    encoding.emplace(variant, ii, budget.engine);
    Answer answer = encoding->isComplete();
    if (answer == Answer::Yes) {
      for (const Clause &clause : extra)
        encoding->addClause(clause);
      answer = budget.solve({}, shares, setup);
    }
    budget.limited |= answer == Answer::Unknown;
    if (answer == Answer::Yes && &variant == &problem)
      solvedAt = ii;
    return answer;
  }

  Answer tryII(int64_t ii, unsigned shares) {
    Answer answer = ask(problem, ii, shares);
    if (answer == Answer::Yes)
      best = compact(problem, encoding->read());
    else if (answer == Answer::No)
      low = ii + 1;
    return answer;
  }

  Error findFirst() {
    if (!problem.ii && tryII(low, 4) == Answer::Yes)
      return Error::success();
    switch (tryII(problem.ii.value_or(getCeiling(problem)), 1)) {
    case Answer::Yes:
      return Error::success();
    case Answer::No:
      return options.explains ? explain() : fail("there is no schedule");
    case Answer::Unknown:
      return fail("the steps do not fit in program order, and no other schedule was found within "
                  "the work limit");
    }
    llvm_unreachable("all answers are handled");
  }

  /// A schedule at one ii stretches to every greater one, so a refusal proves all below it too.
  void minimize() {
    // Below this, the engine gave up.
    int64_t open = low;
    for (unsigned round = 0; (open = std::max(open, low)) < best->ii; ++round) {
      // The bound is usually met. After that, compaction often has the optimum, which one refusal
      // proves; halving in between keeps the number of rounds logarithmic.
      int64_t ii = round == 0       ? open
                   : round == 1     ? open + std::min(open / 8, (best->ii - open) / 2)
                   : round % 2 == 0 ? best->ii - 1
                                    : open + (best->ii - 1 - open) / 2;
      if (tryII(ii, 2) == Answer::Unknown)
        open = ii + 1;
    }
  }

  std::vector<Schedule> list() {
    std::mt19937_64 random(options.seed.value_or(0));
    int64_t ii = best->ii;
    if (options.seed && !problem.ii)
      ii += random() % (ii + 1);
    if (solvedAt != ii && ask(problem, ii, 2) != Answer::Yes)
      return {loosen(problem, *best)};

    std::vector<Schedule> schedules;
    // These rule out the schedules so far, and all that differ from them only in minor choices.
    std::vector<Clause> others, majorOthers;
    bool major = !options.seed;
    while (true) {
      Schedule schedule = options.seed ? chooseAtRandom(problem, *encoding, budget, random)
                                       : choosePreferred(problem, *encoding, budget);
      if (llvm::none_of(schedules, [&](const Schedule &old) { return isAlike(old, schedule); })) {
        schedules.push_back(std::move(schedule));
        if (schedules.size() >= options.count)
          return schedules;
        budget.limit = budget.engine.getWork() + workLimit;
      }

      Clause changes;
      auto append = [&](llvm::ArrayRef<Literal> choices) {
        for (Literal choice : choices)
          changes.push_back(budget.engine.getValue(choice) ? !choice : choice);
      };
      append(encoding->getMajorChoices());
      majorOthers.push_back(changes);
      append(encoding->getMinorChoices());
      others.push_back(changes);
      major = major && ask(problem, ii, 2, majorOthers) == Answer::Yes;
      if (!major && ask(problem, ii, 2, others) != Answer::Yes)
        return schedules;
    }
  }

  /// The runs on a unit in their cyclic order, from the first in program order.
  std::vector<std::pair<unsigned, unsigned>> getTurns(const Schedule &schedule,
                                                      unsigned unit) const {
    std::vector<std::pair<unsigned, unsigned>> turns;
    for (auto [index, step] : llvm::enumerate(problem.steps))
      if (step.unit == unit && step.busy)
        for (unsigned group = 0; group < schedule.places[index].starts.size(); ++group)
          turns.emplace_back(index, group);
    llvm::sort(turns, [&](auto a, auto b) {
      return schedule.places[a.first].starts[a.second] % schedule.ii <
             schedule.places[b.first].starts[b.second] % schedule.ii;
    });
    std::rotate(turns.begin(), llvm::min_element(turns), turns.end());
    return turns;
  }

  /// Schedules that differ only in how far one role runs ahead of another are alike.
  bool isAlike(const Schedule &a, const Schedule &b) const {
    for (auto [first, second] : llvm::zip(a.places, b.places))
      if (first.role != second.role || first.stage != second.stage)
        return false;
    for (auto [index, role] : llvm::enumerate(problem.roles))
      if (role.stages && getOrder(a, index) != getOrder(b, index))
        return false;
    for (unsigned unit = 0; unit < problem.units.size(); ++unit)
      if (getTurns(a, unit) != getTurns(b, unit))
        return false;
    return true;
  }

  bool fits(const Problem &variant) {
    return ask(variant, variant.ii.value_or(getCeiling(variant)), 4) == Answer::Yes;
  }

  /// Lowers `amount`, a part of `variant` that is enough, to the least above `lacking` that is.
  int64_t findNeed(Problem &variant, int64_t &amount, int64_t lacking) {
    int64_t enough = amount;
    while (enough - lacking > 1) {
      amount = lacking + (enough - lacking) / 2;
      (fits(variant) ? enough : lacking) = amount;
    }
    return amount = enough;
  }

  /// Says why there is no schedule, by finding what would have to be more generous.
  Error explain() {
    budget.limit = budget.engine.getWork() + 2 * workLimit;
    budget.limited = false;
    Problem variant = problem;
    int64_t registers = 0, bytes = 0, tensorBytes = 0;
    for (Step &step : variant.steps) {
      registers += step.resident;
      step.pins.starts.clear();
    }
    for (const Value &value : problem.values) {
      registers += value.registers;
      int64_t slots = 2;
      for (const Value::Use &use : value.uses)
        slots = std::max(slots, use.distance + 2);
      (value.inTensorMemory ? tensorBytes : bytes) += value.bytes * value.depth.value_or(slots + 2);
    }
    for (const Dependence &dependence : problem.dependences)
      bytes += dependence.crossingBytes;

    if (problem.ii) {
      if (fits(variant))
        return fail("no schedule has the pinned starts");
      variant.ii = std::max(*problem.ii, getCeiling(problem));
      if (fits(variant)) {
        int64_t need = findNeed(variant, *variant.ii, *problem.ii);
        return fail("the loop needs an ii of {0}, {1} more than the pinned {2}", need,
                    need - *problem.ii, *problem.ii);
      }
    }

    for (Role &role : variant.roles)
      role.registers = std::max(role.registers, registers);
    variant.sharedBytes = std::max(problem.sharedBytes, bytes);
    variant.tensorBytes = std::max(problem.tensorBytes, tensorBytes);
    if (!fits(variant))
      return fail(
          budget.limited
              ? "there is no schedule, and the work limit was reached before the reason was found"
              : "no schedule keeps the pins, the roles and stages that steps must share, and one "
                "copy of each tile in registers, however much room there is");
    // Take back the extra room wherever that is possible. Some must stay.
    auto getExcess = [&](int64_t &amount, int64_t real) {
      int64_t enough = std::exchange(amount, real);
      if (enough == real || fits(variant))
        return int64_t(0);
      amount = enough;
      return findNeed(variant, amount, real) - real;
    };
    if (int64_t excess = getExcess(variant.sharedBytes, problem.sharedBytes))
      return fail("the loop needs {0} bytes of shared memory, {1} more than the {2} there are",
                  variant.sharedBytes, excess, problem.sharedBytes);
    if (int64_t excess = getExcess(variant.tensorBytes, problem.tensorBytes))
      return fail("the loop needs {0} bytes of tensor memory, {1} more than the {2} there are",
                  variant.tensorBytes, excess, problem.tensorBytes);
    for (auto [role, real] : llvm::zip(variant.roles, problem.roles))
      if (int64_t excess = getExcess(role.registers, real.registers))
        return fail("role '{0}' needs {1} registers, {2} more than the {3} it has", role.name,
                    role.registers, excess, real.registers);
    return fail("no schedule was found within the work limit");
  }

  const Problem &problem;
  const SolverOptions &options;
  uint64_t workLimit;
  Budget budget;
  std::optional<Encoding> encoding;
  /// The ii of the encoding, if the engine has a solution of it.
  int64_t solvedAt = 0;
  /// No schedule has a lower ii.
  int64_t low = 0;
  std::optional<Schedule> best;
};

} // namespace

Expected<Solution> raddle::scheduling::solve(const Problem &problem, const SolverOptions &options) {
  if (Error error = validate(problem))
    return error;
  Expected<std::unique_ptr<Engine>> engine = createZ3Engine();
  if (!engine)
    return engine.takeError();
  Expected<Solution> solution = Search(problem, options, **engine).run();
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
