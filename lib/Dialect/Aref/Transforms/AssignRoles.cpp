// Completes the roles of a schedule.

#include "Partition.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/Transforms/Costs.h"
#include "raddle/Dialect/TileGPU/IR/Geometry.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

namespace {
/// The role in whose registers each tile lives. An op's role is the home of its results.
class Homes {
public:
  Homes(func::FuncOp kernel, unsigned fallback);

  /// The role that has `value` in registers, unless every role can make it or read it.
  std::optional<unsigned> get(Value value);
  /// The role that needs the value of `use`.
  std::optional<unsigned> getUser(OpOperand &use) {
    Value target = getMergeTarget(use);
    return target ? get(target) : getPlace(use.getOwner()).role;
  }

private:
  bool spread(bool backward);
  std::optional<unsigned> findAmongUsers(ValueRange values);

  SmallVector<Operation *> ops;
  SmallVector<Value> merges;
  DenseMap<Value, unsigned> mergeHomes;
  DenseMap<Value, bool> generated;
};
} // namespace

static void setRole(Operation *op, std::optional<unsigned> role) {
  Place place = getPlace(op);
  place.role = role;
  if (!role)
    place.turn.reset();
  setPlace(op, place);
}

/// A loop's result lives where its variable does.
static Value getVariable(Value value) {
  auto loop = value.getDefiningOp<scf::ForOp>();
  return loop ? loop.getRegionIterArg(cast<OpResult>(value).getResultNumber()) : value;
}

std::optional<unsigned> Homes::get(Value value) {
  if (!isa<RankedTensorType, FutureType, SumType>(value.getType()))
    return std::nullopt;
  if (auto found = mergeHomes.find(getVariable(value)); found != mergeHomes.end())
    return found->second;
  Operation *op = value.getDefiningOp();
  return op ? getPlace(op).role : std::nullopt;
}

/// A role that fetches or starts dots does not make their operands for that reason.
std::optional<unsigned> Homes::findAmongUsers(ValueRange values) {
  for (Value value : values)
    for (OpOperand &use : value.getUses())
      if (std::optional<unsigned> role = getUser(use);
          role && !isa<FetchOp>(use.getOwner()) &&
          (!isa<TensorDotOp>(use.getOwner()) || isa<SumType>(value.getType())))
        return role;
  return std::nullopt;
}

/// One sweep in which ops and variables take the role of an operand or, if `backward`, of a user.
bool Homes::spread(bool backward) {
  auto findAmong = [&](auto &&values) -> std::optional<unsigned> {
    for (Value value : values)
      if (std::optional<unsigned> role = get(value))
        return role;
    return std::nullopt;
  };
  bool changed = false;
  for (Operation *op : ops) {
    if (getPlace(op).role)
      continue;
    // A future cannot change roles, so it decides: it is a wait's first operand and a dot's last.
    std::optional<unsigned> role =
        isa<MmaOp>(op) ? findAmong(llvm::reverse(op->getOperands())) : findAmong(op->getOperands());
    if (isa<WaitOp>(op))
      role = get(op->getOperand(0));
    // It is cheaper to send what a tile is broadcast from than the tile that it meets.
    if (auto whole = llvm::filter_to_vector(op->getOperands(),
                                            [&](Value operand) {
                                              return hasLayout(operand.getType()) &&
                                                     !operand.getDefiningOp<tile::BroadcastOp>() &&
                                                     !isGenerated(operand, generated);
                                            });
        op->hasTrait<OpTrait::Elementwise>() && !whole.empty() && (!backward || findAmong(whole)))
      role = findAmong(whole);
    if (!role && backward)
      role = findAmongUsers(op->getResults());
    if (role) {
      setRole(op, role);
      changed = true;
    }
  }
  for (Value merge : merges) {
    if (mergeHomes.contains(merge))
      continue;
    std::optional<unsigned> role = get(getMergedValues(merge).front());
    if (!role && backward)
      role = findAmongUsers(merge);
    if (!role && backward)
      role = findAmong(getMergedValues(merge));
    if (role) {
      mergeHomes[merge] = *role;
      changed = true;
    }
  }
  return changed;
}

