// The order of the protocol verifier's checks, and how it reads a role.

#include "ProtocolParts.h"

#include "raddle/Dialect/TileGPU/IR/TensorDots.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::protocol;

Timeline::Timeline(Block &block, function_ref<bool(Operation *)> keep) {
  bool isLoop = isa<scf::ForOp>(block.getParentOp());
  std::multimap<unsigned, TimedOp> byOrder;
  unsigned stage = 0, order = 0, firstStage = kMaxStage;
  for (Operation &op : block.without_terminator()) {
    // An op without a time follows the op before it.
    Place place = getPlace(&op);
    stage = isLoop ? place.stage.value_or(stage) : 0;
    order = place.order.value_or(order);
    if (keep(&op)) {
      byOrder.insert({order, {&op, stage}});
      firstStage = std::min(firstStage, stage);
    }
  }
  for (TimedOp timed : llvm::make_second_range(byOrder)) {
    ops.push_back({timed.op, timed.stage - firstStage});
    lastStage = std::max(lastStage, ops.back().stage);
  }
}

SmallVector<TimedOp> Timeline::getStep(int64_t step, int64_t trips) const {
  return llvm::filter_to_vector(
      ops, [&](TimedOp timed) { return timed.stage <= step && step - timed.stage < trips; });
}

Value protocol::getChannel(Operation *op) {
  return isa<PutOp, ReserveOp, GetOp, ConsumedOp, TakeTurnOp, PassTurnOp>(op) ? op->getOperand(0)
                                                                              : Value();
}

SetVector<Value> protocol::getChannelsUnder(Operation *root) {
  SetVector<Value> channels;
  root->walk([&](Operation *op) {
    if (Value channel = getChannel(op))
      channels.insert(channel);
  });
  return channels;
}

SetVector<unsigned> protocol::getParties(Value channel) {
  SetVector<unsigned> parties;
  if (auto ring = channel.getDefiningOp<CreateOp>()) {
    parties.insert(ring.getProducer());
    parties.insert_range(ring.getConsumers());
  } else {
    parties.insert_range(channel.getDefiningOp<TurnsOp>().getRoles());
  }
  return parties;
}

ValueRange protocol::getControls(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  return op->getOperands().take_front(loop ? loop.getNumControlOperands() : isa<scf::IfOp>(op));
}

bool protocol::hasSeparateGroups(Operation *op) {
  auto parallel = op->getParentOfType<ParallelOp>();
  unsigned role = *getEnclosingRole(op);
  return parallel.getRole(role).getGroups() > 1 &&
         llvm::any_of(parallel->getBlock()->getOps<TurnsOp>(),
                      [&](TurnsOp turns) { return llvm::is_contained(turns.getRoles(), role); });
}

/// Rejects the ops whose place in time the proof could not tell.
static LogicalResult checkStructure(ParallelOp parallel) {
  WalkResult result = parallel.walk([&](Operation *op) -> WalkResult {
    // These wait outside the protocol, or make the groups of a role differ.
    if (isa<tilegpu::AwaitOp, tilegpu::ArriveOp, tilegpu::CommitOp, tilegpu::ExpectOp,
            tilegpu::GroupIndexOp>(op))
      return op->emitOpError("belongs to the level below rings, of which nothing can be proved");
    auto sync = dyn_cast<tilegpu::SyncOp>(op);
    if (sync && sync.getScope() != tilegpu::Scope::Role)
      return op->emitOpError("waits for other roles, which only rings and turns may do");
    Value channel = getChannel(op);
    if (channel && channel.getParentBlock() != parallel->getBlock())
      return op->emitOpError("needs a ring or rotation that is made beside its aref.parallel");
    if (!channel &&
        !isa<tilegpu::MmaOp, tilegpu::TensorDotOp, tilegpu::WaitOp, tilegpu::SyncOp>(op))
      return success();
    for (Operation *parent = op->getParentOp(); parent != parallel; parent = parent->getParentOp())
      if (!isa<scf::ForOp, scf::IfOp>(parent))
        return op->emitOpError("cannot be inside '")
               << parent->getName() << "'; only scf.for and scf.if may hold it";
    return success();
  });
  return failure(result.wasInterrupted());
}

