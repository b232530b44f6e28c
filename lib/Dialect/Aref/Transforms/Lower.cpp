// -aref-lower

#include "Arena.h"
#include "Cursor.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/Transforms/Passes.h"
#include "raddle/Dialect/Aref/Transforms/Schedule.h"
#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"
#include "raddle/Support/Int.h"

#include "mlir/IR/PatternMatch.h"

namespace raddle::aref {
#define GEN_PASS_DEF_AREFLOWERPASS
#include "raddle/Dialect/Aref/Transforms/ArefPasses.h.inc"
} // namespace raddle::aref

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

namespace {
class Lowering {
public:
  Lowering(ParallelOp parallel, const Target &target)
      : parallel(parallel), target(target), top(parallel.getLoc(), parallel) {}

  LogicalResult run();

private:
  struct Ring {
    CreateOp create;
    Value full, empty;
    /// For each tile of a slot, the memory that has it for all slots; none with one role.
    SmallVector<Value> buffers;
    /// Whether the copy engine or the matrix unit touches the slots.
    bool asynchronous;
    /// Whether slots are handed over with the threads' copies in flight.
    bool inFlight = false;
    /// In tensor memory, where its first slot is.
    int64_t column = 0;
    /// Whether a pair's multiplier gets its slots, and whether it puts them. The barrier that it
    /// waits at is the first block's, where both blocks arrive.
    bool toPair = false, fromPair = false;
  };

  int64_t countWarps(ArrayRef<int64_t> roles);
  Value createBarriers(int64_t count, int64_t arrivals);
  Value view(ImplicitLocOpBuilder &builder, const Ring &ring, size_t index, Value slot);
  LogicalResult lowerRing(CreateOp create);
  void lowerPut(PutOp put, const Ring &ring, Value slot, Value phase);
  void lowerReserve(ReserveOp reserve, const Ring &ring, Value slot, Value phase);
  /// Whether the warps of `role` give back the slots of `ring`, and whether its dots do.
  std::pair<bool, bool> getReleasers(CreateOp ring, unsigned role);
  void finishDots(bool multicast);
  void lowerGet(GetOp get, const Ring &ring, Value slot, Value phase);
  void lowerConsumed(ConsumedOp consumed, const Ring &ring);
  void lowerTurns(TurnsOp turns);

  ParallelOp parallel;
  const Target &target;
  ImplicitLocOpBuilder top;
  /// With one role, the memory of all rings.
  Value arena;
  /// The block's tensor memory, and how many columns of it rings have taken.
  Value tensorMemory;
  int64_t columns = 0;
  /// For each role, whether it only starts dots, which one thread does.
  SmallVector<bool> multipliers;
};
} // namespace

static bool isEngineFetch(Operation &op) {
  auto fetch = dyn_cast<FetchOp>(op);
  return fetch && fetch.getPath() == CopyPath::Engine;
}

/// Whether the put has work for the engine, and whether it has any for the role's threads.
static std::pair<bool, bool> getWorkers(PutOp put) {
  auto fills = put.getBody()->without_terminator();
  return {llvm::any_of(fills, isEngineFetch), fills.empty() || !llvm::all_of(fills, isEngineFetch)};
}

/// Whether the put gathers rows, from arrays that nothing overwrites meanwhile.
static bool gathersAhead(PutOp put) {
  auto fetches = put.getOps<FetchOp>();
  return llvm::any_of(fetches, [](FetchOp fetch) { return !fetch.getRows().empty(); }) &&
         llvm::none_of(fetches, [](FetchOp fetch) { return isWritten(fetch.getArray()); });
}

int64_t Lowering::countWarps(ArrayRef<int64_t> roles) {
  int64_t groups = 0;
  for (int64_t role : roles)
    groups += parallel.getRole(role).getGroups();
  return groups * target.warpsPerGroup;
}

Value Lowering::createBarriers(int64_t count, int64_t arrivals) {
  Value barriers =
      AllocOp::create(top, count * target.barrierBytes, target.barrierBytes, IntegerAttr());
  InitBarriersOp::create(top, barriers, count, arrivals);
  return barriers;
}

