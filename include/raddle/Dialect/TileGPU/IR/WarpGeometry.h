// How dots and copies are cut on the chips whose warps use the matrix unit one by one.

#ifndef RADDLE_DIALECT_TILEGPU_IR_WARPGEOMETRY_H
#define RADDLE_DIALECT_TILEGPU_IR_WARPGEOMETRY_H

#include "raddle/Dialect/TileGPU/IR/Geometry.h"

namespace raddle::tilegpu {

/// On a streamed access: the axes of its tile on which the offset may be negative.
constexpr llvm::StringLiteral kSignedAxesAttr = "tilegpu.signed_axes";

/// How an accumulator is divided among warps and instructions. The warps take fragments in
/// rotation, so that what a thread adds to a coordinate and what a register adds share no bit.
struct WarpTiling {
  const Target *target;
  /// Along M and along N.
  Coordinate warps, repeats;
  /// This many warps do the same work, where a tile is too small for all.
  int64_t copies = 1;

  /// With as few reads of operands as can be, unless the kernel needs whole rows in each warp.
  static WarpTiling get(const Target &target, tile::DotOp dot, int64_t groups);
  /// The tiling that would have given `acc`.
  static WarpTiling get(const Target &target, const RegisterLayout &acc);

  RegisterLayout getAccumulatorLayout() const;
  /// The layout of `k` along K of operand `index`, 0 or 1. A lane holds runs of `run` along K.
  /// Each instruction takes the next few registers, first along K.
  RegisterLayout getOperandLayout(unsigned index, int64_t k, int64_t run) const;
  /// What `k` is a multiple of.
  int64_t getStepK(mlir::Type element, int64_t run) const;
};

/// Whether the rows of some dot's result are reduced, or are the rows of another dot's A.
bool needsWholeRows(mlir::Operation *kernel);

/// One instruction of a warp's read of an operand from shared memory.
struct OperandRead {
  /// Of the shared tile. A thread's addresses are those of every `width`th register.
  RegisterLayout addresses;
  /// The elements along the inner axis at each address.
  int64_t width;
  /// Each instruction gives this many of the operand's registers, in order.
  int64_t elements;
  bool transposes;
};

/// How a warp reads `operand`, a layout of the shared tile that it sums over along `kAxis`, if it
/// has a better way than an element at a time.
std::optional<OperandRead> getOperandRead(const Target &target, const RegisterLayout &operand,
                                          int kAxis, int innerAxis, int64_t elementBytes);

/// The layout in which a tile passes through registers, from an array that is contiguous along
/// `contiguousAxis` to a shared tile with `innerAxis`.
RegisterLayout getTransitLayout(const Target &target, mlir::ShapedType tile, int contiguousAxis,
                                int innerAxis, int64_t groups);

/// Why no whole chunks of the array can be copied, as far as its type says, or nothing if they can.
std::optional<std::string> findClassObstacle(mlir::MemRefType array);
/// Why the access cannot be streamed, as far as its types say, or nothing if it can.
std::optional<std::string> findStreamObstacle(tile::BoxOpInterface access);
/// The copies that a stream to `tile` by `threads` adds to each thread's count, at least.
int64_t countStreamCopies(const Target &target, SharedType tile, int64_t threads);

} // namespace raddle::tilegpu

#endif // RADDLE_DIALECT_TILEGPU_IR_WARPGEOMETRY_H
