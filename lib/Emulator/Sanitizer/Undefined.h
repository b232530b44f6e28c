// Follows undefined bits through a warp's registers and local memory, up to their first use.
//
// Compilers widen loads over padding and hoist them out of conditions, and correct code discards
// what it shuffles from absent lanes. So neither is a fault until the value decides something.

#ifndef RADDLE_LIB_EMULATOR_SANITIZER_UNDEFINED_H
#define RADDLE_LIB_EMULATOR_SANITIZER_UNDEFINED_H

#include "PTX/Program.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/DenseMap.h"

#include <memory>

namespace raddle::emulator {

struct Actor;
struct Place;
struct Type;

class UndefinedValues {
public:
  /// The undefined part of a value, and the load or shuffle that it stems from.
  struct Doubt {
    uint64_t bits = 0;
    const Instruction *origin = nullptr;
    /// The address in shared or tensor memory, or the lane.
    uint32_t source = 0;
  };

  bool isEmpty() const { return registers.empty() && local.empty(); }
  Doubt get(Slot slot, unsigned lane) const;
  void set(const Kernel &kernel, Slot slot, unsigned lane, Doubt doubt);

  /// Reports any of `bits` that are undefined in `lanes`.
  void checkUse(const Actor &actor, Slot slot, LaneMask lanes, uint64_t bits = ~uint64_t{0}) const;
  /// Checks what the actor's instruction uses, executes it unless it branches or exits, and
  /// passes on what it only computes with.
  void execute(const Actor &actor, LaneMask lanes);

  /// After a lane's load, of which `blank` bytes were uninitialised shared memory.
  void noteLoad(const Actor &actor, unsigned lane, const Place &place, Type type,
                llvm::ArrayRef<Slot> results, uint16_t blank);
  /// The undefined bytes among those that a lane is about to store.
  uint16_t findBytes(unsigned lane, Type type, llvm::ArrayRef<Slot> values) const;
  /// A store to global memory is a use.
  void noteStore(const Actor &actor, unsigned lane, const Place &place, Type type,
                 llvm::ArrayRef<Slot> values);

private:
  struct Register {
    LaneMask lanes = 0;
    std::array<Doubt, waveSize> doubts;
  };

  LaneMask findLanes(Slot slot) const;
  void compute(const Actor &actor, LaneMask lanes, LaneMask doubtful);

  llvm::DenseMap<Slot, std::unique_ptr<Register>> registers;
  /// By the byte.
  llvm::DenseMap<const uint8_t *, Doubt> local;
};

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_SANITIZER_UNDEFINED_H
