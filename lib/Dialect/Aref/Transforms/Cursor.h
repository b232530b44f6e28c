// The position of a role in a ring, as state that its code carries.

#ifndef RADDLE_LIB_DIALECT_AREF_TRANSFORMS_CURSOR_H
#define RADDLE_LIB_DIALECT_AREF_TRANSFORMS_CURSOR_H

#include "raddle/Dialect/Aref/IR/Aref.h"

namespace raddle::aref {

/// The slots are numbered `first`, `first + step`, ...
struct Slots {
  int64_t count, first = 0, step = 1;
};

/// Calls `lower(op, slot, phase)` on each user of `handle` called `opName`, and then erases it.
/// In each role the slot advances at each such op, and the phase flips whenever the slot wraps.
/// With puts it also takes each `aref.reserve`, where the slot stays.
void threadCursor(ParallelOp parallel, mlir::Value handle, llvm::StringRef opName, Slots slots,
                  llvm::function_ref<void(mlir::Operation *, mlir::Value, mlir::Value)> lower);

template <typename Op>
void threadCursor(ParallelOp parallel, mlir::Value handle, Slots slots,
                  llvm::function_ref<void(Op, mlir::Value, mlir::Value)> lower) {
  threadCursor(parallel, handle, Op::getOperationName(), slots,
               [&](mlir::Operation *op, mlir::Value slot, mlir::Value phase) {
                 lower(mlir::cast<Op>(op), slot, phase);
               });
}

} // namespace raddle::aref

#endif // RADDLE_LIB_DIALECT_AREF_TRANSFORMS_CURSOR_H
