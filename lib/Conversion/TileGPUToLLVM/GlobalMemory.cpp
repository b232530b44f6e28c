// Lowers the accesses to arrays that threads make themselves.

#include "Parts.h"

#include "raddle/Analysis/ValueFlow.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <map>

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// The extent of a lowered array, in a form that shows LLVM what the type says of it.
static Int getExtent(MemRefType type, ValueRange array, int64_t axis, Emitter &e) {
  if (!type.isDynamicDim(axis))
    return e.i64(type.getDimSize(axis));
  Int extent = e(array[1 + axis]);
  return tile::isAligned(type) ? extent & INT32_MAX : extent;
}

namespace {
/// The tile of an array that an op accesses.
class Window {
public:
  template <typename Op>
  Window(Op op, Operands<Op> in, Emitter &e)
      : type(op.getArray().getType()), array(in.getArray()),
        axes(cast<tile::AccessOpInterface>(*op).getArrayAxes()), e(e) {
    for (ValueRange offset : in.getOffsets())
      offsets.push_back(e(offset[0]));
  }

  /// The array's indices of the tile's element at `point`.
  SmallVector<Int> getIndices(const Point &point) const {
    SmallVector<Int> indices = offsets;
    for (auto [axis, index] : llvm::zip(axes, point))
      indices[axis] = indices[axis] + index.to(e.getI64Type());
    return indices;
  }

  /// The address of that element, and whether the array has it.
  std::pair<Value, Int> locate(const Point &point) const {
    Int position = e.i64(0), inside = e.getTrue();
    for (auto [index, at] : llvm::enumerate(getIndices(point))) {
      auto axis = static_cast<int>(index);
      // Read as unsigned, a negative index is past every extent.
      inside = at.below(getExtent(type, array, axis, e)) & inside;
      position =
          position + (axis == tile::getUnitAxis(type) ? at : at * array[1 + type.getRank() + axis]);
    }
    Type element = e.getIntegerType(8 * tile::getElementBytes(type.getElementType()));
    return {LLVM::GEPOp::create(e, array[0].getType(), element, array[0], ValueRange{position}),
            inside};
  }

private:
  MemRefType type;
  ValueRange array;
  SmallVector<int64_t> axes;
  SmallVector<Int> offsets;
  Emitter &e;
};
} // namespace

static Results lowerDim(memref::DimOp op, Operands<memref::DimOp> in, Emitter &e) {
  return {getExtent(cast<MemRefType>(op.getSource().getType()), in.getSource(),
                    *op.getConstantIndex(), e)};
}

static Results lowerLoad(tile::LoadOp op, Operands<tile::LoadOp> in, Emitter &e) {
  const RegisterLayout &layout = getLayout(op.getType());
  Type element = op.getType().getElementType();
  int64_t width = getVectorWidth(op);
  Value pad = e.toVector(Results(width, op.getPad() ? in.getPad()[0] : e.getZero(element)));
  Window window(op, in, e);
  Point origin = e.getOrigin(layout);

  Results results(layout.count(Hardware::Register));
  for (ArrayRef<int64_t> run : getRuns(layout, getInnerAxis(op), width)) {
    Point point = origin + layout.coordinateOf({run.front()});
    auto [pointer, exists] = window.locate(point);
    Value vector =
        e.vendor.load(e, pointer, exists & e.isInside(layout, op.getType().getShape(), point), pad,
                      !isWritten(op.getArray()));
    for (auto [reg, value] : llvm::zip(run, e.fromVector(vector, element)))
      results[reg] = value;
  }
  return e.pack(results);
}

static void lowerStore(tile::StoreOp op, Operands<tile::StoreOp> in, Emitter &e) {
  RankedTensorType type = op.getValue().getType();
  const RegisterLayout &layout = getLayout(type);
  SmallVector<Value> elements = e.unpack(in.getValue());
  Window window(op, in, e);
  Point origin = e.getOrigin(layout);
  Int owner = e.isOwner(layout);

  for (ArrayRef<int64_t> run : getRuns(layout, getInnerAxis(op), getVectorWidth(op))) {
    Point point = origin + layout.coordinateOf({run.front()});
    auto [pointer, exists] = window.locate(point);
    e.vendor.store(
        e, pointer, exists & e.isInside(layout, type.getShape(), point) & owner,
        e.toVector(llvm::map_to_vector(run, [&](int64_t reg) { return elements[reg]; })));
  }
}