/// With one role, a slot's number is its offset in the arena, and its tiles lie side by side.
Value Lowering::view(ImplicitLocOpBuilder &builder, const Ring &ring, size_t index, Value slot) {
  ArrayRef<Type> tiles = CreateOp(ring.create).getType().getPayload();
  auto getBytes = [](Type tile) { return getSlotBytes(tile); };
  if (int64_t width = getSlotColumns(tiles[index], target))
    return ViewOp::create(builder, tiles[index], tensorMemory,
                          Int(builder, slot) * width + ring.column);
  if (arena)
    return ViewOp::create(
        builder, tiles[index], arena,
        Int(builder, slot) +
            llvm::sum_of(llvm::map_range(tiles.take_front(index), getBytes), int64_t{0}));
  return ViewOp::create(builder, tiles[index], ring.buffers[index],
                        arith::MulIOp::create(builder, slot,
                                              Int::i32(builder, getBytes(tiles[index])),
                                              arith::IntegerOverflowFlags::nuw));
}

/// A builder for what one thread does at the position of `builder`.
static ImplicitLocOpBuilder lead(ImplicitLocOpBuilder &builder) {
  return ImplicitLocOpBuilder::atBlockEnd(builder.getLoc(),
                                          &LeaderOp::create(builder).getRegion().emplaceBlock());
}

/// Only the thread that starts the dots needs the slot, and the others could fall a lap behind.
void Lowering::lowerReserve(ReserveOp reserve, const Ring &ring, Value slot, Value phase) {
  ImplicitLocOpBuilder builder(reserve.getLoc(), reserve);
  Value parity = Int(builder, phase) ^ 1;
  ImplicitLocOpBuilder leader = lead(builder);
  AwaitOp::create(leader, ring.empty, slot, parity);
  for (auto [index, place] : llvm::enumerate(reserve.getPlaces()))
    place.replaceAllUsesWith(view(builder, ring, index, slot));
}

void Lowering::lowerPut(PutOp put, const Ring &ring, Value slot, Value phase) {
  ImplicitLocOpBuilder builder(put.getLoc(), put);
  if (contains<CloseOp>(put)) {
    ImplicitLocOpBuilder leader = lead(builder);
    CommitOp::create(leader, ring.full, slot, ring.fromPair);
    return;
  }
  std::pair<bool, bool> workers = getWorkers(put);
  // Waits for the lap before this one, which on the first lap counts as over.
  auto awaitEmpty = [&] { AwaitOp::create(builder, ring.empty, slot, Int(builder, phase) ^ 1); };
  auto fill = [&](bool byEngine) {
    for (auto [index, tile] : llvm::enumerate(put.getBody()->getTerminator()->getOperands())) {
      Operation *op = tile.getDefiningOp();
      if (isEngineFetch(*op) != byEngine)
        continue;
      builder.setLoc(op->getLoc());
      Value place = view(builder, ring, index, slot);
      if (auto fetch = dyn_cast<FetchOp>(op))
        CopyOp::create(builder, fetch.getArray(), fetch.getOffsets(), fetch.getPad(), place,
                       byEngine ? ring.full : Value(), byEngine ? slot : Value(),
                       fetch.getAxesAttr(), fetch.getMulticast(), fetch.getRows(),
                       fetch.getRowAxesAttr(), isStreamed(fetch), ring.inFlight && !byEngine,
                       ring.toPair && byEngine)
            ->setDiscardableAttrs(
                llvm::filter_to_vector(fetch->getDiscardableAttrs(), [](NamedAttribute attribute) {
                  return attribute.getName() == kSignedAxesAttr;
                }));
      else
        WriteOp::create(builder, op->getOperand(0), place);
    }
  };

  if (!target.hasRoles())
    return fill(/*byEngine=*/false);
  // A thread that waited without arriving could fall a lap behind, so only those that fill wait.
  if (workers.second)
    awaitEmpty();
  if (workers.first) {
    OpBuilder::InsertionGuard guard(builder);
    builder.createBlock(&LeaderOp::create(builder).getRegion());
    if (!workers.second)
      awaitEmpty();
    int64_t bytes = 0;
    for (FetchOp fetch : put.getOps<FetchOp>())
      bytes += isEngineFetch(*fetch) ? fetch.getType().getLayout().getBytes() : 0;
    ExpectOp::create(builder, ring.full, slot, bytes, ring.toPair);
    fill(/*byEngine=*/true);
  }
  if (workers.second) {
    fill(/*byEngine=*/false);
    ArriveOp::create(builder, ring.full, slot, /*converged=*/false,
                     ring.asynchronous && !ring.inFlight, /*cluster=*/false, ring.inFlight,
                     ring.toPair);
  }
}

