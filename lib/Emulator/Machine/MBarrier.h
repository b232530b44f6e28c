// The mbarrier object: phases, pending arrivals and pending bytes.

#ifndef RADDLE_LIB_EMULATOR_MACHINE_MBARRIER_H
#define RADDLE_LIB_EMULATOR_MACHINE_MBARRIER_H

#include "Machine/Memory.h"

namespace raddle::emulator {

class Phases;

/// A reference to an mbarrier. Its state lives in its own eight bytes of shared
/// memory, so one that was never initialised, or was overwritten, is noticed.
class MBarrier {
public:
  static constexpr int64_t largestCount = (1 << 20) - 1;

  /// These fault, and return nothing, if there can be no mbarrier at the address.
  static std::optional<MBarrier> locate(const Actor &actor, Space space, uint64_t address);
  /// As `locate`, and it must be initialised.
  static std::optional<MBarrier> open(const Actor &actor, Space space, uint64_t address);

  void initialise(unsigned lane, uint32_t count);
  void invalidate(unsigned lane);
  /// Tells the sanitizer that lanes of the current instruction use the barrier.
  void noteUse(LaneMask lanes) const;
  /// As `noteUse`, before a lane arrives or changes the byte count.
  void noteContribution(unsigned lane, Ordering ordering) const;
  /// Null unless the sanitizer is on.
  Phases *getPhases() const;
  /// Each of these may complete the phase.
  void arrive(uint32_t count, bool drops = false);
  void addPendingArrival();
  /// Positive to expect bytes, negative when they land. Either may come first.
  void addPendingBytes(int64_t bytes);

  /// The parity of the phase that is under way.
  unsigned getPhase() const { return load().phase; }
  bool isRemote() const { return place.block != &actor.warp->block; }
  Block &getBlock() const { return *place.block; }
  uint32_t getOffset() const { return place.offset; }
  std::string describe() const;

private:
  struct State {
    uint64_t phase : 1;
    uint64_t expected : 20;
    uint64_t pending : 20;
    int64_t bytes : 21;
    uint64_t tag : 2;
  };
  /// Differs from the same bits of zero, of minus one and of the poison.
  static constexpr uint64_t validTag = 2;

  MBarrier(const Actor &actor, const Place &place) : actor(actor), place(place) {}
  bool requireLocal() const;
  State load() const;
  void update(State state);

  Actor actor;
  Place place;
};

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_MACHINE_MBARRIER_H