Homes::Homes(func::FuncOp kernel, unsigned fallback) {
  kernel.getBody().walk([&](Operation *op) {
    if (needsRole(op, generated))
      ops.push_back(op);
    else
      setRole(op, std::nullopt);
  });
  forEachValue(kernel, [&](Value value) {
    if (isa<RankedTensorType, SumType>(value.getType()) && getVariable(value) == value &&
        !getMergedValues(value).empty())
      merges.push_back(value);
  });

  // With one role there is nothing to spread, and each sweep takes as long as the kernel is.
  bool isShared = llvm::any_of(
      ops, [&](Operation *op) { return getPlace(op).role.value_or(fallback) != fallback; });
  auto settle = [&] {
    while (isShared && (spread(/*backward=*/false) || spread(/*backward=*/true)))
      continue;
  };
  // Those that have a role come first.
  auto accesses = llvm::filter_to_vector(ops, llvm::IsaPred<tile::AccessOpInterface>);
  auto *open = std::stable_partition(accesses.begin(), accesses.end(),
                                     [](Operation *op) { return getPlace(op).role.has_value(); });
  settle();
  for (Operation *op : ops) {
    if (!getPlace(op).role) {
      setRole(op, fallback);
      settle();
    }
  }
  // Only one role can keep its accesses to an array in order, so the others send it their tiles.
  for (Operation *access : llvm::make_range(isShared ? open : accesses.end(), accesses.end())) {
    auto *other = llvm::find_if(
        accesses, [&](Operation *op) { return op != access && mayConflict(op, access); });
    if (other != accesses.end())
      setRole(access, getPlace(*other).role);
  }
  for (Value merge : merges)
    mergeHomes.try_emplace(merge, fallback);
}

/// Gives each role that uses a broadcast its own, so that only the source is sent.
static void repeatBroadcasts(func::FuncOp kernel, Homes &homes) {
  kernel.walk<WalkOrder::PostOrder, ReverseIterator>([&](tile::BroadcastOp broadcast) {
    DenseMap<unsigned, Operation *> copies;
    for (OpOperand &use : llvm::make_early_inc_range(broadcast->getUses())) {
      std::optional<unsigned> role = homes.getUser(use), home = getPlace(broadcast).role;
      if (!role || !home || role == home)
        continue;
      Operation *&copy = copies[*role];
      copy = copy ? copy : OpBuilder(broadcast).clone(*broadcast);
      setPlace(copy, {role, {}, {}, {}, {}});
      use.set(copy->getResult(0));
    }
    if (!copies.empty() && broadcast->use_empty())
      broadcast.erase();
  });
}

/// Sends each tile that another role needs through shared memory, once for all such roles.
static void routeCrossings(func::FuncOp kernel, Homes &homes) {
  SmallVector<Value> tiles;
  forEachValue(kernel, [&](Value value) {
    if (isa<RankedTensorType>(value.getType()) && homes.get(value))
      tiles.push_back(value);
  });
  for (Value tile : tiles) {
    auto type = cast<RankedTensorType>(tile.getType());
    OpBuilder builder(kernel.getContext());
    builder.setInsertionPointAfterValue(tile);
    StageOp stage;
    DenseMap<unsigned, ReadOp> reads;
    for (OpOperand *use : llvm::to_vector(llvm::make_pointer_range(tile.getUses()))) {
      std::optional<unsigned> role = homes.getUser(*use);
      if (!role || role == homes.get(tile))
        continue;
      if (!stage) {
        stage = StageOp::create(builder, tile.getLoc(), getStagingType(type), tile);
        // A small tile leaves at once, and waits in a ring that costs next to nothing.
        if (Operation *maker = tile.getDefiningOp(); maker && isSmall(type))
          setPlace(stage, {{}, getPlace(maker).stage, getPlace(maker).order, {}, {}});
        setRole(stage, homes.get(tile));
      }
      ReadOp &read = reads[*role];
      if (!read) {
        read = ReadOp::create(builder, tile.getLoc(), type, stage);
        setRole(read, role);
      }
      use->set(read);
    }
  }
}