/// The one op that takes `value`, if it has only one use, and that in the same block.
static OpOperand *getOnlyUse(Value value) {
  if (!value.hasOneUse() || value.user_begin()->getBlock() != value.getParentBlock())
    return nullptr;
  return &*value.use_begin();
}

/// Follows a sum through dots and loops, to the use that does something else with it.
static OpOperand *followSum(Value sum, SmallVectorImpl<tilegpu::TensorDotOp> &dots) {
  if (sum.hasOneUse() && isa<tilegpu::CloseOp>(*sum.user_begin()))
    return &*sum.use_begin();
  OpOperand *use = getOnlyUse(sum);
  if (auto dot = dyn_cast_if_present<tilegpu::TensorDotOp>(use ? use->getOwner() : nullptr)) {
    dots.push_back(dot);
    return followSum(dot, dots);
  }
  auto loop = dyn_cast_if_present<scf::ForOp>(use ? use->getOwner() : nullptr);
  if (!loop)
    return use;
  BlockArgument variable = loop.getTiedLoopRegionIterArg(use);
  if (followSum(variable, dots) != loop.getTiedLoopYieldedValue(variable))
    return nullptr;
  return followSum(loop.getTiedLoopResult(use), dots);
}

/// A sum changes in place. So it must take one way, from a reserved slot to a put of the same ring
/// in the same body. That the two then alternate is part of the game of tokens.
static LogicalResult checkSums(ParallelOp parallel) {
  SmallPtrSet<Operation *, 8> reached;
  WalkResult result = parallel.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    if (isa<tilegpu::TensorDotOp, tilegpu::CloseOp>(op) && !reached.contains(op))
      return op->emitOpError("needs a sum that was opened in a reserved slot");
    auto reserve = dyn_cast<ReserveOp>(op);
    if (!reserve)
      return success();
    OpOperand *use = op->getNumResults() == 1 ? getOnlyUse(op->getResult(0)) : nullptr;
    SmallVector<tilegpu::TensorDotOp> dots;
    use = use && isa<tilegpu::OpenOp>(use->getOwner())
              ? followSum(use->getOwner()->getResult(0), dots)
              : nullptr;
    auto put = use ? dyn_cast<PutOp>(use->getOwner()->getParentOp()) : nullptr;
    if (!put || put.getRing() != reserve.getRing() || put->getBlock() != op->getBlock())
      return op->emitOpError("needs a sum that is opened in its slot, goes only through dots and "
                             "loops, and is closed in a put of the same ring and body");
    for (tilegpu::TensorDotOp dot : dots) {
      if (!tilegpu::canShareSum(dots.front(), dot))
        return dot.emitOpError("cannot add to a sum of dots of another kind, which it could pass");
      reached.insert(dot);
    }
    reached.insert(use->getOwner());
    return success();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult checkEachRole(ParallelOp parallel, EarlyReleases &early) {
  if (failed(checkStructure(parallel)))
    return failure();
  for (Region &role : parallel.getBodies())
    if (failed(checkBorrows(role.front(), early)))
      return failure();
  return checkMulticast(parallel);
}

LogicalResult protocol::verifyEachRole(ParallelOp parallel) {
  EarlyReleases early;
  return checkEachRole(parallel, early);
}

LogicalResult protocol::verify(ParallelOp parallel) {
  EarlyReleases early;
  if (failed(checkEachRole(parallel, early)) || failed(checkSums(parallel)))
    return failure();
  FailureOr<JointBody> root = matchRoles(parallel);
  return failed(root) ? failure() : checkLiveness(parallel, *root, early);
}
