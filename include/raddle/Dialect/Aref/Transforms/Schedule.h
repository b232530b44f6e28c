// Reading the schedule that is stored in a kernel.

#ifndef RADDLE_DIALECT_AREF_TRANSFORMS_SCHEDULE_H
#define RADDLE_DIALECT_AREF_TRANSFORMS_SCHEDULE_H

#include "raddle/Analysis/Dependences.h"
#include "raddle/Dialect/Aref/IR/Aref.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

namespace raddle::aref {

/// When an op runs, counted from the step in which its iteration starts.
struct Time {
  int64_t stage = 0;
  int64_t order = 0;

  /// The same op, `iterations` later.
  Time operator+(int64_t iterations) const { return {stage + iterations, order}; }
  auto operator<=>(const Time &) const = default;
};

/// The time in the op's place; stage and order 0 if it has none.
Time getTime(mlir::Operation *op);
void setTime(mlir::Operation *op, Time time);

/// Whether `root` has roles, or an op with a place.
bool isScheduled(mlir::Operation *root);

/// Whether `op` does work on tiles, and so needs a role. All other ops are repeated in each role
/// that needs them. `generated` is the memo of `isGenerated`.
bool needsRole(mlir::Operation *op, llvm::DenseMap<mlir::Value, bool> &generated);

/// Whether a role has dots in tensor memory, and no other work on tiles.
bool onlyMultiplies(mlir::Region &role);

/// Whether `op` fills a tile in shared or tensor memory.
inline bool fillsShared(mlir::Operation *op) {
  return mlir::isa<tilegpu::FetchOp, tilegpu::StageOp, tilegpu::CloseOp>(op);
}

/// Whether `op` loads a tile that only passes through registers, and whether it moves such a tile
/// on to shared memory.
bool isTransit(mlir::Operation *op);
bool endsTransit(mlir::Operation *op);

/// The shared memory that one slot of a ring gives to `tile`.
int64_t getSlotBytes(mlir::Type tile);
int64_t getSlotBytes(RingType ring);
/// The same in columns of tensor memory.
int64_t getSlotColumns(mlir::Type tile, const Target &target);
int64_t getSlotColumns(RingType ring, const Target &target);

/// The op that starts `sum`, seen through dots and loops, or null.
tilegpu::OpenOp findOpening(mlir::Value sum);

/// The ops of one role that carry one turn's number, and all between them.
struct Section {
  unsigned role;
  mlir::Operation *first, *last;

  bool contains(mlir::Operation *op) const {
    return getPlace(op).role == role && op->getBlock() == first->getBlock() &&
           getTime(first).order <= getTime(op).order && getTime(op).order <= getTime(last).order;
  }
};

/// For each turn in `block`, its sections by increasing order.
llvm::MapVector<unsigned, llvm::SmallVector<Section>> getSections(mlir::Block &block);

/// Checks that all dependences in `block` run forward in time, and that only loops have stages.
mlir::LogicalResult checkTimes(mlir::Block &block);

/// Checks that the roles fit the chip, and that each tile fits its role's registers.
mlir::LogicalResult checkRegisters(mlir::func::FuncOp kernel, const Target &target);

/// Checks all that `-aref-check-schedule` does.
mlir::LogicalResult checkSchedule(mlir::func::FuncOp kernel, const Target &target);

} // namespace raddle::aref

#endif // RADDLE_DIALECT_AREF_TRANSFORMS_SCHEDULE_H
