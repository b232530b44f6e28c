// Lowers the accesses to arrays that pass through shared memory.

#include "Streams.h"

#include "raddle/Analysis/ValueFlow.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

#include <map>

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// The rows whose indices a thread reads before it starts their copies.
static constexpr size_t kRowBatch = 8;

static bool hasChunks(SharedType type) {
  SharedLayout layout = type.getLayout();
  return layout.getRank() > 0 && layout.width % (kChunkBytes / layout.elementBytes) == 0 &&
         layout.getWholeBytes() >= kChunkBytes && !type.getElementType().isInteger(1);
}

/// What the op's `rows` hold for one line of its tile.
static Results readRow(CopyOp op, Operands<CopyOp> in, Int line, Int exists, Emitter &e) {
  Results row;
  for (auto [rows, place] : llvm::zip(op.getRows(), in.getRows()))
    row.push_back(readElement(e, cast<SharedType>(rows.getType()), place[0], {line}, exists));
  return row;
}

/// Serves any array and any tile. Chunks may be in flight afterwards.
static void copyByThreads(CopyOp op, Operands<CopyOp> in, Emitter &e) {
  Window window(op, in, e);
  SharedType type = op.getDestination().getType();
  SharedLayout layout = type.getLayout();
  Value tile = in.getDestination()[0];
  Value zero = e.getZero(type.getElementType());
  Value pad = op.getPad() ? in.getPad()[0] : zero;
  bool constant = !isWritten(op.getArray());
  auto isInTile = [&](const Point &point) {
    Int inside = e.getTrue();
    for (auto [index, length, extent] : llvm::zip(point, type.getShape(), type.getExtents()))
      if (length < extent)
        inside = index.below(length) & inside;
    return inside;
  };
  auto selectRow = [&](const Point &point, Int exists) {
    if (!op.getRows().empty())
      window.setRow(readRow(op, in, point[0], exists, e));
  };
  auto loadElement = [&](const Point &point, Located located, Int exists) {
    Int inTile = isInTile(point);
    auto [pointer, inArray] = located;
    return e.vendor.load(e, pointer, inArray & inTile & exists,
                         e.toVector(e.createOrFold<arith::SelectOp>(inTile, pad, zero)), constant);
  };
  int64_t run = kChunkBytes / layout.elementBytes;
  if (!hasChunks(type))
    return sweepShared(
        e, layout, /*run=*/1, e.getThread(), e.getRoleThreads(),
        [&](const Point &point, Int exists) {
          selectRow(point, exists);
          return loadElement(point, window.locate(point), exists);
        },
        [&](const Point &point, Int exists, Value value) {
          e.vendor.store(e, e.getSharedPointer(tile, layout, point), exists, value);
        });

  // Each thread fills a chunk at a time: in one piece where the array happens to allow that, and
  // else from loads that are all in flight together.
  auto along = [&](int64_t distance) {
    Coordinate shift(layout.getRank(), 0);
    shift[layout.innerAxis] = distance;
    return shift;
  };
  auto fillChunk = [&](const Point &point, Int exists, Value) {
    Value place = e.getSharedPointer(tile, layout, point);
    selectRow(point, exists);
    Point end = point + along(run - 1);
    Int hasEnd = window.locate(end).second;
    auto [first, hasFirst] = window.locate(point);
    Int aligned = (e(LLVM::PtrToIntOp::create(e, e.getI32Type(), first)) % kChunkBytes).equals(0);
    Int whole =
        hasFirst & hasEnd & isInTile(end) & aligned & window.getStride(layout.innerAxis).equals(1);
    auto branch = scf::IfOp::create(e, whole & exists, /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPoint(branch.thenYield());
    e.vendor.copyChunk(e, first, place);
    e.setInsertionPoint(branch.elseYield());
    SmallVector<Value> elements;
    for (int64_t next : llvm::seq(run))
      elements.append(e.fromVector(
          loadElement(point + along(next), window.step(along(next)), exists), zero.getType()));
    e.vendor.store(e, place, exists, e.toVector(elements));
  };
  sweepShared(e, layout, run, e.getThread(), e.getRoleThreads(), /*read=*/nullptr, fillChunk);
}

/// How the role's threads share a tile of gathered rows, if each can take whole chunks of it.
static std::optional<RegisterLayout> shareRows(CopyOp op, Emitter &e) {
  SharedType type = op.getDestination().getType();
  MemRefType array = op.getArray().getType();
  Value pad = op.getPad();
  if (!e.target.hasRoles() ||
      (pad && !matchPattern(pad, m_PosZeroFloat()) && !matchPattern(pad, m_Zero())))
    return std::nullopt;
  if (op.getRows().empty() || !hasChunks(type) || type.isPadded() || type.getInner() != 1 ||
      !tile::isAligned(array) ||
      tile::getUnitAxis(array) != tile::BoxOpInterface(op).getArrayAxes()[1])
    return std::nullopt;
  int64_t run = kChunkBytes / type.getLayout().elementBytes;
  auto shares = RegisterLayout::blocked(type.getShape(), /*innerAxis=*/1, run, e.target.lanes,
                                        e.getRoleThreads() / e.target.lanes);
  if (shares.getThreadRun(1) % run ||
      shares.count(Hardware::Register) * e.getRoleThreads() != type.getNumElements())
    return std::nullopt;
  return shares;
}

/// Whether each chunk of the tile is aligned, and wholly inside the array or outside, in any row.
static Int hasWholeChunks(CopyOp op, Operands<CopyOp> in, Emitter &e) {
  Array array(op.getArray().getType(), in.getArray(), e);
  int64_t bytes = op.getDestination().getType().getLayout().elementBytes;
  int64_t unit = tile::BoxOpInterface(op).getArrayAxes()[1];
  Value elements = e(in.getOffsets()[unit][0]);
  for (int64_t axis : llvm::seq(op.getArray().getType().getRank()))
    elements = arith::OrIOp::create(e, elements,
                                    axis == unit ? array.getExtent(axis) : array.getStride(axis));
  Value address = LLVM::PtrToIntOp::create(e, e.getI32Type(), array.getAddress());
  Value all = arith::OrIOp::create(e, address, e(elements).to(e.getI32Type()) * bytes);
  return (e(all) % kChunkBytes).equals(0);
}

/// Straight code, in which a chunk costs little more than its address and its copy.
static void copyWholeChunks(CopyOp op, Operands<CopyOp> in, const RegisterLayout &shares,
                            Emitter &e) {
  Window window(op, in, e);
  SharedType type = op.getDestination().getType();
  SharedLayout layout = type.getLayout();
  int64_t run = kChunkBytes / layout.elementBytes;
  Point origin = e.getOrigin(shares);
  SharedAddresses places(e, in.getDestination()[0], layout, origin, shares);

  auto toNumber = [&](Value at) { return e(LLVM::PtrToIntOp::create(e, e.getI32Type(), at)); };
  // A stream adds this to the place that it is given.
  Int ownPlace = toNumber(e.getSharedPointer(e.getLane() * kChunkBytes));

  std::map<int64_t, SmallVector<Coordinate>> chunksOfLines;
  for (ArrayRef<int64_t> registers : getRuns(shares, /*axis=*/1, run)) {
    Coordinate shift = shares.coordinateOf({registers.front()});
    chunksOfLines[shift[0]].push_back(shift);
  }
  auto lines = llvm::to_vector(llvm::make_second_range(chunksOfLines));
  for (size_t first = 0; first < lines.size(); first += kRowBatch) {
    auto batch = ArrayRef(lines).drop_front(first).take_front(kRowBatch);
    auto rows = llvm::map_to_vector(batch, [&](ArrayRef<Coordinate> chunks) {
      return readRow(op, in, origin[0] + chunks.front()[0], e.getTrue(), e);
    });
    for (auto [row, chunks] : llvm::zip(rows, batch)) {
      window.setRow(row);
      for (const Coordinate &shift : chunks) {
        auto [from, inArray] = window.locate(origin + shift);
        e.vendor.streamChunk(e, {from, e.i32(kChunkBytes), e.i32(0), 0, inArray, e.getTrue()},
                             toNumber(places.get(shift)) - ownPlace);
      }
    }
  }
}

static void lowerCopy(CopyOp op, Operands<CopyOp> in, Emitter &e) {
  SharedType type = op.getDestination().getType();
  Value tile = in.getDestination()[0];
  if (op.getPath() == CopyPath::Engine)
    return e.vendor.getRoles()->fetchTile(
        e, op, tile, Window(op, in, e).getMapIndices(Point(type.getRank(), e.i32(0))),
        in.getBarriers()[0], in.getIndex()[0]);
  if (op.getPath() == CopyPath::Stream)
    return streamTile(Window(op, in, e), type, tile, e);

  if (std::optional<RegisterLayout> shares = shareRows(op, e)) {
    auto branch = scf::IfOp::create(e, hasWholeChunks(op, in, e), /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPoint(branch.thenYield());
    copyWholeChunks(op, in, *shares, e);
    e.setInsertionPoint(branch.elseYield());
    copyByThreads(op, in, e);
  } else {
    copyByThreads(op, in, e);
  }
  if (op.getInFlight())
    e.vendor.endStream(e);
  else if (hasChunks(type))
    e.vendor.awaitChunks(e);
}

static void lowerBufferedStore(BufferedStoreOp op, Operands<BufferedStoreOp> in, Emitter &e) {
  RankedTensorType type = op.getValue().getType();
  const RegisterLayout &layout = getLayout(type);
  SharedLayout box = *getStoreBox(type, getInnerAxis(op));
  Window window(op, in, e);
  Point warp = e.getPoint(layout, Hardware::Warp);
  int64_t room = op.getBufferBytes() / getBytesPerStoreBox(type);
  Int buffer = e.getWarp() * (room * kStoreBoxBytes) + in.getBuffer()[0];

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

  // An earlier store may have left any number of boxes in the buffer.
  if (llvm::any_of(op.getBuffer().getUsers(),
                   [&](Operation *user) { return e.kernel.tensorMaps.contains(user); }))
    e.vendor.getRoles()->awaitBoxes(e, 0);
  else
    e.vendor.syncWarp(e);

  int64_t index = 0;
  SmallVector<StoredBox> batch;
  for (auto &[corner, registers] : boxes) {
    bool byEngine = op.getPath() == CopyPath::Engine;
    if (byEngine && index >= room)
      e.vendor.getRoles()->awaitBoxes(e, room - 1);
    Int place = buffer + index++ % room * kStoreBoxBytes;
    writeShared(e, {layout, box, place, Point(2, e.i32(0)), registers}, box.width);

    Point start = warp + corner;
    if (byEngine) {
      // If the boxes all fit, one fence serves them; if not, each must leave as soon as it can.
      batch.push_back(
          {place, window.getMapIndices(start), e.isInside(layout, type.getShape(), start)});
      if (std::ssize(boxes) > room || index == std::ssize(boxes))
        e.vendor.getRoles()->storeBoxes(e, op, std::exchange(batch, {}));
      continue;
    }
    e.vendor.syncWarp(e);
    sweepShared(
        e, box, /*run=*/1, e.getLane(), e.target.lanes,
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

void raddle::addCopyLowerings(Lowerings &lowerings) {
  lowerings.add(lowerCopy);
  lowerings.add(lowerBufferedStore);
}
