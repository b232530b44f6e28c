// Puts each shared tile in a ring, and each turn between a take and a pass.

#include "Rings.h"

#include "raddle/Analysis/ValueFlow.h"

#include "llvm/ADT/ScopeExit.h"

#include <map>

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

/// Orders are spread by this factor, to make room for the ops added around each.
static constexpr int64_t kSpread = 5;
enum Nudge : int8_t { Get = -2, Reserve = -1, TakeTurn = -1, PassTurn = 1, Consume = 2 };

namespace {
/// The steps of a block at which one role first and last uses a ring's tiles.
struct Span {
  Operation *first, *last;
  /// The last in program order, which need not be the last in time.
  Operation *final;

  void add(const Span &other) {
    auto earlier = [](Operation *a, Operation *b) { return getTime(a) < getTime(b); };
    first = std::min(first, other.first, earlier);
    last = std::max(last, other.last, earlier);
    final = final->isBeforeInBlock(other.final) ? other.final : final;
  }
};

struct Ring {
  SmallVector<Operation *> fills;
  /// By consumer role.
  std::map<unsigned, Span> spans;
};
} // namespace

static void place(Operation *op, unsigned role, Time time, Nudge nudge) {
  setPlace(op, {role, time.stage, time.order + nudge, {}, {}});
}

static Ring getRing(Operation *fill) {
  Ring ring{{fill}, {}};
  for (Operation *user : fill->getUsers()) {
    Operation *step = fill->getBlock()->findAncestorOpInBlock(*user);
    Span span{step, step, step};
    ring.spans.try_emplace(*getPlace(user).role, span).first->second.add(span);
  }
  return ring;
}

static Time getPutTime(const Ring &ring) {
  return *llvm::max_element(llvm::map_to_vector(ring.fills, getTime));
}

/// When the ring must have an empty slot. A sum takes its slot as it opens.
static Time getClaimTime(const Ring &ring) {
  auto close = dyn_cast<CloseOp>(ring.fills.front());
  return close ? getTime(findOpening(close.getSum())) : getPutTime(ring);
}

/// Whether `role` starts only dots, all of one iteration, from step `a` to step `b`.
static bool inOneBatch(unsigned role, Operation *a, Operation *b) {
  auto [from, to] = std::ranges::minmax({getTime(a).order, getTime(b).order});
  return llvm::all_of(*a->getBlock(), [&](Operation &op) {
    Time time = getTime(&op);
    bool between = from <= time.order && time.order <= to &&
                   (getPlace(&op).role == role || op.getNumRegions());
    return !between || (isa<MmaOp, TensorDotOp, OperandOp>(op) && time.stage == getTime(a).stage);
  });
}

/// Whether both are streams, and nothing is computed between their starts.
static bool startTogether(Operation *a, Operation *b) {
  auto [from, to] = std::ranges::minmax({getTime(a).order, getTime(b).order});
  return isStreamed(a) && isStreamed(b) && llvm::none_of(*a->getBlock(), [&](Operation &op) {
           return from < getTime(&op).order && getTime(&op).order < to && !isStreamed(&op) &&
                  (getPlace(&op).role || op.getNumRegions());
         });
}

static bool isUsedOnlyAfter(const Ring &ring, Operation *step) {
  return llvm::all_of(ring.fills, [&](Operation *fill) {
    return llvm::all_of(fill->getUsers(), [&](Operation *user) {
      return step->isBeforeInBlock(step->getBlock()->findAncestorOpInBlock(*user));
    });
  });
}

/// Tiles share a ring, and so a pair of barriers, if they are first needed together. Streams that
/// run ahead together do too, since one wait serves them.
static bool canJoin(const Ring &ring, const Ring &next) {
  Operation *a = ring.fills.front(), *b = next.fills.front();
  auto sameStart = [&](const auto &x, const auto &y) {
    Operation *first = x.second.first, *other = y.second.first;
    bool ahead = getTime(a).stage < getTime(first).stage &&
                 getTime(first).stage == getTime(other).stage && getPlace(a).depth > 1U &&
                 startTogether(a, b);
    return x.first == y.first && (first == other || ahead || inOneBatch(x.first, first, other)) &&
           std::max(getPutTime(ring), getTime(b)) < std::min(getTime(first), getTime(other));
  };
  // A fetch that joins a later one starts with it, when its rows have been given back.
  auto isPlain = [](Operation *op) {
    return isa<FetchOp>(op) && cast<FetchOp>(op).getRows().empty();
  };
  if (!isPlain(b) && getTime(b) < getPutTime(ring))
    return false;
  return llvm::all_of(ring.fills, isPlain) && isa<FetchOp>(b) && (isStreamed(a) == isStreamed(b)) &&
         getPlace(a).role == getPlace(b).role && getTime(a).stage == getTime(b).stage &&
         getPlace(a).depth == getPlace(b).depth &&
         std::ranges::equal(ring.spans, next.spans, sameStart) && isUsedOnlyAfter(ring, b);
}

