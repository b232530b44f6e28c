// Chooses how many warp groups share each tile.

#ifndef RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_GROUPCOUNT_H
#define RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_GROUPCOUNT_H

#include "raddle/Target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::tilegpu {

/// The count that the kernel's schedule or mapping gives, or else the least that uses the matrix
/// unit well and leaves each thread room for its share of the tiles.
mlir::FailureOr<int64_t> chooseGroupCount(mlir::func::FuncOp kernel, const Target &target);

/// The most accumulator registers that one block of the kernel keeps in each thread.
int64_t getAccumulatorRegisters(mlir::func::FuncOp kernel, const Target &target, int64_t groups);

} // namespace raddle::tilegpu

#endif // RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_GROUPCOUNT_H
