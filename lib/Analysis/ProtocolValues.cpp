// Which scalars are equal in two roles, and which in all blocks of a cluster.

#include "ProtocolParts.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::protocol;

static bool mayBeWritten(Value array) {
  return llvm::any_of(array.getUsers(), [](Operation *user) {
    if (auto view = dyn_cast<tile::ViewOp>(user))
      return mayBeWritten(view);
    auto access = dyn_cast<tile::AccessOpInterface>(user);
    return access ? access.isWrite() : !isa<memref::DimOp, memref::LoadOp, tilegpu::PeekOp>(user);
  });
}

bool protocol::isArrayWritten(Value array) {
  auto argument = dyn_cast<BlockArgument>(tile::getRoot(array));
  return !argument || !isa<func::FuncOp>(argument.getOwner()->getParentOp()) ||
         mayBeWritten(argument);
}

/// Whether the results of `op` depend on nothing but its operands and the block that runs it.
static bool isRepeatable(Operation *op) {
  if (isa<tile::LoadOp, tile::GatherOp, tilegpu::PeekOp, memref::LoadOp>(op))
    return !isArrayWritten(op->getOperand(0));
  return op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
         op->getName().getDialectNamespace() != "ub";
}

/// Follows a value back through rings with one put, and one get in its role. Bodies are balanced,
/// so those two are in the same iteration of the same loops.
static Value getSent(Value value) {
  SmallPtrSet<Operation *, 4> seen;
  while (auto get = value.getDefiningOp<GetOp>()) {
    SmallVector<PutOp> puts;
    for (Operation *user : get.getRing().getUsers()) {
      if (auto put = dyn_cast<PutOp>(user))
        puts.push_back(put);
      else if (user != get && isa<GetOp>(user) && getEnclosingRole(user) == getEnclosingRole(get))
        return value;
    }
    if (puts.size() != 1 || value == get.getBorrow() || !seen.insert(get).second)
      return value;
    Operation *yield = puts.front().getBody()->getTerminator();
    value = yield->getOperand(cast<OpResult>(value).getResultNumber() - 1);
  }
  return value;
}

static Operation *getMaker(Value value) {
  Operation *op = value.getDefiningOp();
  return op ? op : value.getParentBlock()->getParentOp();
}

/// The variable that ends a loop early, if it has one.
static ValueRange getExit(Operation *op) {
  return op->hasAttr(tilegpu::kWhileAttr) ? cast<scf::ForOp>(op).getRegionIterArgs().take_front()
                                          : ValueRange();
}

/// The values that decide `value`, or nothing if something else has a say.
static std::optional<SmallVector<Value>> getInputs(Value value) {
  Operation *op = getMaker(value);
  auto result = dyn_cast<OpResult>(value);
  SmallVector<Value> inputs(getControls(op));
  llvm::append_range(inputs, getExit(op));
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    if (value == loop.getInductionVar())
      return inputs;
    unsigned index =
        result ? result.getResultNumber() : cast<BlockArgument>(value).getArgNumber() - 1;
    inputs.append({loop.getInitArgs()[index], loop.getYieldedValues()[index]});
    return inputs;
  }
  if (isa<scf::IfOp>(op)) {
    for (Region &arm : op->getRegions())
      inputs.push_back(arm.front().getTerminator()->getOperand(result.getResultNumber()));
    return inputs;
  }
  if (isa<func::FuncOp>(op) || (result && isRepeatable(op)))
    return SmallVector<Value>(op->getOperands());
  return std::nullopt;
}

static int64_t countLoopsAround(Operation *op) {
  int64_t loops = 0;
  while ((op = op->getParentOfType<scf::ForOp>()))
    ++loops;
  return loops;
}

