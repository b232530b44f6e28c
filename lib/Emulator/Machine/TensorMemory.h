// A block's tensor memory, and the asynchronous work that uses it.

#ifndef RADDLE_LIB_EMULATOR_MACHINE_TENSORMEMORY_H
#define RADDLE_LIB_EMULATOR_MACHINE_TENSORMEMORY_H

#include "Sanitizer/TensorShadow.h"

#include <map>

namespace raddle::emulator {

/// An MMA, a copy or a commit, from its issue until it has happened.
struct TensorOperation {
  TensorStep step;
  std::function<void()> action;
};

class TensorMemory {
public:
  static TensorMemory &get(Block &block);
  explicit TensorMemory(Block &block);

  /// Faults unless `columns` may be asked for now.
  bool mayAllocate(const Actor &actor, uint32_t columns) const;
  /// The first column, or nothing if there is no room.
  std::optional<uint32_t> allocate(const Actor &actor, uint32_t columns);
  void deallocate(const Actor &actor, uint32_t address, uint32_t columns);
  void relinquish(const Actor &actor) { relinquisher = actor; }
  void checkExit(const Actor &actor) const;

  /// Faults unless the region is allocated, and shows the access to the sanitizer.
  bool access(const TensorStepRef &step, TensorRegion region, Access kind);
  uint32_t *getLane(unsigned lane) { return &cells[size_t{lane} * tensorColumns]; }

  /// Has the operation happen at a seeded time, after those that the ISA orders before it.
  void issue(TensorOperation operation);

  /// The allocations and deallocations that this block has begun together with its peer.
  unsigned meetings = 0;
  /// Null unless the sanitizer is on.
  std::unique_ptr<TensorShadow> shadow;

private:
  struct Allocation {
    uint32_t columns;
    Actor owner;
  };

  void finish(TensorOperation &operation);

  Block &block;
  std::vector<uint32_t> cells;
  /// By the first column.
  std::map<uint32_t, Allocation> allocations;
  uint32_t lastColumns = tensorColumns;
  /// Where the search for free columns starts. It is the same in the blocks of a pair.
  uint32_t origin;
  std::optional<Actor> relinquisher;
  /// In the order of issue. Those that have happened have no action.
  std::deque<std::shared_ptr<TensorOperation>> operations;
};

/// Such as "tensor memory at lane 32, column 7".
std::string describeTensorAddress(uint32_t address);

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_MACHINE_TENSORMEMORY_H
