// Improves a schedule by local search, for problems on which the engine gives up.

#ifndef RADDLE_LIB_SCHEDULING_ANNEALING_H
#define RADDLE_LIB_SCHEDULING_ANNEALING_H

#include "raddle/Scheduling/Problem.h"

namespace raddle::scheduling {

struct Annealed {
  Schedule schedule;
  /// In the engine's units.
  uint64_t work = 0;
};

// These start from a valid schedule, keep its roles, and stop after `moves` moves or `limit` work.

/// No ii is below `low`.
Annealed lowerII(const Problem &problem, const Schedule &start, int64_t low, uint64_t moves,
                 uint64_t limit);

/// At the same ii, has fewer registers in use, and for less long.
Annealed lowerPressure(const Problem &problem, const Schedule &start, uint64_t moves,
                       uint64_t limit);

/// Makes every move that it can at an ii of `ii`, which is at least the start's.
Schedule wander(const Problem &problem, const Schedule &start, int64_t ii, uint64_t moves,
                uint64_t seed);

} // namespace raddle::scheduling

#endif // RADDLE_LIB_SCHEDULING_ANNEALING_H
