// Arrays, views, and the tiles of them that ops access.

#include "Addressing.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

bool Array::hasStarts(MemRefType type) {
  return ShapedType::isDynamic(type.getStridesAndOffset().second);
}

Int Array::getExtent(int64_t axis) const {
  if (!type.isDynamicDim(axis))
    return e.i64(type.getDimSize(axis));
  Int extent = e(parts[1 + axis]);
  return tile::isAligned(type) ? extent & INT32_MAX : extent;
}

Int Array::getStride(int64_t axis) const {
  return axis == tile::getUnitAxis(type) ? e.i64(1) : e(parts[1 + type.getRank() + axis]);
}

Int Array::getStart(int64_t axis) const {
  return hasStarts(type) ? e(parts[1 + 2 * type.getRank() + axis]) : e.i64(0);
}

Value Array::advance(Value pointer, Int elements) const {
  Type element = e.getIntegerType(8 * tile::getElementBytes(type.getElementType()));
  return LLVM::GEPOp::create(e, pointer.getType(), element, pointer, ValueRange(Value(elements)));
}

Int Array::has(ArrayRef<Int> indices) const {
  // Read as unsigned, a negative index is past every extent.
  Int inside = e.getTrue();
  for (auto [axis, index] : llvm::enumerate(indices))
    inside = index.below(getExtent(static_cast<int64_t>(axis))) & inside;
  return inside;
}

Located Array::locate(ArrayRef<Int> indices) const {
  Value pointer = parts[0];
  for (auto [axis, index] : llvm::enumerate(indices))
    pointer = advance(pointer, index * getStride(static_cast<int64_t>(axis)));
  return {pointer, has(indices)};
}

Results Array::slice(int64_t axis, Int start, Int stop) const {
  start = start.min(getExtent(axis)).max(0);
  Results view = {advance(parts[0], start * getStride(axis))};
  for (auto part : {&Array::getExtent, &Array::getStride, &Array::getStart})
    for (int64_t other : llvm::seq(type.getRank()))
      view.push_back((this->*part)(other));
  view[1 + axis] = stop.min(getExtent(axis)).max(start) - start;
  view[1 + 2 * type.getRank() + axis] = getStart(axis) + start;
  return view;
}

SmallVector<Int> Window::getIndices(const Point &point) const {
  SmallVector<Int> indices = offsets;
  for (size_t axis = !row.empty(); axis < axes.size(); ++axis)
    indices[axes[axis]] = indices[axes[axis]] + point[axis].to(e.getI64Type());
  for (auto [which, index] : llvm::enumerate(row)) {
    int64_t axis = tile::BoxOpInterface(access).getRowAxesAttr()[which];
    indices[axis] = indices[axis] + index;
  }
  return indices;
}

SmallVector<Int> Window::getMapIndices(const Point &point) const {
  SmallVector<Int> indices = getIndices(point);
  const TensorMap &map = e.kernel.tensorMaps.at(access).first;
  for (const TensorMap::Slice &slice : map.slices)
    indices[slice.axis] = array.getExtent(slice.axis)
                              .equals(0)
                              .select(e.i64(tile::kMaxAlignedExtent), indices[slice.axis]);
  if (std::optional<int64_t> axis = map.raggedAxis) {
    Int length = array.getExtent(*axis);
    indices[*axis] = indices[*axis].min(length) - length + kRaggedExtent;
    indices.append({array.getStart(*axis) + length, e.i64(kRaggedExtent)});
  }
  return indices;
}

Located Window::locate(const Point &point) {
  origin = getIndices(point);
  shift.assign(axes.size(), 0);
  Located located = array.locate(origin);
  pointer = located.first;
  return located;
}

/// The launch plan has seen to it that extents, and the stride along the tile, have 31 bits.
Window::Part Window::getPart(ArrayRef<int64_t> shape) const {
  Value corner = array.getAddress();
  Int inside = e.getTrue();
  for (auto [axis, offset] : llvm::enumerate(offsets)) {
    if (llvm::is_contained(axes, static_cast<int64_t>(axis)))
      continue;
    corner = array.advance(corner, offset * array.getStride(static_cast<int64_t>(axis)));
    inside = offset.below(array.getExtent(static_cast<int64_t>(axis))) & inside;
  }
  Point start, lengths;
  Type word = e.getI32Type(), wide = e.getI64Type();
  auto signedAxes = access->getAttrOfType<DenseI64ArrayAttr>(kSignedAxesAttr);
  for (auto [index, axis, length] : llvm::enumerate(axes, shape)) {
    Int extent = array.getExtent(axis).to(word), first = offsets[axis];
    start.push_back(e.i32(0));
    if (signedAxes && llvm::is_contained(signedAxes.asArrayRef(), static_cast<int64_t>(index))) {
      start.back() = (e.i64(0) - first.max(-length)).max(0).to(word);
      first = first.max(0);
    }
    Int offset = e(e.createOrFold<arith::MinUIOp>(first, e.i64(INT32_MAX))).to(word);
    // Clamped between two constants instead, the length would leave AMD's scalar registers.
    offset = offset.min(extent);
    lengths.push_back((extent - offset).min(inside.select(e.i32(length) - start.back(), 0)));
    corner = array.advance(corner, offset.to(wide) * array.getStride(axis).to(word).to(wide));
  }
  return {corner, start, lengths};
}

Located Window::step(const Coordinate &to) {
  SmallVector<Int> indices = origin;
  for (auto [axis, from, distance] : llvm::zip(axes, shift, to)) {
    if (distance != from)
      pointer = array.advance(pointer, array.getStride(axis) * (distance - from));
    indices[axis] = indices[axis] + distance;
  }
  shift = to;
  return {pointer, array.has(indices)};
}

static Results lowerDim(memref::DimOp op, Operands<memref::DimOp> in, Emitter &e) {
  return {Array(cast<MemRefType>(op.getSource().getType()), in.getSource(), e)
              .getExtent(*op.getConstantIndex())};
}

static Results lowerView(tile::ViewOp op, Operands<tile::ViewOp> in, Emitter &e) {
  return Array(op.getSource().getType(), in.getSource(), e)
      .slice(op.getAxisAttr().getInt(), e(in.getStart()[0]), e(in.getStop()[0]));
}

static Results lowerArray(ArrayOp op, Operands<ArrayOp> in, Emitter &e) {
  Results parts = {e.getSharedPointer(in.getMemory()[0])};
  ArrayRef<int64_t> shape = op.getType().getShape();
  for (SmallVector<int64_t> strides = computeStrides(shape);
       int64_t number : llvm::concat<const int64_t>(shape, strides))
    parts.push_back(e.i64(number));
  return parts;
}

void raddle::addArrayLowerings(Lowerings &lowerings) {
  lowerings.add(lowerDim);
  lowerings.add(lowerView);
  lowerings.add(lowerArray);
}