/// Whether two different values are the same function of their inputs.
static bool isSameFunction(Value a, Value b) {
  Operation *x = getMaker(a), *y = getMaker(b);
  if (a.getType() != b.getType() || isa<OpResult>(a) != isa<OpResult>(b) ||
      x->getName() != y->getName() || isa<func::FuncOp>(x) ||
      x->getPropertiesAsAttribute() != y->getPropertiesAsAttribute())
    return false;
  // The loops around the two are paired level by level, so the level tells whose counter it is.
  if (isa<scf::ForOp>(x))
    return countLoopsAround(x) == countLoopsAround(y);
  return isa<scf::IfOp>(x) ||
         cast<OpResult>(a).getResultNumber() == cast<OpResult>(b).getResultNumber();
}

bool protocol::haveSameControl(Operation *a, Operation *b) {
  if (a->getName() != b->getName() ||
      a->getPropertiesAsAttribute() != b->getPropertiesAsAttribute() ||
      a->hasAttr(tilegpu::kWhileAttr) != b->hasAttr(tilegpu::kWhileAttr))
    return false;
  // A pair that comes up again is a loop's variable, which is equal by induction.
  SetVector<std::pair<Value, Value>> pairs;
  auto add = [&](ValueRange left, ValueRange right) {
    for (auto [x, y] : llvm::zip(left, right))
      pairs.insert({getSent(x), getSent(y)});
    return left.size() == right.size();
  };
  add(getControls(a), getControls(b));
  add(getExit(a), getExit(b));
  for (size_t next = 0; next < pairs.size(); ++next) {
    auto [x, y] = pairs[next];
    if (x == y)
      continue;
    std::optional<SmallVector<Value>> left = getInputs(x), right = getInputs(y);
    if (!left || !right || !isSameFunction(x, y) || !add(*left, *right))
      return false;
  }
  return true;
}

/// An op that `values` depend on and that may give each block another result, or null.
static Operation *findVariation(ValueRange values) {
  SetVector<Value> work(values.begin(), values.end());
  for (size_t next = 0; next < work.size(); ++next) {
    Value value = getSent(work[next]);
    std::optional<SmallVector<Value>> inputs = getInputs(value);
    if (!inputs || value.getDefiningOp<tilegpu::ClusterRankOp>())
      return getMaker(value);
    work.insert_range(*inputs);
  }
  return nullptr;
}

LogicalResult protocol::checkMulticast(ParallelOp parallel) {
  if (tilegpu::getClusterSize(parallel) == 1)
    return success();
  auto require = [](Operation *op, ValueRange values, const Twine &complaint) -> LogicalResult {
    Operation *source = findVariation(values);
    if (!source)
      return success();
    InFlightDiagnostic error = op->emitOpError(complaint + " that may differ across the cluster");
    error.attachNote(source->getLoc()) << "it depends on this";
    return error;
  };
  // A pair has one role that starts dots, so all that this role does concerns both blocks.
  DenseSet<unsigned> common;
  if (tilegpu::isPaired(parallel))
    parallel.walk([&](tilegpu::TensorDotOp dot) { common.insert(*getEnclosingRole(dot)); });
  WalkResult result = parallel.walk([&](Operation *op) -> WalkResult {
    auto fetch = dyn_cast<tilegpu::FetchOp>(op);
    Value channel = getChannel(op);
    auto ring = channel ? channel.getDefiningOp<CreateOp>() : CreateOp();
    bool isCommon =
        (channel || isa<tilegpu::TensorDotOp>(op)) && common.contains(*getEnclosingRole(op));
    if (!(fetch && fetch.getMulticast()) && !(ring && ring.getMulticast()) && !isCommon)
      return success();
    if (fetch && failed(require(op, op->getOperands(), "multicasts from an address")))
      return failure();
    for (Operation *parent = op->getParentOp(); parent; parent = parent->getParentOp())
      if (failed(require(op,
                         llvm::to_vector(llvm::concat<Value>(getControls(parent), getExit(parent))),
                         isa<scf::IfOp>(parent) ? "is part of a multicast, under a guard"
                                                : "is part of a multicast, in a loop with bounds")))
        return failure();
    return success();
  });
  return failure(result.wasInterrupted());
}
