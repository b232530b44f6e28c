// The search for the least initiation interval, and the list of schedules that have it.

#ifndef RADDLE_LIB_SCHEDULING_SEARCH_H
#define RADDLE_LIB_SCHEDULING_SEARCH_H

#include "Engine.h"
#include "raddle/Scheduling/Solver.h"

namespace raddle::scheduling {

/// What the searches for one loop pass on.
struct Progress {
  /// Of earlier problems. They need not be valid for this one.
  std::vector<Schedule> schedules;
  /// The engine is not asked for a lower ii of a problem with this many runs.
  unsigned tooLarge;
  /// No schedule of this very problem has a lower ii.
  int64_t proven = 0;
  /// What this search took, but for the schedules that had a limit of their own.
  uint64_t work = 0;
};

/// The problem must be valid, and the options' limit is taken as it is.
llvm::Expected<Solution> search(const Problem &problem, const SolverOptions &options,
                                Engine &engine, Progress &progress);

/// The problem without its pinned ii and starts.
Problem withoutCycles(Problem problem);

} // namespace raddle::scheduling

#endif // RADDLE_LIB_SCHEDULING_SEARCH_H
