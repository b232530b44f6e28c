// Chooses among the schedules of one initiation interval.

#ifndef RADDLE_LIB_SCHEDULING_PREFERENCES_H
#define RADDLE_LIB_SCHEDULING_PREFERENCES_H

#include "Encoding.h"

#include <random>

namespace raddle::scheduling {

/// An engine, and the work that it may still do.
struct Budget {
  uint64_t getWork() const { return engine.getWork() + besides; }
  uint64_t getLeft() const { return limit - std::min(limit, getWork()); }
  /// Asks the engine, which may spend one of `shares` equal parts of what is left.
  Answer solve(llvm::ArrayRef<Literal> assumptions, unsigned shares) {
    Answer answer = getLeft() ? engine.solve(assumptions, getLeft() / shares) : Answer::Unknown;
    limited |= answer == Answer::Unknown;
    return answer;
  }

  Engine &engine;
  uint64_t limit;
  /// The work that was done without the engine.
  uint64_t besides = 0;
  bool limited = false;
};

/// Improves on the engine's last solution, and leaves the result's choices as its last solution.
/// What it chose stays in the engine as constraints.
Schedule choosePreferred(const Problem &problem, Encoding &encoding, Budget &budget);

/// Without an engine: keeps the choices of a valid schedule, and spreads the slack that they leave.
Schedule loosen(const Problem &problem, const Schedule &schedule);

/// Like `choosePreferred`, but makes its choices at random.
Schedule chooseAtRandom(const Problem &problem, Encoding &encoding, Budget &budget,
                        std::mt19937_64 &random);

} // namespace raddle::scheduling

#endif // RADDLE_LIB_SCHEDULING_PREFERENCES_H
