// Greedy placement, then annealing, then the engine for the optimum, its proof and the preferences.

#include "Search.h"

#include "Annealing.h"
#include "Failure.h"
#include "Preferences.h"
#include "raddle/Scheduling/Checker.h"

#include "llvm/ADT/STLExtras.h"

using namespace raddle::scheduling;
using llvm::Error;
using llvm::Expected;

namespace {

constexpr int maxDoublings = 6;

} // namespace

Problem raddle::scheduling::withoutCycles(Problem problem) {
  problem.ii.reset();
  for (Step &step : problem.steps)
    step.pins.starts.clear();
  return problem;
}

namespace {

class Search {
public:
  Search(const Problem &problem, const SolverOptions &options, Engine &engine, Progress &progress)
      : problem(problem), options(options), progress(progress), runs(Runs(problem).nodes()),
        budget{engine, options.workLimit} {}

  ~Search() { progress.work = firstWork.value_or(budget.getWork()); }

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
    low = problem.ii.value_or(std::max(low, progress.proven));
    if (!isUseful(low))
      return fail("no schedule has a useful ii");
    best = scheduleGreedily(problem, low);
    for (const Schedule &earlier : progress.schedules)
      if (!llvm::errorToBool(check(problem, earlier)))
        offer(compact(problem, earlier));
    if (!best)
      if (Error error = findFirst())
        return error;
    // Keep some work for the preferences.
    budget.limit -= budget.getLeft() / 4;
    minimize();
    budget.limit = options.workLimit;
    solution.schedules = isUseful(best->ii) ? list() : std::vector{*best};
    solution.proven = low;
    solution.work = budget.getWork();
    solution.limited = budget.limited;
    return solution;
  }

private:
  using Clause = std::vector<Literal>;

  bool isUseful(int64_t ii) const { return ii <= options.useful.value_or(ii); }

  void offer(const Schedule &schedule) {
    if (!best || schedule.ii < best->ii)
      best = schedule;
  }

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
    if (budget.getLeft() <= 3 * runs * runs * runs / 2) {
      budget.limited = true;
      return Answer::Unknown;
    }
    encoding.emplace(variant, ii, budget.engine);
    Answer answer = encoding->isComplete();
    if (answer == Answer::Yes) {
      for (const Clause &clause : extra)
        encoding->addClause(clause);
      answer = budget.solve({}, shares);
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

  /// Anneals for `rounds` times as many moves as there are pairs of runs, if there is work for
  /// that.
  void improve(uint64_t rounds) {
    if (best->ii > low) {
      Annealed annealed = lowerII(problem, *best, low, rounds * runs * runs, budget.getLeft() / 2);
      budget.besides += annealed.work;
      offer(annealed.schedule);
    }
  }

  /// What the engine's preferences would do for the registers of the best schedule.
  Schedule relieve() {
    Annealed annealed = lowerPressure(problem, *best, 2 * runs * runs, budget.getLeft());
    budget.besides += annealed.work;
    return annealed.schedule;
  }

  /// A schedule at one ii stretches to every greater one, so a refusal proves all below it too.
  void minimize() {
    improve(1);
    bool stuck = runs >= progress.tooLarge, answered = false;
    for (unsigned round = 0; !stuck && low < best->ii && isUseful(low); ++round) {
      // The bound is usually met. If not, the best so far is often the optimum, which one refusal
      // proves; bisecting in between keeps the number of rounds logarithmic.
      int64_t ii = !isUseful(best->ii) ? *options.useful
                   : round == 0        ? low
                   : round % 3 == 1    ? best->ii - 1
                                       : low + std::min(low, best->ii - 1 - low) / 2;
      Answer answer = tryII(ii, answered ? 2 : 3);
      if (answer == Answer::Yes)
        improve(1);
      stuck = answer == Answer::Unknown;
      // The bound is often refused with no search, which says nothing of the engine's chances.
      answered |= !stuck && round > 0;
    }
    if (stuck && low < best->ii) {
      budget.limited = true;
      gaveUp = !answered;
      if (gaveUp && budget.engine.getWork() && isUseful(best->ii))
        progress.tooLarge = std::min<uint64_t>(progress.tooLarge, runs);
      improve(gaveUp ? 4 : 1);
    }
  }

  std::vector<Schedule> list() {
    std::mt19937_64 random(options.seed.value_or(0));
    int64_t ii = best->ii;
    if (options.seed && !problem.ii)
      ii += random() % (ii + 1);
    // An engine that has given up would not find the annealed schedule again.
    if (solvedAt != ii && ((gaveUp && !options.seed) || ask(problem, ii, 2) != Answer::Yes))
      return {options.seed ? wander(problem, *best, ii, runs * runs, *options.seed)
                           : loosen(problem, relieve())};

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
        if (options.renews) {
          firstWork = firstWork.value_or(budget.getWork());
          budget.limit = budget.getWork() + options.workLimit;
        }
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
    int64_t ii = variant.ii.value_or(getCeiling(variant));
    return scheduleGreedily(variant, ii) || ask(variant, ii, 4) == Answer::Yes;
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

  /// Less may be enough too, if the engine gave up on it.
  std::string describe(int64_t need) const {
    return (budget.limited ? "up to " : "") + std::to_string(need);
  }

  /// Says why there is no schedule, by finding what would have to be more generous.
  Error explain() {
    budget.limit += 2 * options.workLimit / 3;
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
        return fail("the loop needs an ii of {0}, {1} more than the pinned {2}", describe(need),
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
                  describe(variant.sharedBytes), excess, problem.sharedBytes);
    if (int64_t excess = getExcess(variant.tensorBytes, problem.tensorBytes))
      return fail("the loop needs {0} bytes of tensor memory, {1} more than the {2} there are",
                  describe(variant.tensorBytes), excess, problem.tensorBytes);
    for (auto [role, real] : llvm::zip(variant.roles, problem.roles))
      if (int64_t excess = getExcess(role.registers, real.registers))
        return fail("role '{0}' needs {1} registers, {2} more than the {3} it has", role.name,
                    describe(role.registers), excess, real.registers);
    return fail("no schedule was found within the work limit");
  }

  const Problem &problem;
  const SolverOptions &options;
  Progress &progress;
  uint64_t runs;
  Budget budget;
  /// The work up to the first schedule, if the limit was renewed after it.
  std::optional<uint64_t> firstWork;
  bool gaveUp = false;
  std::optional<Encoding> encoding;
  /// The ii of the encoding, if the engine has a solution of it.
  int64_t solvedAt = 0;
  /// No schedule has a lower ii.
  int64_t low = 0;
  std::optional<Schedule> best;
};

} // namespace

Expected<Solution> raddle::scheduling::search(const Problem &problem, const SolverOptions &options,
                                              Engine &engine, Progress &progress) {
  return Search(problem, options, engine, progress).run();
}
