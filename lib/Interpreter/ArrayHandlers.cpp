// The ops that make, cut, read and write arrays, in the tile and tilegpu dialects.

#include "Machine.h"

#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::interpreter;

static Step dim(memref::DimOp op, Role &role) {
  const Memory &array = role.getArray(op.getSource());
  int64_t axis = role.getInteger(op.getIndex());
  if (axis < 0 || std::cmp_greater_equal(axis, array.extents.size()))
    return badInput(op.emitOpError("asks for axis ")
                    << axis << " of an array of rank " << array.extents.size());
  role.setInteger(op, array.extents[axis]);
  return Step::Done;
}

static Step view(tile::ViewOp op, Role &role) {
  ArrayView part = *role.getShared<const ArrayView>(op.getSource());
  part.memory = narrow(part.memory, *getElement(op.getType()), op.getAxis(),
                       role.getInteger(op.getStart()), role.getInteger(op.getStop()));
  role.setArray(op, std::move(part));
  return Step::Done;
}

//===--- On-chip arrays -----------------------------------------------------------------------===//

static int64_t getBytes(MemRefType type) {
  return type.getNumElements() * getElement(type)->getBytes();
}

static ArrayView layOut(MemRefType type, const std::shared_ptr<Storage> &storage) {
  return {{storage->data(), Shape(type.getShape()), getStrides(type.getShape())}, storage};
}

static Step local(tile::LocalOp op, Role &role) {
  role.setArray(op, layOut(op.getType(), std::make_shared<Storage>(getBytes(op.getType()))));
  fill(role.getArray(op), role.getTile(op.getFill()));
  return Step::Done;
}

/// The bytes start with all bits set, which is NaN in most float types.
static Step alloc(tilegpu::AllocOp op, Role &role) {
  if (std::cmp_greater(op.getBytes(), kMaxTileElements * sizeof(Bits)))
    return badInput(op.emitOpError("reserves more memory than the interpreter takes"));
  role.set(op, Datum{std::make_shared<Storage>(op.getBytes(), '\xff')});
  return Step::Done;
}

static Step asArray(tilegpu::ArrayOp op, Role &role) {
  std::shared_ptr<Storage> storage = role.getShared<Storage>(op.getMemory());
  if (std::ssize(*storage) < getBytes(op.getType()))
    return fault(op.emitOpError("needs ")
                 << getBytes(op.getType()) << " bytes, but the memory has " << storage->size());
  role.setArray(op, layOut(op.getType(), storage));
  return Step::Done;
}

static Step fillArray(tilegpu::FillOp op, Role &role) {
  fill(role.getArray(op.getArray()), role.getTile(op.getValue()));
  return Step::Done;
}

//===--- Accesses -----------------------------------------------------------------------------===//

static Bits getPad(Value pad, Role &role) { return pad ? role.getTile(pad).bits[0] : 0; }

static void accessBox(Transfer kind, tile::BoxOpInterface op, Role &role, Tile &tile) {
  Window window{{}, Shape(op.getArrayAxes()), {}};
  for (Value offset : op.getOffsets())
    window.offsets.push_back(role.getInteger(offset));
  for (auto [index, rows] : llvm::enumerate(op.getRows()))
    window.rows.emplace_back(op.getRowAxesAttr()[index], &role.getTile(rows));
  transferBox(kind, role.getArray(op.getArray()), window, tile);
}

template <typename Op>
static Step load(Op op, Role &role) {
  Tile tile = getFilled(op.getType(), getPad(op.getPad(), role));
  accessBox(Transfer::Read, op, role, tile);
  role.setTile(op, std::move(tile));
  return Step::Done;
}

static Step store(tile::StoreOp op, Role &role) {
  Tile tile = role.getTile(op.getValue());
  accessBox(op.getAdd() ? Transfer::Add : Transfer::Write, op, role, tile);
  return Step::Done;
}

static Step bufferedStore(tilegpu::BufferedStoreOp op, Role &role) {
  Tile tile = role.getTile(op.getValue());
  accessBox(tilegpu::isAddingStore(op) ? Transfer::Add : Transfer::Write, op, role, tile);
  return Step::Done;
}

template <typename Op>
static Step readEach(Op op, ValueRange indices, Role &role) {
  Tile tile = getFilled(op.getType(), 0);
  transferEach(Transfer::Read, role.getArray(op.getArray()), role.getTiles(indices), tile,
               getPad(op.getPad(), role));
  role.setTile(op, std::move(tile));
  return Step::Done;
}

static Step gather(tile::GatherOp op, Role &role) { return readEach(op, op.getIndices(), role); }

static Step peek(tilegpu::PeekOp op, Role &role) { return readEach(op, op.getOffsets(), role); }

template <typename Op>
static Tile writeEach(Transfer kind, Op op, Role &role) {
  Tile tile = role.getTile(op.getValue());
  transferEach(kind, role.getArray(op.getArray()), role.getTiles(op.getIndices()), tile, 0);
  return tile;
}

static Step scatter(tile::ScatterOp op, Role &role) {
  writeEach(Transfer::Write, op, role);
  return Step::Done;
}

static Step atomicAdd(tile::AtomicAddOp op, Role &role) {
  role.setTile(op, writeEach(Transfer::Add, op, role));
  return Step::Done;
}

void interpreter::addArrayHandlers(Handlers &handlers) {
  handlers.add(dim);
  handlers.add(view);
  handlers.add(local);
  handlers.add(alloc);
  handlers.add(asArray);
  handlers.add(fillArray);
  handlers.add(load<tile::LoadOp>);
  handlers.add(load<tilegpu::FetchOp>);
  handlers.add(store);
  handlers.add(bufferedStore);
  handlers.add(gather);
  handlers.add(peek);
  handlers.add(scatter);
  handlers.add(atomicAdd);
}
