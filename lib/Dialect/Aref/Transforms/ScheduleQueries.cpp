// Reading the schedule that is stored in a kernel.

#include "raddle/Dialect/Aref/Transforms/Schedule.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/TileGPU/IR/Geometry.h"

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
    return isa<RankedTensorType, tilegpu::SharedType, tilegpu::TmemType, tilegpu::SumType,
               tilegpu::FutureType>(result.getType()) &&
           !isGenerated(result, generated);
  });
}

bool aref::onlyMultiplies(Region &role) {
  bool multiplies = false, works = false;
  role.walk([&](Operation *op) {
    multiplies |= isa<tilegpu::TensorDotOp>(op);
    // An op without results is there for an effect, which may need all threads.
    bool isLeaders = op->getNumResults() || op->hasTrait<OpTrait::IsTerminator>() ||
                     isa<scf::ForOp, scf::IfOp, ConsumedOp>(op) ||
                     (isa<PutOp>(op) && contains<tilegpu::CloseOp>(op));
    works |= !isLeaders || isa<tile::AccessOpInterface, TakeTurnOp>(op) ||
             llvm::any_of(op->getResultTypes(), tilegpu::hasLayout);
  });
  return multiplies && !works;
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

int64_t aref::getSlotBytes(Type tile) {
  auto shared = dyn_cast<tilegpu::SharedType>(tile);
  if (!shared)
    return 0;
  SharedLayout layout = shared.getLayout();
  return llvm::divideCeilSigned(layout.getBytes(), layout.getAlignment()) * layout.getAlignment();
}

int64_t aref::getSlotBytes(RingType ring) {
  int64_t bytes = 0;
  for (Type tile : ring.getPayload())
    bytes += getSlotBytes(tile);
  return bytes;
}

int64_t aref::getSlotColumns(Type tile, const Target &target) {
  auto stored = dyn_cast<tilegpu::TmemType>(tile);
  if (!stored)
    return 0;
  int64_t lanes = tilegpu::holdsScales(stored) ? target.lanes : target.matrix.m;
  int64_t blocks = tilegpu::getLayout(stored.getValue()).getExtent(0) / lanes;
  int64_t step = target.matrix.nStep;
  return llvm::divideCeilSigned(blocks * tilegpu::getBlockColumns(stored.getValue()), step) * step;
}

int64_t aref::getSlotColumns(RingType ring, const Target &target) {
  int64_t columns = 0;
  for (Type tile : ring.getPayload())
    columns += getSlotColumns(tile, target);
  return columns;
}

tilegpu::OpenOp aref::findOpening(Value sum) {
  while (true) {
    if (auto dot = sum.getDefiningOp<tilegpu::TensorDotOp>())
      sum = dot.getAcc();
    else if (sum.getDefiningOp<scf::ForOp>())
      sum = getMergedValues(sum).back();
    else
      return sum.getDefiningOp<tilegpu::OpenOp>();
  }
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
