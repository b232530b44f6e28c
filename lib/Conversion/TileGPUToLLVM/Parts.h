// The parts of the shared lowering.

#ifndef RADDLE_LIB_CONVERSION_TILEGPUTOLLVM_PARTS_H
#define RADDLE_LIB_CONVERSION_TILEGPUTOLLVM_PARTS_H

#include "raddle/Conversion/TileGPUToLLVM/Lowering.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace raddle {

void addArrayLowerings(Lowerings &lowerings);
void addCopyLowerings(Lowerings &lowerings);
void addDirectLowerings(Lowerings &lowerings);
void addElementwiseLowerings(Lowerings &lowerings, mlir::MLIRContext *context);
void addFmaDotLowerings(Lowerings &lowerings);
void addRegisterLowerings(Lowerings &lowerings);
void addSharedMemoryLowerings(Lowerings &lowerings);
void addWarpDotLowerings(Lowerings &lowerings);

/// Between f32 and the bits of a float of 8 bits for which the chip has no instruction.
mlir::Value narrowToFloat8(Emitter &e, mlir::Value x, mlir::Type element);
/// Only for the FNUZ family.
mlir::Value widenFloat8(Emitter &e, mlir::Value bits, mlir::Type element);
/// Two floats of the OCP family as a vector of f16, in a third of the instructions.
mlir::Value widenFloat8Pair(Emitter &e, mlir::Value low, mlir::Value high, mlir::Type element);

/// Between a thread's registers and the tile whose first column of tensor memory is `tile`.
Results readTensorMemory(Emitter &e, tilegpu::TmemType type, mlir::Value tile);
void writeTensorMemory(Emitter &e, tilegpu::TmemType type, mlir::Value tile,
                       mlir::ValueRange registers);

/// The addresses of one thread in a shared tile, as few registers and many constants.
class SharedAddresses {
public:
  /// `origin` is no more than what the thread's lane and warp add under `threads`.
  SharedAddresses(Emitter &e, mlir::Value tile, const SharedLayout &layout, Point origin,
                  const RegisterLayout &threads);

  /// Of the element at `origin + shift`.
  mlir::Value get(const Coordinate &shift);

private:
  Emitter &e;
  mlir::Value tile;
  const SharedLayout &layout;
  Point origin;
  /// The bits that `origin` may have on each axis, and those of its offset within a line of banks.
  Coordinate originBits;
  int64_t lowBits = 0;
  llvm::SmallDenseMap<int64_t, mlir::Value> bases;
};

/// Whether `expandMath` and LLVM between them can compute `op`, of the math dialect.
bool isSupportedMath(mlir::Operation *op);
/// 2 to the power of an f32, on the arithmetic units.
mlir::Value exp2ByPolynomial(mlir::ImplicitLocOpBuilder &builder, mlir::Value x);
/// Rewrites the scalar math ops for which the chip has no instruction.
void expandMath(mlir::Operation *kernel, const Vendor &vendor);

/// Makes a write by one warp. With a `mask`, an element is written only where that holds for it.
void writeShared(Emitter &e, const SharedWrite &write, int64_t maxWidth,
                 llvm::function_ref<Int(const Point &)> mask = nullptr);

/// The thread's elements under `layout` of the shared tile at offset `tile`, from `shift` on.
Results readShared(Emitter &e, tilegpu::SharedType type, mlir::Value tile,
                   const RegisterLayout &layout, const Point &shift);
/// The element at `point`, or zero if `mask` does not hold or the tile has no such element.
mlir::Value readElement(Emitter &e, tilegpu::SharedType type, mlir::Value tile, const Point &point,
                        Int mask);

/// A loop that LLVM and the assembler are told not to unroll.
mlir::scf::ForOp createRolledLoop(Emitter &e, int64_t end, int64_t step,
                                  mlir::ValueRange variables = {});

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
