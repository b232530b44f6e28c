// The addresses of arrays' elements, and whether the arrays have them.

#ifndef RADDLE_LIB_CONVERSION_TILEGPUTOLLVM_ADDRESSING_H
#define RADDLE_LIB_CONVERSION_TILEGPUTOLLVM_ADDRESSING_H

#include "Parts.h"

namespace raddle {

/// The address of an element, and whether the array has it.
using Located = std::pair<mlir::Value, Int>;

/// The parts of a lowered array: its address, extents and strides. A view also has, for each axis,
/// the index in its root at which it starts.
class Array {
public:
  Array(mlir::MemRefType type, mlir::ValueRange parts, Emitter &e)
      : type(type), parts(parts), e(e) {}

  static bool hasStarts(mlir::MemRefType type);

  /// In a form that shows LLVM what the type says of it.
  Int getExtent(int64_t axis) const;
  Int getStride(int64_t axis) const;
  Int getStart(int64_t axis) const;
  mlir::Value advance(mlir::Value pointer, Int elements) const;

  mlir::Value getAddress() const { return parts[0]; }
  Int has(llvm::ArrayRef<Int> indices) const;
  Located locate(llvm::ArrayRef<Int> indices) const;

  /// The lowered view from `start` to `stop` along `axis`.
  Results slice(int64_t axis, Int start, Int stop) const;

private:
  mlir::MemRefType type;
  mlir::ValueRange parts;
  Emitter &e;
};

/// The tile of an array that an op accesses.
class Window {
public:
  template <typename Op>
  Window(Op op, Operands<Op> in, Emitter &e)
      : access(op), array(op.getArray().getType(), in.getArray(), e), axes(access.getArrayAxes()),
        e(e) {
    for (mlir::ValueRange offset : in.getOffsets())
      offsets.push_back(e(offset[0]));
  }

  /// For an op with `rows`: what those hold for the row of the points that follow.
  void setRow(llvm::ArrayRef<mlir::Value> indices) { row.assign(indices); }

  /// The array's indices of the tile's element at `point`.
  llvm::SmallVector<Int> getIndices(const Point &point) const;
  /// The same element on the axes of the op's tensor map, numbered as `TensorMap::axes` has them.
  llvm::SmallVector<Int> getMapIndices(const Point &point) const;

  Located locate(const Point &point);
  /// The element at `to` from the one last located. Each address comes from the one before, which
  /// leaves the assembler few products of strides to keep in registers.
  Located step(const Coordinate &to);
  mlir::Value advance(mlir::Value from, Int elements) const {
    return array.advance(from, elements);
  }

  /// The part of a streamed tile that the array has: its address, and as i32 where in the tile it
  /// starts and how long it is along each axis.
  struct Part {
    mlir::Value address;
    Point start, lengths;
  };
  Part getPart(llvm::ArrayRef<int64_t> shape) const;

  /// The distance in the array between neighbours along an axis of the tile.
  Int getStride(int axis) const { return array.getStride(axes[axis]); }
  /// The elements from the tile's start to the array's end, along an axis of the tile.
  Int getLength(int axis) const { return array.getExtent(axes[axis]) - offsets[axes[axis]]; }

private:
  tile::BoxOpInterface access;
  Array array;
  llvm::SmallVector<int64_t> axes;
  llvm::SmallVector<Int> offsets, origin;
  llvm::SmallVector<mlir::Value> row;
  Coordinate shift;
  mlir::Value pointer;
  Emitter &e;
};

} // namespace raddle

#endif // RADDLE_LIB_CONVERSION_TILEGPUTOLLVM_ADDRESSING_H