/// Moves `op`, with the scalars of its block that it needs, up to `time`.
static void advance(Operation *op, Time time) {
  for (Value operand : op->getOperands())
    if (Operation *source = operand.getDefiningOp();
        source && source->getBlock() == op->getBlock() && time < getTime(source))
      advance(source, time);
  setTime(op, time);
}

/// Whether `op` follows from the counters of loops and from what was there before its block.
static bool isPlainArithmetic(Operation *op) {
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    Operation *source = operand.getDefiningOp();
    if (operand.getParentBlock() != op->getBlock())
      return true;
    if (!source)
      return static_cast<bool>(scf::getForInductionVarOwner(operand));
    return isPure(source) && !source->getNumRegions() && !getPlace(source).role &&
           isPlainArithmetic(source);
  });
}

/// A vector rides in the slot of larger tiles that are held all the while that it is used. A ring
/// of its own would cost both roles a wait, a release and two registers.
static bool canRide(const Ring &ring, const Ring &next) {
  auto isByEngine = [](Operation *op) {
    auto fetch = dyn_cast<FetchOp>(op);
    return fetch && fetch.getPath() == CopyPath::Engine;
  };
  Operation *a = ring.fills.front(), *b = next.fills.front();
  auto isWithin = [&](const auto &outer, const auto &inner) {
    return outer.first == inner.first &&
           !(getTime(inner.second.first) < getTime(outer.second.first)) &&
           !(getTime(outer.second.last) < getTime(inner.second.last));
  };
  return isByEngine(b) && cast<FetchOp>(b).getType().getRank() == 1 && isPlainArithmetic(b) &&
         llvm::all_of(ring.fills, isByEngine) && getPlace(a).role == getPlace(b).role &&
         getPlace(a).depth == getPlace(b).depth &&
         std::ranges::equal(ring.spans, next.spans, isWithin) && isUsedOnlyAfter(ring, b);
}

static SmallVector<Ring> findRings(Block &block) {
  SmallVector<Ring> rings;
  for (Operation &op : block) {
    if (!fillsShared(&op) || op.use_empty())
      continue;
    Ring next = getRing(&op);
    auto *ring = llvm::find_if(rings, [&](const Ring &other) { return canJoin(other, next); });
    if (ring == rings.end()) {
      ring = llvm::find_if(rings, [&](const Ring &other) { return canRide(other, next); });
      if (ring != rings.end())
        advance(&op, getPutTime(*ring));
    }
    if (ring == rings.end()) {
      rings.push_back(next);
      continue;
    }
    ring->fills.push_back(&op);
    for (auto &[role, span] : ring->spans)
      span.add(next.spans.at(role));
  }
  return rings;
}

/// The depth at which no put waits for a release that the schedule has later. Running all roles in
/// the schedule's order is then one way to finish, and roles that only wait on queues finish under
/// every interleaving if they do under one.
static int64_t getLeastDepth(const Ring &ring, ArrayRef<Section> sections) {
  Time put = getClaimTime(ring);
  int64_t depth = 1;
  for (const auto &[role, span] : ring.spans) {
    Time release = getTime(span.last);
    // Inside a turn, the last group's release comes only after the first group's whole section.
    for (Section section : sections)
      if (section.contains(span.last))
        release.order = getTime(section.last).order;
    depth = std::max(depth, release.stage - put.stage + (release.order > put.order));
  }
  return depth;
}

std::optional<unsigned> aref::getMappedSlots(Operation *fill) {
  std::optional<unsigned> stages = getMapping(fill).getStages();
  return stages > 1U && endsTransit(fill) ? *stages - 1 : stages;
}