void Lowering::lowerGet(GetOp get, const Ring &ring, Value slot, Value phase) {
  ImplicitLocOpBuilder builder(get.getLoc(), get);
  if (target.hasRoles())
    AwaitOp::create(builder, ring.full, slot, phase, ring.inFlight && ring.asynchronous);
  get.getBorrow().replaceAllUsesWith(slot);
  for (auto [index, tile] : llvm::enumerate(get.getValues()))
    tile.replaceAllUsesWith(view(builder, ring, index, slot));
}

/// Whether an op of one of the types under `scope` may use a tile of `ring`, going by its type.
template <typename... Ops>
static bool mayUse(Region &scope, CreateOp ring) {
  WalkResult result = scope.walk([&](Operation *op) -> WalkResult {
    return failure(isa<Ops...>(op) && llvm::any_of(op->getOperandTypes(), [&](Type type) {
                     return llvm::is_contained(ring.getType().getPayload(), type);
                   }));
  });
  return result.wasInterrupted();
}

std::pair<bool, bool> Lowering::getReleasers(CreateOp ring, unsigned role) {
  return {!multipliers[role],
          multipliers[role] || mayUse<TensorDotOp>(parallel.getBodies()[role], ring)};
}

void Lowering::lowerConsumed(ConsumedOp consumed, const Ring &ring) {
  if (!target.hasRoles())
    return consumed.erase();
  CreateOp create = ring.create;
  bool threadsRead = mayUse<ReadOp, PickOp, FmaDotOp, FetchOp, CopyOp, BufferedStoreOp>(
      parallel.getBodies()[*getEnclosingRole(consumed)], create);
  // All lanes execute the wait for a dot together.
  Operation *previous = consumed->getPrevNode();
  while (previous && (isa<ConsumedOp, ArriveOp>(previous) || isMemoryEffectFree(previous)))
    previous = previous->getPrevNode();
  bool converged = !threadsRead && isa_and_present<WaitOp>(previous);

  ImplicitLocOpBuilder builder(consumed.getLoc(), consumed);
  Value slot = consumed->getOperand(1);
  auto [byWarps, byDots] = getReleasers(create, *getEnclosingRole(consumed));
  if (byWarps)
    ArriveOp::create(builder, ring.empty, slot, converged, threadsRead && ring.asynchronous,
                     create.getMulticast(), /*inFlight=*/false, ring.fromPair);
  if (byDots) {
    ImplicitLocOpBuilder leader = lead(builder);
    CommitOp::create(leader, ring.empty, slot, create.getMulticast() || ring.toPair);
  }
  consumed.erase();
}

