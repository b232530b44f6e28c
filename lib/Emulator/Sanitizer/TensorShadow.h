// The accesses that tensor memory has had, and what orders tcgen05 instructions.

#ifndef RADDLE_LIB_EMULATOR_SANITIZER_TENSORSHADOW_H
#define RADDLE_LIB_EMULATOR_SANITIZER_TENSORSHADOW_H

#include "Machine/Warp.h"

namespace raddle::emulator {

constexpr unsigned tensorLanes = 128, tensorColumns = 512;
constexpr uint32_t getTensorLane(uint32_t address) { return address >> 16; }
constexpr uint32_t getTensorColumn(uint32_t address) { return address & 0xffff; }
constexpr uint32_t makeTensorAddress(uint32_t lane, uint32_t column) { return lane << 16 | column; }

/// Every access covers whole bands of this many lanes.
constexpr unsigned bandLanes = 16, bandCount = tensorLanes / bandLanes, allBands = 0xff;

struct TensorRegion {
  /// One bit for each band.
  unsigned bands;
  uint32_t column, columns;
};

/// One execution of a tcgen05 instruction.
struct TensorStep {
  enum Kind : uint8_t { Load, Store, Mma, Copy, Commit };

  bool isCollective() const { return kind == Load || kind == Store; }
  /// Whether `later` executes after this one if it is issued after it.
  bool isPipelinedWith(const TensorStep &later) const;
  /// The row that comes to `number` when it is over. That of its fences follows it.
  Timeline::Track getTrack() const;

  Actor actor;
  Kind kind;
  /// The thread that issued it, or the whole warp.
  LaneMask lanes;
  /// Loads, stores and all the others are each counted in their warp, from 1.
  Time number;
  /// For an MMA: the address of D, and its shape.
  std::array<uint32_t, 4> accumulator = {};
};
using TensorStepRef = std::shared_ptr<const TensorStep>;

/// How far one warp is with its tcgen05 instructions.
struct TensorProgress {
  static TensorProgress &get(Warp &warp);
  /// Numbers the current instruction.
  TensorStep start(Warp &warp, TensorStep::Kind kind, LaneMask lanes);

  /// By the kind, `Load` or `Store`.
  std::array<Time, 2> started = {}, awaited = {};
  Time operations = 0;
  std::vector<std::shared_ptr<Deferred>> stores;

  /// For the sanitizer: the loads that own registers, and each lane's `Knowledge::reached` at its
  /// last `tcgen05.fence::after_thread_sync`.
  llvm::DenseMap<Slot, const Instruction *> loading;
  std::array<Clock, warpSize> fenced;
};

/// These tell the sanitizer of `tcgen05.wait` and of the two fences.
void noteTensorWait(Warp &warp, TensorStep::Kind kind);
void noteFenceBeforeSync(Warp &warp, LaneMask lanes);
void noteFenceAfterSync(Warp &warp, LaneMask lanes);
/// Faults if the actor's instruction touches a register that a `tcgen05.ld` in flight owns.
void checkLoadedRegisters(const Actor &actor);

class TensorShadow {
public:
  explicit TensorShadow(const Block &owner)
      : owner(owner), cells(size_t{bandCount} * tensorColumns) {}

  /// Faults if the access races with an earlier one, or an MMA reads what nothing wrote.
  void touch(const TensorStepRef &step, TensorRegion region, Access kind);
  /// Faults unless the actor's warp knows that all accesses are over, and forgets them.
  void release(const Actor &actor, TensorRegion region);
  bool isWritten(unsigned lane, uint32_t column) const {
    return cells[lane / bandLanes * tensorColumns + column].write != nullptr;
  }

private:
  /// One column of a band: its last write, and each thread's last read since.
  struct Cell {
    TensorStepRef write;
    llvm::SmallVector<TensorStepRef, 1> reads;
  };

  template <typename Check, typename Update>
  void visit(TensorRegion region, bool writes, Check check, Update update);
  std::string describe(uint32_t address, const Actor &actor) const;

  const Block &owner;
  std::vector<Cell> cells;
};

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_SANITIZER_TENSORSHADOW_H