static FailureOr<CreateOp> createRing(const Ring &ring, ArrayRef<Section> sections,
                                      OpBuilder &top) {
  Operation *fill = ring.fills.front();
  unsigned producer = *getPlace(fill).role;
  int64_t least = getLeastDepth(ring, sections);
  std::optional<unsigned> pinned = getPlace(fill).depth;
  // A stream's slots follow from how far ahead it starts.
  bool loads = requireTarget(fill)->hasRoles() ? isa<FetchOp>(fill) : endsTransit(fill);
  if (!pinned && loads && getInnerLoop(fill))
    pinned = getMappedSlots(fill);
  if (pinned && *pinned < least)
    return fill->emitError("the ring of this load has ")
           << *pinned << " slots, but the schedule holds " << least << " at once";

  int64_t wished = 0;
  for (Operation *op : ring.fills)
    if (auto slots = op->removeAttr(kSlotsAttr))
      wished = std::max(wished, cast<IntegerAttr>(slots).getInt());

  // More slots help only where another role can run ahead, to hide the latency of global memory
  // or to go on multiplying.
  bool elastic = !pinned && isa<FetchOp, CloseOp>(fill) && fill->getParentOfType<scf::ForOp>() &&
                 !ring.spans.contains(producer);
  bool multicast = llvm::any_of(ring.fills, [](Operation *op) {
    auto fetch = dyn_cast<FetchOp>(op);
    return fetch && fetch.getMulticast();
  });
  auto payload =
      llvm::map_to_vector(ring.fills, [](Operation *op) { return op->getResultTypes()[0]; });
  auto create =
      CreateOp::create(top, fill->getLoc(), RingType::get(top.getContext(), payload), producer,
                       llvm::to_vector_of<int64_t>(llvm::make_first_range(ring.spans)),
                       pinned.value_or(least), elastic, multicast, /*offset=*/IntegerAttr());
  // Only the least depth is needed to be right. With one role, no other can be used.
  if (!pinned && wished > least && requireTarget(fill)->hasRoles())
    create->setAttr(kSlotsAttr, top.getI64IntegerAttr(wished));
  return create;
}

/// Whether `ring` stays inside one stage, and holds nothing when `step` runs.
static bool isIdleAt(const Ring &ring, Operation *step) {
  Time claim = getClaimTime(ring), time = getTime(step);
  const Span &span = ring.spans.begin()->second;
  return ring.spans.size() == 1 && claim.stage == time.stage &&
         getTime(span.last).stage == time.stage && (time < claim || getTime(span.last) < time);
}

/// Whether two rings can be one. A loop or an arm of an `if` ends with its rings drained, so the
/// slot and phase of one can run on into another that is not inside it. Two of one body can if they
/// are never in use together, but between roles that costs overlap, so it is done only if
/// `crowded`.
static bool canShare(const Ring &a, CreateOp first, const Ring &b, CreateOp second, bool crowded) {
  auto isInside = [&](const Ring &inner, const Ring &outer) {
    Operation *fill = outer.fills.front(), *own = inner.fills.front();
    Operation *step = fill->getBlock()->findAncestorOpInBlock(*own);
    bool mayShare = isa<TmemType>(fill->getResultTypes()[0])
                        ? crowded
                        : isa<StageOp>(fill) && outer.spans.contains(*getPlace(fill).role);
    auto close = dyn_cast<CloseOp>(own);
    return step && !(mayShare && isIdleAt(outer, step) &&
                     (!close || step != own || isIdleAt(outer, findOpening(close.getSum()))));
  };
  auto getPath = [](Operation *fill) {
    auto fetch = dyn_cast<FetchOp>(fill);
    return fetch ? fetch.getPath() : CopyPath::Threads;
  };
  // With one role, any rings that are never in use together share memory.
  return requireTarget(a.fills.front())->hasRoles() && !isInside(a, b) && !isInside(b, a) &&
         first.getType() == second.getType() && first.getProperties() == second.getProperties() &&
         std::ranges::equal(a.fills, b.fills, {}, getPath, getPath);
}