LogicalResult Lowering::lowerRing(CreateOp create) {
  std::optional<std::pair<bool, bool>> workers;
  bool closes = false;
  for (Operation *user : create->getUsers()) {
    if (!isa<PutOp, ReserveOp, GetOp, ConsumedOp>(user))
      return user->emitOpError("cannot take a ring");
    auto put = dyn_cast<PutOp>(user);
    if (!put)
      continue;
    auto made = llvm::map_to_vector(put.getBody()->without_terminator(), [](Operation &op) {
      return fillsShared(&op) ? op.getResult(0) : Value();
    });
    if (!std::ranges::is_permutation(
            made, llvm::to_vector_of<Value>(put.getBody()->getTerminator()->getOperands())))
      return put.emitOpError("must hold one tilegpu.fetch or tilegpu.stage for each tile that it "
                             "yields, and nothing else");
    if (workers && (workers != getWorkers(put) || closes != contains<CloseOp>(put)))
      return put.emitOpError("must use the same copy paths as the ring's other puts");
    for (FetchOp fetch : put.getOps<FetchOp>())
      if (fetch.getMulticast() && !create.getMulticast())
        return fetch.emitOpError("can multicast only into a multicast ring");
    workers = getWorkers(put);
    closes = contains<CloseOp>(put);
  }
  ArrayRef<Type> payload = create.getType().getPayload();
  bool inTensorMemory = tensorMemory && payload.size() == 1 && isa<TmemType>(payload.front());
  if (!inTensorMemory && !llvm::all_of(payload, llvm::IsaPred<SharedType>))
    return create.emitOpError("can be lowered only if it holds tiles in shared memory, or one in "
                              "tensor memory for dots");

  if (!target.hasRoles() && (!create.getOffset() || (workers && workers->first)))
    return create.emitOpError("needs, on ")
           << target.name << ", an offset from -aref-synchronize, and no copy by an engine";

  auto [byEngine, byThreads] = workers.value_or(std::pair(false, true));
  int64_t depth = create.getDepthAttr().getInt();
  top.setLoc(create.getLoc());
  Ring ring{create,
            {},
            {},
            {},
            byEngine || (!inTensorMemory &&
                         mayUse<MmaOp, TensorDotOp>(*parallel->getParentRegion(), create))};
  ring.inFlight = target.hasRoles() && llvm::all_of(create->getUsers(), [](Operation *user) {
                    return !isa<PutOp>(user) || gathersAhead(cast<PutOp>(user));
                  });
  if (isPaired(create)) {
    ring.fromPair = closes;
    ring.toPair =
        llvm::any_of(create.getConsumers(), [&](int64_t role) { return multipliers[role]; });
    if (ring.toPair && (create.getConsumers().size() > 1 || ring.inFlight))
      return create.emitOpError("can serve the dots of a pair only if it serves no other role, and "
                                "gathers no rows");
  }
  int64_t blocks =
      ring.fromPair || (create.getMulticast() && !ring.toPair) ? getClusterSize(create) : 1;
  if (ring.inFlight) {
    // A thread's copies must not outlive it.
    auto end = OpBuilder::atBlockEnd(&parallel.getBodies()[create.getProducer()].front());
    LandOp::create(end, create.getLoc(), /*pending=*/0);
  }
  Slots slots{depth};
  if (arena) {
    slots = {depth, create.getOffsetAttr().getInt(), getSlotBytes(create.getType())};
  } else {
    int64_t releases = 0;
    for (int64_t role : create.getConsumers()) {
      auto [byWarps, byDots] = getReleasers(create, role);
      releases += byWarps * countWarps(role) + byDots;
    }
    int64_t fills = closes ? 1 : byEngine + (byThreads ? countWarps(create.getProducer()) : 0);
    ring.full = createBarriers(depth, ring.toPair ? 2 * fills : fills);
    ring.empty = createBarriers(depth, blocks * releases);
    ring.column =
        std::exchange(columns, columns + depth * getSlotColumns(create.getType(), target));
    if (columns > target.matrix.columns)
      return create.emitOpError("does not fit in tensor memory");
    for (Type type : payload)
      if (auto tile = dyn_cast<SharedType>(type))
        ring.buffers.push_back(AllocOp::create(top, depth * getSlotBytes(tile),
                                               tile.getLayout().getAlignment(), IntegerAttr()));
  }

  for (Operation *user : llvm::make_early_inc_range(create->getUsers()))
    if (auto consumed = dyn_cast<ConsumedOp>(user))
      lowerConsumed(consumed, ring);
  threadCursor(parallel, create, PutOp::getOperationName(), slots,
               [&](Operation *op, Value slot, Value phase) {
                 if (auto reserve = dyn_cast<ReserveOp>(op))
                   return lowerReserve(reserve, ring, slot, phase);
                 lowerPut(cast<PutOp>(op), ring, slot, phase);
               });
  threadCursor<GetOp>(parallel, create, slots, [&](GetOp get, Value slot, Value phase) {
    lowerGet(get, ring, slot, phase);
  });
  create.erase();
  return success();
}

