// The tile ops that compute and rearrange, and the tilegpu ops that mean the same.

#include "Machine.h"
#include "Numeric/Compute.h"
#include "Numeric/Elementwise.h"

#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::interpreter;

static Step dotTiles(tile::DotOp op, Role &role) {
  auto scales = [&](size_t i) {
    return op.getScales().empty() ? nullptr : &role.getTile(op.getScales()[i]);
  };
  role.setTile(op, dot(role.getTile(op.getA()), role.getTile(op.getB()), role.getTile(op.getAcc()),
                       {op.getFast(), op.getUnsignedA(), op.getUnsignedB(), scales(0), scales(1)}));
  return Step::Done;
}

static Combiner getCombiner(tile::Reduction kind) {
  switch (kind) {
  case tile::Reduction::Sum:
    return Combiner::Sum;
  case tile::Reduction::Max:
    return Combiner::Max;
  case tile::Reduction::Min:
    return Combiner::Min;
  }
  llvm_unreachable("unknown reduction");
}

/// A partial reduction keeps the axis. One of its parts takes all, so that the whole rounds once.
template <typename Op>
static Step reduceTile(Op op, Role &role) {
  RankedTensorType type = op.getType();
  bool keepsAxis = type.getRank() == op.getSource().getType().getRank();
  Tile result = reduce(role.getTile(op.getSource()), op.getAxis(),
                       keepsAxis ? type.getDimSize(op.getAxis()) : 1, getCombiner(op.getKind()),
                       getBits(tile::getIdentity(op.getKind(), type.getElementType())));
  result.shape = Shape(type.getShape());
  role.setTile(op, std::move(result));
  return Step::Done;
}

static Step scanTile(tile::ScanOp op, Role &role) {
  Bits identity = getBits(tile::getIdentity(op.getKind(), op.getType().getElementType()));
  role.setTile(
      op, scan(role.getTile(op.getSource()), op.getAxis(), getCombiner(op.getKind()), identity));
  return Step::Done;
}

static Step sortTile(tile::SortOp op, Role &role) {
  const Tile &source = role.getTile(op.getSource());
  Tile order = getSortOrder(source, op.getAxis(), op.getValues().getType().getDimSize(op.getAxis()),
                            op.getDescending());
  role.setTile(op.getValues(), take(source, order, op.getAxis()));
  role.setTile(op.getIndices(), std::move(order));
  return Step::Done;
}

static Step broadcastTile(tile::BroadcastOp op, Role &role) {
  role.setTile(op, broadcast(role.getTile(op.getSource()), op.getType().getShape(), op.getAlong()));
  return Step::Done;
}

static Step transposeTile(tile::TransposeOp op, Role &role) {
  role.setTile(op, transpose(role.getTile(op.getSource()), op.getPermutation()));
  return Step::Done;
}

static Step iotaTile(tile::IotaOp op, Role &role) {
  role.setTile(op, iota(*getElement(op.getType()), op.getType().getDimSize(0)));
  return Step::Done;
}

/// A scalar is held as a tile of rank 0, so this is `tile.item` too.
template <typename Op>
static Step reshapeTile(Op op, Role &role) {
  Tile result = getFilled(op.getType(), 0);
  result.bits = role.getTile(op.getSource()).bits;
  role.setTile(op, std::move(result));
  return Step::Done;
}

static Step sliceTile(tile::SliceOp op, Role &role) {
  role.setTile(op, slice(role.getTile(op.getSource()), op.getType().getShape(), op.getStarts(),
                         op.getSteps()));
  return Step::Done;
}

static Step concatTiles(tile::ConcatOp op, Role &role) {
  role.setTile(op, concat(role.getTiles(op.getSources()), op.getType().getShape(), op.getAxis()));
  return Step::Done;
}

static Step takeFromTile(tile::TakeOp op, Role &role) {
  role.setTile(op, take(role.getTile(op.getSource()), role.getTile(op.getIndices()), op.getAxis()));
  return Step::Done;
}

static Step pickFromTile(tilegpu::PickOp op, Role &role) {
  role.setTile(op, pick(role.getTile(op.getSource()), op.getType().getShape(),
                        role.getTiles(op.getIndices())));
  return Step::Done;
}

static Tile applyToIndices(StringRef name, const Tile &left, const Tile &right) {
  return map(findElementwiseOp(name)->first, {&left, &right}, Element());
}

/// The value of `expr` at each position of a tile.
static Tile evaluate(AffineExpr expr, ArrayRef<int64_t> shape) {
  if (auto axis = dyn_cast<AffineDimExpr>(expr))
    return getCoordinates(shape, axis.getPosition());
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return {Element(), shape, static_cast<Bits>(constant.getValue())};
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Tile left = evaluate(binary.getLHS(), shape), right = evaluate(binary.getRHS(), shape);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return applyToIndices("arith.addi", left, right);
  case AffineExprKind::Mul:
    return applyToIndices("arith.muli", left, right);
  case AffineExprKind::FloorDiv:
    return applyToIndices("arith.floordivsi", left, right);
  case AffineExprKind::CeilDiv:
    return applyToIndices("arith.ceildivsi", left, right);
  default: {
    Tile quotient = applyToIndices("arith.floordivsi", left, right);
    return applyToIndices("arith.subi", left, applyToIndices("arith.muli", quotient, right));
  }
  }
}

static Step remapTile(tile::RemapOp op, Role &role) {
  ArrayRef<int64_t> shape = op.getType().getShape();
  std::vector<Tile> indices;
  for (AffineExpr expr : op.getMap().getResults())
    indices.push_back(evaluate(expr, shape));
  role.setTile(op, pick(role.getTile(op.getSource()), shape,
                        llvm::to_vector_of<const Tile *>(llvm::make_pointer_range(indices))));
  return Step::Done;
}

void interpreter::addTileHandlers(Handlers &handlers) {
  handlers.add(dotTiles);
  handlers.add(reduceTile<tile::ReduceOp>);
  handlers.add(reduceTile<tilegpu::PartialReduceOp>);
  handlers.add(scanTile);
  handlers.add(sortTile);
  handlers.add(broadcastTile);
  handlers.add(transposeTile);
  handlers.add(iotaTile);
  handlers.add(reshapeTile<tile::ReshapeOp>);
  handlers.add(reshapeTile<tile::ItemOp>);
  handlers.add(sliceTile);
  handlers.add(concatTiles);
  handlers.add(takeFromTile);
  handlers.add(pickFromTile);
  handlers.add(remapTile);
}