static void lowerCopy(CopyOp op, Operands<CopyOp> in, Emitter &e) {
  Window window(op, in, e);
  SharedType type = op.getDestination().getType();
  SharedLayout layout = type.getLayout();
  Value tile = in.getDestination()[0];
  if (op.getPath() == CopyPath::Engine)
    return e.vendor.fetchTile(e, op, tile, window.getIndices(Point(2, e.i32(0))),
                              in.getBarriers()[0], in.getIndex()[0]);

  Value zero = e.getZero(type.getElementType());
  Value pad = op.getPad() ? in.getPad()[0] : zero;
  sweepShared(
      e, layout, e.getThread(), e.getRoleThreads(),
      [&](const Point &point, Int exists) {
        Int inTile = e.getTrue();
        for (auto [index, length, extent] : llvm::zip(point, type.getShape(), type.getExtents()))
          if (length < extent)
            inTile = index.below(length) & inTile;
        auto [pointer, inArray] = window.locate(point);
        return e.vendor.load(e, pointer, inArray & inTile & exists,
                             e.toVector(e.createOrFold<arith::SelectOp>(inTile, pad, zero)),
                             !isWritten(op.getArray()));
      },
      [&](const Point &point, Int exists, Value value) {
        e.vendor.store(e, e.getSharedPointer(tile, layout, point), exists, value);
      });
}

static void lowerBufferedStore(BufferedStoreOp op, Operands<BufferedStoreOp> in, Emitter &e) {
  RankedTensorType type = op.getValue().getType();
  const RegisterLayout &layout = getLayout(type);
  SharedLayout box = *getStoreBox(type, getInnerAxis(op));
  Window window(op, in, e);
  Point warp = e.getPoint(layout, Hardware::Warp);
  Int buffer = e.getWarp() * (kStoreBoxesPerWarp * kStoreBoxBytes) + in.getBuffer()[0];

  // The registers of each box, by the box's corner.
  std::map<Coordinate, SmallVector<std::pair<Coordinate, Value>>> boxes;
  for (auto [reg, value] : llvm::enumerate(e.unpack(in.getValue()))) {
    Coordinate corner = layout.coordinateOf({static_cast<int64_t>(reg)}), within(2);
    for (int axis : {0, 1}) {
      within[axis] = corner[axis] % box.extents[axis];
      corner[axis] -= within[axis];
    }
    boxes[corner].emplace_back(within, value);
  }

  int64_t index = 0;
  for (auto &[corner, registers] : boxes) {
    // An earlier store may have left any number of boxes, so the first waits for them all.
    bool byEngine = op.getPath() == CopyPath::Engine;
    if (index == 0 || (byEngine && index >= kStoreBoxesPerWarp))
      e.vendor.awaitBoxes(e, index == 0 ? 0 : kStoreBoxesPerWarp - 1);
    Int place = buffer + index++ % kStoreBoxesPerWarp * kStoreBoxBytes;
    writeShared(e, {layout, box, place, Point(2, e.i32(0)), registers}, box.width);

    Point start = warp + corner;
    if (byEngine) {
      e.vendor.storeBox(e, op, place, window.getIndices(start),
                        e.isInside(layout, type.getShape(), start));
      continue;
    }
    e.vendor.syncWarp(e);
    sweepShared(
        e, box, e.getLane(), e.target.lanes,
        [&](const Point &point, Int exists) {
          return e.vendor.load(e, e.getSharedPointer(place, box, point), exists,
                               e.toVector(e.getZero(type.getElementType())), /*constant=*/false);
        },
        [&](const Point &point, Int exists, Value value) {
          Point inTile = start + point;
          auto [pointer, inArray] = window.locate(inTile);
          e.vendor.store(e, pointer, inArray & exists & e.isInside(layout, type.getShape(), inTile),
                         value);
        });
  }
}

void raddle::addGlobalMemoryLowerings(Lowerings &lowerings) {
  lowerings.add(lowerDim);
  lowerings.add(lowerLoad);
  lowerings.add(lowerStore);
  lowerings.add(lowerCopy);
  lowerings.add(lowerBufferedStore);
}
