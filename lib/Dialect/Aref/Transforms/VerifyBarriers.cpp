// -aref-verify-barriers: runs the role on every state that its rings can be in.
//
// A group's epoch is the number of barriers that it has passed. One event is before another in all
// warps if the greatest epoch of the first is below the least of the second. Only that difference
// matters, and only up to 1, so there are few states.

#include "raddle/Dialect/Aref/Transforms/Passes.h"
#include "raddle/Dialect/Aref/Transforms/Schedule.h"
#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"

#include <set>

namespace raddle::aref {
#define GEN_PASS_DEF_AREFVERIFYBARRIERSPASS
#include "raddle/Dialect/Aref/Transforms/ArefPasses.h.inc"
} // namespace raddle::aref

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

/// No schedule keeps groups further apart, and the bound ends a loop that adds to the distance.
static constexpr int64_t kMostSkew = 4;

namespace {
struct Slot {
  enum Kind : uint8_t { Empty, Flying, Full, Borrowed } kind = Empty;
  /// In flight, the copies started since. Empty or full, the epochs since it became so.
  int64_t since = 1;

  auto operator<=>(const Slot &) const = default;
};

struct State {
  /// For each group, less the least.
  std::vector<int64_t> epochs;
  /// For each ring, from the slot that is put next.
  std::vector<std::vector<Slot>> rings;

  auto operator<=>(const State &) const = default;

  Slot becomes(Slot::Kind kind) const { return {kind, -std::ranges::max(epochs)}; }
  void forEachSlot(function_ref<void(Slot &)> visit) {
    for (std::vector<Slot> &ring : rings)
      llvm::for_each(ring, visit);
  }
};

using States = std::set<State>;

class Explorer {
public:
  Explorer(func::FuncOp kernel, ParallelOp role, const Target &target)
      : role(role), rings(kernel.getOps<CreateOp>()), target(target) {
    role.walk([&](LandOp wait) { longest = std::max(longest, wait.getPendingAttr().getInt()); });
  }

  LogicalResult verify();

private:
  LogicalResult run(Block &block, States &states);
  LogicalResult step(Operation *op, State &state);
  LogicalResult put(PutOp op, State &state);
  std::vector<Slot> &getSlots(Operation *op, State &state) const {
    return state
        .rings[llvm::find(rings, op->getOperand(0).getDefiningOp<CreateOp>()) - rings.begin()];
  }

  ParallelOp role;
  SmallVector<CreateOp> rings;
  const Target &target;
  /// The most copies that any wait leaves in flight.
  int64_t longest = 0;
};
} // namespace

/// The group, if `op` is a barrier that only one takes.
static std::optional<int64_t> getLoneGroup(Operation *op) {
  auto branch = dyn_cast<scf::IfOp>(op);
  auto test = branch ? branch.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  if (!test || test.getPredicate() != arith::CmpIPredicate::eq ||
      !test.getLhs().getDefiningOp<GroupIndexOp>() || branch.elseBlock() ||
      !llvm::hasNItems(*branch.thenBlock(), 2) || !isa<SyncOp>(branch.thenBlock()->front()))
    return std::nullopt;
  return getConstantIntValue(test.getRhs());
}

static LogicalResult passBarrier(Operation *op, State &state) {
  std::optional<int64_t> lone = getLoneGroup(op);
  for (auto [group, epoch] : llvm::enumerate(state.epochs))
    epoch += !lone || std::cmp_equal(*lone, group);
  int64_t gained = std::ranges::min(state.epochs);
  for (int64_t &epoch : state.epochs)
    epoch -= gained;
  state.forEachSlot([&](Slot &slot) {
    if (slot.kind == Slot::Empty || slot.kind == Slot::Full)
      slot.since = std::min<int64_t>(slot.since + gained, 1);
  });
  if (std::ranges::max(state.epochs) > kMostSkew)
    return op->emitError("this barrier lets one group fall ever further behind");
  return success();
}