/// Gives the ring its put, still empty, and its gets and releases.
static PutOp connect(const Ring &ring, CreateOp create) {
  OpBuilder builder(ring.fills.back());
  auto put = PutOp::create(builder, create.getLoc(), create);
  setPlace(put, {create.getProducer(), {}, {}, {}, {}});
  setTime(put, getPutTime(ring));
  if (auto close = dyn_cast<CloseOp>(ring.fills.front())) {
    OpenOp open = findOpening(close.getSum());
    builder.setInsertionPoint(open);
    auto reserve = ReserveOp::create(builder, open.getLoc(), create.getType().getPayload(), create);
    place(reserve, create.getProducer(), getTime(open), Reserve);
    open.getPlaceMutable().assign(reserve.getPlaces());
  }

  for (const auto &[role, span] : ring.spans) {
    builder.setInsertionPointAfter(put);
    auto get = GetOp::create(builder, span.first->getLoc(), builder.getType<BorrowType>(),
                             create.getType().getPayload(), create);
    place(get, role, getTime(span.first), Get);
    for (auto [fill, value] : llvm::zip(ring.fills, get.getValues()))
      fill->getResult(0).replaceUsesWithIf(
          value, [&](OpOperand &use) { return getPlace(use.getOwner()).role == role; });
    builder.setInsertionPointAfter(span.final);
    place(ConsumedOp::create(builder, span.last->getLoc(), create, get.getBorrow()), role,
          getTime(span.last), Consume);
  }
  return put;
}

static void moveFills(const Ring &ring, PutOp put) {
  OpBuilder builder(put);
  Block *body = builder.createBlock(&put.getRegion());
  SmallVector<Value> tiles;
  for (Operation *fill : ring.fills) {
    fill->moveBefore(body, body->end());
    setPlace(fill, {});
    tiles.push_back(fill->getResult(0));
  }
  aref::YieldOp::create(builder, put.getLoc(), tiles);
}

/// A take and its pass are in one stage, so that a prologue or a drain has both or neither.
static void insertTurn(Block &block, unsigned turn, ArrayRef<Section> sections, OpBuilder &top) {
  int64_t stage = kMaxStage;
  for (Operation &op : block)
    if (getPlace(&op).turn == turn)
      stage = std::min(stage, getTime(&op).stage);
  auto turns = TurnsOp::create(
      top, sections.front().first->getLoc(), top.getType<TurnsType>(),
      llvm::map_to_vector(sections, [](Section section) -> int64_t { return section.role; }));
  OpBuilder builder(block.getTerminator());
  for (auto [role, first, last] : sections) {
    place(TakeTurnOp::create(builder, first->getLoc(), turns), role, {stage, getTime(first).order},
          TakeTurn);
    place(PassTurnOp::create(builder, last->getLoc(), turns), role, {stage, getTime(last).order},
          PassTurn);
  }
}

LogicalResult aref::insertRings(func::FuncOp kernel) {
  SmallVector<Block *> blocks;
  kernel.walk([&](Block *block) {
    blocks.push_back(block);
    for (Operation &op : block->without_terminator())
      setTime(&op, {getTime(&op).stage, (getTime(&op).order + 1) * kSpread});
  });

  const Target &target = *requireTarget(kernel);
  int64_t columns = 0;
  kernel.walk([&](Operation *op) {
    columns += fillsShared(op) ? getSlotColumns(op->getResultTypes()[0], target) : 0;
  });
  bool crowded = columns > target.matrix.columns;

  // Find all rings first: a fill that has moved into its put is no longer a step of its block.
  SmallVector<std::pair<Ring, CreateOp>> rings;
  Block created;
  auto top = OpBuilder(kernel.getContext());
  top.setInsertionPointToEnd(&created);
  auto moveToKernel = llvm::scope_exit([&] {
    kernel.front().getOperations().splice(kernel.front().begin(), created.getOperations());
  });
  for (Block *block : blocks) {
    auto turns = getSections(*block);
    SmallVector<Section> sections;
    for (auto &[turn, own] : turns)
      llvm::append_range(sections, own);
    for (const Ring &ring : findRings(*block)) {
      FailureOr<CreateOp> create = createRing(ring, sections, top);
      if (failed(create))
        return failure();
      for (CreateOp other : created.getOps<CreateOp>()) {
        if (other != *create && llvm::all_of(rings, [&](auto &used) {
              return used.second != other || canShare(used.first, other, ring, *create, crowded);
            })) {
          std::exchange(*create, other).erase();
          break;
        }
      }
      rings.emplace_back(ring, *create);
    }
    for (auto &[turn, own] : turns)
      insertTurn(*block, turn, own, top);
  }
  auto puts =
      llvm::map_to_vector(rings, [](auto &ring) { return connect(ring.first, ring.second); });
  for (auto [ring, put] : llvm::zip(rings, puts))
    moveFills(ring.first, put);
  return success();
}