DenseSet<Operation *> aref::findFreeFetches(func::FuncOp kernel) {
  Variance onItems(getItems(kernel));
  DenseSet<Operation *> free;
  kernel.walk([&](FetchOp fetch) {
    if (onItems.isUniform(fetch))
      free.insert(fetch);
  });
  return free;
}

Cast Cast::choose(func::FuncOp kernel, const Target &target) {
  if (!getMapping(kernel).getSpecialize().value_or(target.hasRoles()))
    return {};
  Variance onItems(getItems(kernel));
  WalkResult result = kernel.walk([&](TensorDotOp dot) -> WalkResult {
    if (onItems.isReachedEqually(dot))
      return success();
    reportFallback(dot, "dots have no role of their own, because this one is under a loop or a "
                        "condition that depends on a tile, or on an array that the kernel writes");
    return failure();
  });
  return {!findFreeFetches(kernel).empty(),
          contains<TensorDotOp>(kernel) && !result.wasInterrupted()};
}

void Cast::write(func::FuncOp kernel, int64_t groups) const {
  MLIRContext *context = kernel.getContext();
  SmallVector<Attribute> roles(getFirstComputer(), RoleAttr::get(context, 1, std::nullopt));
  roles.append(computers, RoleAttr::get(context, groups, std::nullopt));
  kernel->setAttr(kRolesAttr, ArrayAttr::get(context, roles));
  kernel.walk([&](Operation *op) {
    if (drivesMatrixUnit(op) && !getPlace(op).role)
      setRole(op, loads);
  });
}

LogicalResult aref::assignRoles(func::FuncOp kernel, int64_t groups, const Target &target) {
  auto isFree = [free = findFreeFetches(kernel)](FetchOp fetch) { return free.contains(fetch); };
  SmallVector<FetchOp> fetches;
  kernel.walk([&](FetchOp fetch) { fetches.push_back(fetch); });

  SmallVector<RoleAttr> roles = getRoles(kernel);
  bool specializes = getMapping(kernel).getSpecialize().value_or(target.hasRoles());
  if (roles.empty()) {
    Cast::choose(kernel, target).write(kernel, groups);
    roles = getRoles(kernel);
  } else if (std::optional<bool> specialize = getMapping(kernel).getSpecialize();
             specialize && specialize != (roles.size() > 1)) {
    return kernel.emitError("the mapping's 'specialize' contradicts the kernel's schedule");
  }

  // Fetches without a role join those that have one, or else the first role.
  unsigned loader = 0;
  WalkResult result = kernel.walk([&](Operation *op) -> WalkResult {
    std::optional<unsigned> role = getPlace(op).role;
    if (role >= roles.size())
      return op->emitError("this op is placed in role ")
             << *role << ", but the kernel has " << roles.size() << "; list them in " << kRolesAttr;
    if (role && isa<FetchOp>(op))
      loader = *role;
    return success();
  });
  if (result.wasInterrupted())
    return failure();

  unsigned computer = roles.size() - 1;
  while (computer > 0 && roles[computer].getGroups() != groups)
    --computer;
  for (FetchOp fetch : fetches) {
    if (!getPlace(fetch).role && !isFree(fetch) && specializes)
      reportFallback(fetch, "this load has no role of its own, because its place or its bounds "
                            "come from a tile, or from an array that the kernel writes");
    setRole(fetch, getPlace(fetch).role.value_or(isFree(fetch) ? loader : computer));
    if (unsigned role = *getPlace(fetch).role; role != computer)
      computeRowsInRole(fetch, roles[role].getGroups(), target);
  }
  Homes homes(kernel, computer);
  repeatBroadcasts(kernel, homes);
  routeCrossings(kernel, homes);
  return success();
}
