// Moves the computing of row indices into the role that fetches the rows.

#include "Partition.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/TileGPU/IR/Geometry.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

static Value skipConversions(Value tile) {
  while (isa_and_present<ConvertOp, ReadOp, StageOp>(tile.getDefiningOp()))
    tile = tile.getDefiningOp()->getOperand(0);
  return tile;
}

/// Adds the ops that compute `tile`, each after those it needs, if any role can repeat them and all
/// their tiles can have one layout.
static bool collect(Value tile, SetVector<Operation *> &ops) {
  Operation *op = skipConversions(tile).getDefiningOp();
  if (!op || ops.contains(op))
    return op != nullptr;
  if (auto broadcast = dyn_cast<tile::BroadcastOp>(op);
      broadcast && hasLayout(broadcast.getSource().getType()))
    return false;
  bool reads = isa<tile::LoadOp, tile::GatherOp>(op) && !isWritten(op->getOperand(0));
  if (!reads && !op->hasTrait<OpTrait::Elementwise>() &&
      !isa<arith::ConstantOp, tile::IotaOp, tile::BroadcastOp>(op))
    return false;
  return llvm::all_of(
             op->getOperands(),
             [&](Value value) { return !hasLayout(value.getType()) || collect(value, ops); }) &&
         ops.insert(op);
}

/// Erases the ops, from `value`'s back, that nothing uses any more.
static void eraseUnused(Value value) {
  SetVector<Operation *> work;
  work.insert(value.getDefiningOp());
  while (!work.empty()) {
    Operation *op = work.pop_back_val();
    if (!op || !isOpTriviallyDead(op))
      continue;
    for (Value operand : op->getOperands())
      work.insert(operand.getDefiningOp());
    op->erase();
  }
}

/// Moves `op`, which only reads, before the program's loops that do not change its operands.
static void hoist(Operation *op) {
  while (auto loop = dyn_cast<scf::ForOp>(op->getParentOp())) {
    if (isGridLoop(loop) ||
        !llvm::all_of(op->getOperands(), [&](Value v) { return loop.isDefinedOutsideOfLoop(v); }))
      return;
    op->moveBefore(loop);
  }
}

void aref::computeRowsInRole(FetchOp fetch, int64_t groups, const Target &target) {
  Place place = {getPlace(fetch).role, {}, {}, {}, {}};
  for (Value rows : llvm::SetVector<Value>(llvm::from_range, fetch.getRows())) {
    SetVector<Operation *> ops;
    auto stage = rows.getDefiningOp<StageOp>();
    if (!stage || getPlace(stage).role)
      continue;
    if (!collect(rows, ops)) {
      if (getInnerLoop(stage))
        reportFallback(fetch, "this load does not run ahead, because its rows are not an "
                              "elementwise function of arrays that the kernel only reads");
      continue;
    }

    // Spare threads hold padding and not copies, so that each index is read once.
    int64_t warps = groups * target.warpsPerGroup;
    int64_t each = llvm::divideCeilSigned(stage.getType().getDimSize(0), target.lanes * warps);
    RegisterLayout layout(1, {{Hardware::Lane, target.lanes, 0},
                              {Hardware::Warp, warps, 0},
                              {Hardware::Register, each, 0}});
    IRMapping copies;
    for (Operation *op : ops) {
      Operation *copy = cloneWithLayout(
          op, layout, [&](Value tile) { return copies.lookup(skipConversions(tile)); });
      copy->removeAttr(kVectorAttr);
      setPlace(copy, place);
      hoist(copy);
      copies.map(op->getResults(), copy->getResults());
    }
    OpBuilder builder(stage);
    auto own = StageOp::create(builder, stage.getLoc(), stage.getType(),
                               copies.lookup(skipConversions(rows)));
    setPlace(own, place);
    hoist(own);
    // The fetches that have no role yet will follow this one.
    rows.replaceUsesWithIf(own, [](OpOperand &use) { return isa<FetchOp>(use.getOwner()); });
    eraseUnused(rows);
  }
}

bool aref::servesFetch(Operation *op) {
  SetVector<Operation *> work(llvm::from_range, op->getUsers());
  for (size_t next = 0; next < work.size(); ++next) {
    if (isa<FetchOp>(work[next]))
      continue;
    if (work[next]->use_empty() || isMatrixDot(work[next]))
      return false;
    work.insert_range(work[next]->getUsers());
  }
  return !work.empty();
}