/// Each group in the rotation waits at a barrier of its own, where the group before it arrives.
void Lowering::lowerTurns(TurnsOp turns) {
  ArrayRef<int64_t> roles = turns.getRoles();
  int64_t groups = countWarps(roles) / target.warpsPerGroup;
  top.setLoc(turns.getLoc());
  Value barriers = createBarriers(groups, target.warpsPerGroup);
  auto getPosition = [&](ImplicitLocOpBuilder &builder, Operation *op) {
    unsigned role = *getEnclosingRole(op);
    ArrayRef<int64_t> before = roles.take_until([&](int64_t other) { return other == role; });
    return Int(builder, GroupIndexOp::create(builder)) +
           (countWarps(before) / target.warpsPerGroup - parallel.getGroupsBefore(role));
  };

  threadCursor<TakeTurnOp>(parallel, turns, {1}, [&](TakeTurnOp take, Value, Value phase) {
    ImplicitLocOpBuilder builder(take.getLoc(), take);
    Int position = getPosition(builder, take);
    Int starts = position.equals(0).to(builder.getI32Type());
    AwaitOp::create(builder, barriers, position, starts ^ phase);
  });
  for (Operation *pass : llvm::make_early_inc_range(turns->getUsers())) {
    ImplicitLocOpBuilder builder(pass->getLoc(), pass);
    ArriveOp::create(builder, barriers, (getPosition(builder, pass) + 1) % groups,
                     /*converged=*/false, /*fenced=*/false, /*cluster=*/false);
    pass->erase();
  }
  turns.erase();
}

static void keepToFirstBlock(Block &role, Location loc) {
  auto start = ImplicitLocOpBuilder::atBlockBegin(loc, &role);
  auto first = scf::IfOp::create(start, Int(start, ClusterRankOp::create(start)).equals(0),
                                 /*withElseRegion=*/false);
  first.thenBlock()->getOperations().splice(first.thenBlock()->begin(), role.getOperations(),
                                            std::next(first->getIterator()), role.end());
}

/// A commit must not arrive in a block that has exited, so each role that has made any ends with
/// one more, which all blocks that it reaches wait for.
void Lowering::finishDots(bool multicast) {
  auto roles =
      llvm::filter_to_vector(llvm::make_pointer_range(parallel.getBodies()), [](Region *role) {
        return role->walk([](CommitOp) { return WalkResult::interrupt(); }).wasInterrupted();
      });
  if (roles.empty())
    return;
  bool paired = isPaired(parallel);
  int64_t blocks = multicast && !paired ? getClusterSize(parallel) : 1;
  Value barrier = createBarriers(1, std::ssize(roles) * blocks), zero = Int::i32(top, 0);
  for (Region *role : roles) {
    auto end = ImplicitLocOpBuilder::atBlockEnd(parallel.getLoc(), &role->front());
    ImplicitLocOpBuilder committer = lead(end);
    CommitOp::create(committer, barrier, zero, multicast);
    if (paired)
      keepToFirstBlock(role->front(), parallel.getLoc());
    ImplicitLocOpBuilder waiter = lead(end);
    AwaitOp::create(waiter, barrier, zero, zero);
  }
}

