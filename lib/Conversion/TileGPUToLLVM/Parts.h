// The parts of the shared lowering.

#ifndef RADDLE_LIB_CONVERSION_TILEGPUTOLLVM_PARTS_H
#define RADDLE_LIB_CONVERSION_TILEGPUTOLLVM_PARTS_H

#include "raddle/Conversion/TileGPUToLLVM/Lowering.h"

namespace raddle {

/// Lowers any op of arith or math, on tiles or on scalars.
Results lowerElementwise(mlir::Operation *op, llvm::ArrayRef<mlir::ValueRange> operands,
                         Emitter &e);
void addRegisterLowerings(Lowerings &lowerings);
void addGlobalMemoryLowerings(Lowerings &lowerings);
void addSharedMemoryLowerings(Lowerings &lowerings);

/// Whether `expandMath` and LLVM between them can compute `op`, of the math dialect.
bool isSupportedMath(mlir::Operation *op);
/// Rewrites the scalar math ops for which the chip has no instruction.
void expandMath(mlir::Operation *kernel, const Vendor &vendor);

/// Makes a write by one warp. With a `mask`, an element is written only where that holds for it.
void writeShared(Emitter &e, const SharedWrite &write, int64_t maxWidth,
                 llvm::function_ref<Int(const Point &)> mask = nullptr);

/// Has `threads` threads, of which this is number `thread`, visit every `run`th element of a shared
/// tile along its lines. `read`, if there is one, runs for a few elements, and then `write` for the
/// same, with what `read` gave; both get a mask that is false past the tile's end.
void sweepShared(Emitter &e, const SharedLayout &layout, int64_t run, Int thread, int64_t threads,
                 llvm::function_ref<mlir::Value(const Point &, Int)> read,
                 llvm::function_ref<void(const Point &, Int, mlir::Value)> write);

/// For each run of `width` elements along `axis`, the registers that hold it, in order.
llvm::SmallVector<llvm::SmallVector<int64_t>> getRuns(const RegisterLayout &layout, int axis,
                                                      int64_t width);

} // namespace raddle

#endif // RADDLE_LIB_CONVERSION_TILEGPUTOLLVM_PARTS_H
