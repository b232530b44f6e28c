// What an mbarrier passes from those who arrive to those who wait, and the rules on its phases.

#ifndef RADDLE_LIB_EMULATOR_SANITIZER_PHASES_H
#define RADDLE_LIB_EMULATOR_SANITIZER_PHASES_H

#include "Sanitizer/Shadow.h"

namespace raddle::emulator {

/// The history of one mbarrier since its `init`.
class Phases {
public:
  Phases(const Actor &actor, Row row, std::string name);

  Row getRow() const { return row; }
  /// The time of `getRow` at which the phase under way is over.
  Time getEnd() const { return completed + 1; }
  bool hasBeenUsed() const { return !gathered.reached.isEmpty() || !waits.empty(); }

  /// An arrival or a change of the byte count, by one who knows `known`.
  void contribute(const Actor &actor, const Knowledge &known);
  /// `actor` made the last contribution.
  void complete(const Actor &actor);
  /// A wait by the current instruction that succeeds.
  void pass(Warp &warp, LaneMask lanes, Ordering ordering, bool usesParity);

  const Actor initialiser;

private:
  Row row;
  std::string name;
  Time completed = 0;
  /// From all contributions, and from those to finished phases.
  Knowledge gathered, published;
  /// The last wait of each warp that passed during this phase.
  llvm::SmallVector<EventRef, 8> waits;
  Actor completer;
};

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_SANITIZER_PHASES_H