/// Gives the whole role to its leader. Threads that waited and never arrived could fall a lap
/// behind.
static void leadAll(Block &role, Location loc) {
  role.walk([](LeaderOp leader) {
    leader->getBlock()->getOperations().splice(leader->getIterator(),
                                               leader.getBody()->getOperations());
    leader.erase();
  });
  auto end = ImplicitLocOpBuilder::atBlockEnd(loc, &role);
  Block::OpListType &ops = role.getOperations(), &own = lead(end).getBlock()->getOperations();
  own.splice(own.end(), ops, ops.begin(), std::prev(ops.end()));
}

LogicalResult Lowering::run() {
  Block *kernel = parallel->getBlock();
  auto rings = llvm::to_vector(kernel->getOps<CreateOp>());
  auto rotations = llvm::to_vector(kernel->getOps<TurnsOp>());
  bool multicast = llvm::any_of(rings, [](CreateOp ring) { return ring.getMulticast(); });
  for (TurnsOp turns : rotations)
    for (Operation *user : turns->getUsers())
      if (!isa<TakeTurnOp, PassTurnOp>(user))
        return user->emitOpError("cannot take a rotation of turns");

  if (!target.hasRoles()) {
    if (!rotations.empty())
      return rotations.front().emitOpError("must be lowered by -aref-synchronize on ")
             << target.name;
    uint64_t end = 0;
    for (CreateOp ring : rings)
      end = std::max(end, ring.getOffset().value_or(0) + getBytes(ring));
    arena = AllocOp::create(top, end, kBankLineBytes * kSwizzleLines, IntegerAttr());
  }
  for (Region &role : parallel.getBodies())
    multipliers.push_back(onlyMultiplies(role));
  if (isPaired(parallel)) {
    if (!multicast || llvm::any_of(parallel.getBodies(), [&](Region &role) {
          return !multipliers[role.getRegionNumber()] &&
                 role.walk([](TensorDotOp) { return WalkResult::interrupt(); }).wasInterrupted();
        }))
      return parallel.emitOpError("needs, in a pair, a multicast ring and a role that only starts "
                                  "the dots");
    // The blocks take their tensor memory together, so both must have started.
    SyncOp::create(top, Scope::Cluster, /*relaxed=*/true);
  }
  if (target.hasTensorMemory() && contains<TensorDotOp>(parallel))
    tensorMemory = TensorAllocOp::create(
        top, AllocOp::create(top, target.barrierBytes, target.barrierBytes, IntegerAttr()));
  for (CreateOp ring : rings)
    if (failed(lowerRing(ring)))
      return failure();
  finishDots(multicast);
  llvm::for_each(rotations, [&](TurnsOp turns) { lowerTurns(turns); });
  for (auto [role, multiplies] : llvm::zip(parallel.getBodies(), multipliers))
    if (multiplies)
      leadAll(role.front(), parallel.getLoc());
  // A borrow has become the index of its slot.
  forEachValue(parallel, [&](Value value) {
    if (isa<BorrowType>(value.getType()))
      value.setType(top.getI32Type());
  });

  // No block may signal another before that has made its barriers, or after it has exited.
  top.setLoc(parallel.getLoc());
  if (target.hasRoles() && (!rings.empty() || !rotations.empty()))
    SyncOp::create(top, multicast ? Scope::Cluster : Scope::Block, /*relaxed=*/multicast);
  if (multicast && tensorMemory)
    SyncOp::create(top, Scope::Block);
  top.setInsertionPointAfter(parallel);
  if (multicast || tensorMemory)
    SyncOp::create(top, multicast ? Scope::Cluster : Scope::Block);
  if (tensorMemory)
    TensorFreeOp::create(top, tensorMemory);
  return success();
}

namespace {
struct Lower : aref::impl::ArefLowerPassBase<Lower> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = requireTarget(kernel);
    if (!target)
      return signalPassFailure();
    auto parallels = kernel.getOps<ParallelOp>();
    if (!llvm::hasSingleElement(parallels)) {
      kernel.emitError(
          "lowering needs one aref.parallel in the kernel; run -aref-specialize first");
      return signalPassFailure();
    }
    if (failed(Lowering(*parallels.begin(), *target).run()))
      signalPassFailure();
  }
};
} // namespace
