// The rules on what a warpgroup executes together, and on the registers of wgmma.

#ifndef RADDLE_LIB_EMULATOR_SANITIZER_WARPGROUPS_H
#define RADDLE_LIB_EMULATOR_SANITIZER_WARPGROUPS_H

#include "Machine/Warp.h"

namespace raddle::emulator {

/// What the warps of a group have executed of `wgmma` and `setmaxnreg`, which must agree.
class GroupHistory {
public:
  void follow(const Actor &actor);
  void checkExit() const;
  void noteRegisterBudget(const Actor &actor);

private:
  /// The instructions after the first `dropped`, each with the first warp to execute it.
  std::deque<Actor> steps;
  uint64_t dropped = 0;
  std::array<uint64_t, warpsPerGroup> positions = {};
  /// The time at which each warp executed each of its `setmaxnreg`.
  std::array<std::vector<Time>, warpsPerGroup> budgetChanges;
};

/// Faults if the actor's instruction touches registers that a wgmma in flight owns.
void checkRegistersInFlight(const Actor &actor);
/// Notes which registers the actor's instruction touches after a `wgmma.fence`.
void noteRegisterTouches(const Actor &actor);
/// Faults unless a `wgmma.fence` lies between a wgmma and other uses of its registers.
void checkFenced(const Actor &actor, llvm::ArrayRef<Slot> accumulators, llvm::ArrayRef<Slot> a);

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_SANITIZER_WARPGROUPS_H