LogicalResult Explorer::put(PutOp op, State &state) {
  auto isFree = [](Slot slot) { return slot.kind == Slot::Empty && slot.since > 0; };
  auto getRange = [](CreateOp ring) {
    int64_t start = ring.getOffsetAttr().getInt();
    return std::pair(start, start + ring.getDepthAttr().getInt() * getSlotBytes(ring.getType()));
  };
  auto own = op.getRing().getDefiningOp<CreateOp>();
  for (auto [ring, slots] : llvm::zip(rings, state.rings)) {
    bool apart = getRange(ring).second <= getRange(own).first ||
                 getRange(own).second <= getRange(ring).first;
    if (ring == own ? isFree(slots.front()) : apart || llvm::all_of(slots, isFree))
      continue;
    InFlightDiagnostic error =
        op.emitError("this fills memory that a warp may still read; a barrier is missing");
    error.attachNote(ring.getLoc()) << "it holds a tile of this ring";
    return error;
  }

  Slot filled = state.becomes(Slot::Full);
  for (FetchOp fetch : llvm::make_filter_range(op.getOps<FetchOp>(), isStreamed)) {
    filled = {Slot::Flying, 0};
    int64_t copies = countStreamCopies(target, fetch.getType(),
                                       role.getTotalGroups() * target.getGroupThreads());
    state.forEachSlot([&](Slot &slot) {
      if (slot.kind == Slot::Flying)
        slot.since = std::min(slot.since + copies, longest);
    });
  }
  std::vector<Slot> &slots = getSlots(op, state);
  slots.erase(slots.begin());
  slots.push_back(filled);
  return success();
}

LogicalResult Explorer::step(Operation *op, State &state) {
  if (auto filling = dyn_cast<PutOp>(op))
    return put(filling, state);
  if (auto wait = dyn_cast<LandOp>(op)) {
    state.forEachSlot([&](Slot &slot) {
      if (slot.kind == Slot::Flying && slot.since >= wait.getPendingAttr().getInt())
        slot = state.becomes(Slot::Full);
    });
    return success();
  }
  if (!isa<GetOp, ConsumedOp>(op))
    return passBarrier(op, state);

  std::vector<Slot> &slots = getSlots(op, state);
  auto slot = llvm::find_if(slots, [&](Slot each) {
    return each.kind != Slot::Empty && (each.kind == Slot::Borrowed) == isa<ConsumedOp>(op);
  });
  if (slot == slots.end())
    return op->emitOpError("would wait for its own role");
  if (slot->kind == Slot::Flying)
    return op->emitError("this tile may not have landed; a wait is missing");
  if (slot->kind == Slot::Full && slot->since < 1)
    return op->emitError(
        "another warp may not have filled its part of this tile; a barrier is missing");
  *slot = isa<GetOp>(op) ? Slot{Slot::Borrowed, 0} : state.becomes(Slot::Empty);
  return success();
}

LogicalResult Explorer::run(Block &block, States &states) {
  for (Operation &op : block) {
    if (isa<PutOp, GetOp, ConsumedOp, SyncOp, LandOp>(op) || getLoneGroup(&op)) {
      for (State state : std::exchange(states, {})) {
        if (failed(step(&op, state)))
          return failure();
        states.insert(std::move(state));
      }
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      for (States fresh = states; !fresh.empty();) {
        if (failed(run(*loop.getBody(), fresh)))
          return failure();
        std::erase_if(fresh, [&](const State &state) { return !states.insert(state).second; });
      }
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      States other = states;
      if (failed(run(*branch.thenBlock(), states)) ||
          (branch.elseBlock() && failed(run(*branch.elseBlock(), other))))
        return failure();
      states.merge(other);
    }
  }
  return success();
}

LogicalResult Explorer::verify() {
  State first{std::vector<int64_t>(role.getTotalGroups()), {}};
  for (CreateOp ring : rings) {
    if (!ring.getOffsetAttr())
      return ring.emitError("this ring has no memory; run -aref-synchronize first");
    first.rings.emplace_back(ring.getDepth());
  }
  WalkResult foreign = role.walk([&](Operation *op) -> WalkResult {
    if (isa<PutOp, GetOp, ConsumedOp>(op) &&
        !llvm::is_contained(rings, op->getOperand(0).getDefiningOp<CreateOp>()))
      return op->emitOpError("needs a ring that is made at the top of the kernel");
    return success();
  });
  States states = {first};
  if (foreign.wasInterrupted() || failed(run(role.getBodies().front().front(), states)))
    return failure();
  if (llvm::any_of(states, [&](const State &state) { return state.epochs != first.epochs; }))
    return role.emitError("the groups do not pass equally many barriers");
  return success();
}

namespace {
struct VerifyBarriers : aref::impl::ArefVerifyBarriersPassBase<VerifyBarriers> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = requireTarget(kernel);
    if (!target)
      return signalPassFailure();
    markAllAnalysesPreserved();
    for (ParallelOp role : kernel.getOps<ParallelOp>())
      if (!target->hasRoles() && failed(Explorer(kernel, role, *target).verify()))
        return signalPassFailure();
  }
};
} // namespace
