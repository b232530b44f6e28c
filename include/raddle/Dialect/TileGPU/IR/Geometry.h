// How tiles are cut into the pieces that single instructions handle. The passes that choose
// layouts, the lowering and the launch plan all derive the pieces from the types, through these.

#ifndef RADDLE_DIALECT_TILEGPU_IR_GEOMETRY_H
#define RADDLE_DIALECT_TILEGPU_IR_GEOMETRY_H

#include "raddle/Dialect/TileGPU/IR/TensorMaps.h"
#include "raddle/Layout/Rearrangement.h"

namespace raddle::tilegpu {

/// How an accumulator is divided among warp groups and matrix instructions.
struct MatrixTiling {
  const Target *target;
  /// The groups along each axis. Groups along M take the blocks of rows in rotation.
  int64_t groupsM, groupsN;
  /// The instructions that each group issues along each axis, for one step of K.
  int64_t repeatsM, repeatsN;
  /// The N of one instruction.
  int64_t n;

  static MatrixTiling get(const Target &target, mlir::ShapedType acc, int64_t groups);

  int64_t getPaddedM() const { return target->matrix.m * groupsM * repeatsM; }
  int64_t getPaddedN() const { return n * repeatsN * groupsN; }
  RegisterLayout getAccumulatorLayout() const;
  /// The layout of an A operand in registers, or on its way to tensor memory; `k` is a multiple of
  /// the instruction's.
  RegisterLayout getOperandLayout(int64_t k) const;
};

/// The bytes that a lane of tensor memory has in each column.
constexpr int64_t kColumnBytes = 4;
/// The columns of tensor memory that each block of the tile's rows takes.
int64_t getBlockColumns(mlir::RankedTensorType tile);

/// Whether a tile in tensor memory holds a dot's scales.
inline bool holdsScales(mlir::ShapedType tile) {
  return tile::getElementBytes(tile.getElementType()) == 1;
}
/// Every warp holds all of a dot's scales: a word for each lane's row in one block of rows, then in
/// the next. Those words are its columns of tensor memory.
RegisterLayout getScaleLayout(const Target &target, mlir::ShapedType scales, int64_t groups);
/// Whether the matrix unit applies `scales` to a dot of `depth` bytes of `element`, into `columns`.
bool takesScales(const Target &target, mlir::Type element, int64_t depth, int64_t columns,
                 mlir::ShapedType scales);

/// The layout in which an elementwise op, a broadcast, a transpose or a direct access needs its
/// index or data tiles, for its own tile to be in `result` without moving data.
RegisterLayout getOperandLayout(mlir::Operation *op, const RegisterLayout &result);

/// How `remap` can be done inside each warp, with its source and result in these layouts.
std::optional<llvm::SmallVector<RegisterMove>>
planRemap(tile::RemapOp remap, const RegisterLayout &from, const RegisterLayout &to);

/// Whether the matrix unit takes operands of this type. It takes f32 as tf32.
bool isMatrixElement(mlir::Type element);
/// Whether it can also take them in registers, and in shared memory with either axis inner. Others
/// must be in shared memory with K inner.
bool isFlexibleElement(mlir::Type element);
Float8 getFloat8Family(mlir::Type element);
/// Whether the matrix unit of this chip in particular takes the type.
bool hasMatrixInstruction(const Target &target, mlir::Type element, bool isUnsigned);
/// Whether the matrix unit computes the dot, and not the threads.
bool usesMatrixUnit(tile::DotOp dot);

RegisterLayout getAccumulatorLayout(const Target &target, tile::DotOp dot, int64_t groups);

/// The elements along K that one matrix instruction takes from `operand`.
int64_t getInstructionK(const Target &target, mlir::Value operand);

/// The shared tile through which `tile` can pass to another layout or role.
SharedType getStagingType(mlir::RankedTensorType tile);

/// The box in which the engine copies a tile of rank 2, with `sharers` blocks dividing the work.
Coordinate getFetchBox(const Target &target, const SharedLayout &layout, int64_t sharers);

/// Whether each of `blocks` gets a box. One that sent none would hold nobody back, and could fall a
/// lap behind.
bool canMulticast(const Target &target, const SharedLayout &layout, int64_t blocks);

constexpr int64_t kStoreBoxBytes = 2048;

/// The box that one warp of a `tilegpu.buffered_store` writes at a time, if the layout allows one.
std::optional<SharedLayout> getStoreBox(mlir::RankedTensorType tile, int innerAxis);

/// The bytes of the store's buffer that give each warp room for one box.
int64_t getBytesPerStoreBox(mlir::RankedTensorType tile);
/// The boxes that each warp writes.
int64_t countStoreBoxes(tile::BoxOpInterface store);
/// The least buffer for a store, in which a warp can fill one box while another leaves.
int64_t getLeastBufferBytes(tile::BoxOpInterface store);

/// The axis of the access's tile that runs along the array's unit-stride axis, if one does.
std::optional<int> getContiguousAxis(tile::BoxOpInterface access);
/// That axis, or else the last: the best guess at what is contiguous.
int getInnerAxis(tile::BoxOpInterface access);

/// Whether a direct access may assume that the array does not end inside one of its vectors. The
/// launch plan checks that for the arrays of several axes that are stored to.
bool endsOnVector(tile::BoxOpInterface access);

} // namespace raddle::tilegpu

#endif // RADDLE_DIALECT_TILEGPU_IR_GEOMETRY_H
