// The tilegpu dialect.

#ifndef RADDLE_DIALECT_TILEGPU_IR_TILEGPU_H
#define RADDLE_DIALECT_TILEGPU_IR_TILEGPU_H

#include "raddle/Dialect/Tile/IR/Tile.h"
#include "raddle/Layout/SharedLayout.h"
#include "raddle/Target/Target.h"

#include "mlir/IR/TensorEncoding.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace raddle::tilegpu {

constexpr llvm::StringLiteral kTargetAttr = "tilegpu.target";
constexpr llvm::StringLiteral kMappingAttr = "tilegpu.mapping";
constexpr llvm::StringLiteral kClusterAttr = "tilegpu.cluster";
constexpr llvm::StringLiteral kPairedAttr = "tilegpu.paired";
constexpr llvm::StringLiteral kGroupsAttr = "tilegpu.groups";
constexpr llvm::StringLiteral kSharedBytesAttr = "tilegpu.shared_bytes";
constexpr llvm::StringLiteral kVectorAttr = "tilegpu.vector";
constexpr llvm::StringLiteral kStreamedAttr = "tilegpu.streamed";
constexpr llvm::StringLiteral kGridAttr = "tilegpu.grid";
constexpr llvm::StringLiteral kWhileAttr = "tilegpu.while";

/// Whether `type` is a tile with a register layout.
bool hasLayout(mlir::Type type);
/// The layout of a type that has one.
const RegisterLayout &getLayout(mlir::Type type);
mlir::RankedTensorType withLayout(mlir::ShapedType tile, const RegisterLayout &layout);

} // namespace raddle::tilegpu

#include "raddle/Dialect/TileGPU/IR/TileGPUDialect.h.inc"
#include "raddle/Dialect/TileGPU/IR/TileGPUEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "raddle/Dialect/TileGPU/IR/TileGPUAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "raddle/Dialect/TileGPU/IR/TileGPUTypes.h.inc"

#define GET_OP_CLASSES
#include "raddle/Dialect/TileGPU/IR/TileGPUOps.h.inc"

namespace raddle::tilegpu {

// These read the attributes of the kernel that is, or holds, `op`.

/// The kernel's target; without one, an error and null.
const Target *requireTarget(mlir::Operation *op);
/// The kernel's mapping; without one, a mapping that pins nothing.
MappingAttr getMapping(mlir::Operation *op);
int64_t getClusterSize(mlir::Operation *op);
/// Whether one block starts the dots of both blocks of a cluster.
bool isPaired(mlir::Operation *op);

/// Copies `op`, just before it, with its results in `layout` and each tile operand replaced.
mlir::Operation *cloneWithLayout(mlir::Operation *op, const RegisterLayout &layout,
                                 llvm::function_ref<mlir::Value(mlir::Value)> replace);

/// The elements that each instruction of a direct load or store moves.
int64_t getVectorWidth(mlir::Operation *access);

/// Whether `op` is a fetch, a copy or a direct load that moves whole chunks, at offsets of 32 bits
/// from the corner of its tile.
bool isStreamed(mlir::Operation *op);

/// Whether `op` is a store that adds to the array, by threads or by the copy engine.
inline bool isAddingStore(mlir::Operation *op) {
  if (auto buffered = mlir::dyn_cast<BufferedStoreOp>(op))
    return buffered.getAdd();
  auto store = mlir::dyn_cast<tile::StoreOp>(op);
  return store && store.getAdd();
}

inline bool canEngineAdd(mlir::Type element) {
  return element.isF32() || element.isF16() || element.isBF16();
}

/// Whether `op` is a dot on the matrix unit.
inline bool isMatrixDot(mlir::Operation *op) {
  return mlir::isa<MmaOp, WarpDotOp, TensorDotOp>(op);
}
/// Whether `root` is or holds one.
bool holdsMatrixDot(mlir::Operation *root);
/// Whether `op` works on an open sum, which takes one thread and no tile of registers.
inline bool drivesMatrixUnit(mlir::Operation *op) {
  return mlir::isa<OpenOp, TensorDotOp, CloseOp>(op);
}

/// Tells the user, in a remark at `op`, that something takes a slower way than it might, and why.
void reportFallback(mlir::Operation *op, const llvm::Twine &reason);

} // namespace raddle::tilegpu

#endif // RADDLE_DIALECT_TILEGPU_IR_TILEGPU_H
