// Reading the schedule that is stored in a kernel.

#include "raddle/Dialect/Aref/Transforms/Schedule.h"

#include "raddle/Analysis/ValueFlow.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;

Time aref::getTime(Operation *op) {
  Place place = getPlace(op);
  return {place.stage.value_or(0), place.order.value_or(0)};
}

void aref::setTime(Operation *op, Time time) {
  Place place = getPlace(op);
  place.stage = time.stage;
  place.order = time.order;
  setPlace(op, place);
}

bool aref::isScheduled(Operation *root) {
  WalkResult result = root->walk([](Operation *op) -> WalkResult {
    return failure(isa<ParallelOp>(op) || op->hasAttr(kRolesAttr) || op->hasAttr(kPlaceAttr));
  });
  return result.wasInterrupted();
}

bool aref::needsRole(Operation *op, DenseMap<Value, bool> &generated) {
  if (op->getNumRegions() || op->hasTrait<OpTrait::IsTerminator>())
    return false;
  if (isa<tile::AccessOpInterface, tile::ItemOp>(op))
    return true;
  return llvm::any_of(op->getResults(), [&](Value result) {
    return isa<RankedTensorType, tilegpu::SharedType, tilegpu::FutureType>(result.getType()) &&
           !isGenerated(result, generated);
  });
}

bool aref::isTransit(Operation *op) {
  return isa_and_present<tile::LoadOp>(op) && tilegpu::isStreamed(op);
}

bool aref::endsTransit(Operation *op) {
  if (!isa_and_present<tilegpu::StageOp, arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op))
    return false;
  Operation *source = op->getOperand(0).getDefiningOp();
  return isTransit(source) || (isa<tilegpu::StageOp>(op) && endsTransit(source));
}

int64_t aref::getSlotBytes(tilegpu::SharedType tile) {
  SharedLayout layout = tile.getLayout();
  return llvm::divideCeilSigned(layout.getBytes(), layout.getAlignment()) * layout.getAlignment();
}

int64_t aref::getSlotBytes(RingType ring) {
  int64_t bytes = 0;
  for (Type type : ring.getPayload())
    if (auto tile = dyn_cast<tilegpu::SharedType>(type))
      bytes += getSlotBytes(tile);
  return bytes;
}

llvm::MapVector<unsigned, SmallVector<Section>> aref::getSections(Block &block) {
  SmallVector<Operation *> ops;
  for (Operation &op : block)
    if (getPlace(&op).turn)
      ops.push_back(&op);
  llvm::stable_sort(ops,
                    [](Operation *a, Operation *b) { return getTime(a).order < getTime(b).order; });

  llvm::MapVector<unsigned, SmallVector<Section>> turns;
  for (Operation *op : ops) {
    Place place = getPlace(op);
    SmallVector<Section> &sections = turns[*place.turn];
    auto *section = llvm::find_if(sections, [&](Section s) { return s.role == place.role; });
    if (section == sections.end())
      sections.push_back({*place.role, op, op});
    else
      section->last = op;
  }
  return turns;
}
