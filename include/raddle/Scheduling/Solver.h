// Finds a schedule of the least initiation interval.

#ifndef RADDLE_SCHEDULING_SOLVER_H
#define RADDLE_SCHEDULING_SOLVER_H

#include "raddle/Scheduling/Problem.h"

#include "llvm/Support/Error.h"

namespace raddle::scheduling {

/// What no schedule of a problem can beat, whatever its pins.
struct Bound {
  int64_t ii = 0;
  /// The name of the unit or the role that is busy for that long, or "recurrence".
  std::string limit;
};

/// The problem must be valid.
Bound getBound(const Problem &problem);

/// The most registers that a thread of `role` has in use at once, under a valid schedule.
int64_t countRegisters(const Problem &problem, const Schedule &schedule, unsigned role);

/// The same if the steps run one at a time in program order, or 0 if they cannot.
int64_t countRegistersInSequence(const Problem &problem, unsigned role);

/// The steps of `role` in its order, under a valid schedule. Without stages, that is by start.
std::vector<unsigned> getOrder(const Schedule &schedule, unsigned role);

struct SolverOptions {
  /// In the solver's own count of work, never by a clock, so that results repeat exactly. 0 means
  /// the default, about a quarter of a second's worth.
  uint64_t workLimit = 0;
  /// How many schedules to give at most. They differ in a role, a stage or the order of a role or
  /// of a unit.
  unsigned count = 1;
  /// Gives valid schedules that are chosen by this seed, in place of the best. It is for tests.
  std::optional<uint64_t> seed;
  /// Whether to work out why a problem has no schedule, which may take two thirds of the limit
  /// more.
  bool explains = true;
  /// Whether each schedule after the first gets as much work as the first, or all share that.
  bool renews = true;
  /// The greatest ii that is of use. If that is out of reach, the result is any valid schedule that
  /// is at hand, or else an error.
  std::optional<int64_t> useful = std::nullopt;

  bool operator==(const SolverOptions &) const = default;
};

struct Solution {
  /// Of equal `ii`, the preferred first: the most slack on the dependences that want it, then the
  /// fewest roles, stages and registers.
  std::vector<Schedule> schedules;
  Bound bound;
  /// No schedule has a lower `ii` than this. If it is the schedules', they are optimal.
  int64_t proven = 0;
  /// The work that was done, and whether the limit cut short the search or the preferences.
  uint64_t work = 0;
  bool limited = false;
  /// Whether all starts were pinned and did not hold, so that only their order was kept.
  bool retimed = false;
};

/// Solves the variations of one loop that a compiler tries in turn. Each starts from the best
/// earlier schedule that is valid for it, and its limit is lower by 3/5 of all the earlier work. So
/// however many there are, together they take about 5/3 of the limit at most.
class Solver {
public:
  llvm::Expected<Solution> solve(const Problem &problem, const SolverOptions &options = {});

private:
  struct Outcome {
    Problem problem;
    SolverOptions options;
    std::optional<Solution> solution;
    std::string error;
  };

  std::vector<Outcome> outcomes;
  uint64_t spent = 0;
  /// The runs of the smallest problem on which the exact search gave up.
  unsigned tooLarge = ~0U;
};

/// Every schedule that this gives has passed the checker. The error of a problem that has none says
/// what ran out and by how much.
llvm::Expected<Solution> solve(const Problem &problem, const SolverOptions &options = {});

} // namespace raddle::scheduling

#endif // RADDLE_SCHEDULING_SOLVER_H
