// The flow of values through scf.for and scf.if.

#include "raddle/Analysis/ValueFlow.h"

#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace raddle;

void raddle::forEachValue(Operation *root, function_ref<void(Value)> visit) {
  for (Region &region : root->getRegions()) {
    for (Block &block : region) {
      llvm::for_each(block.getArguments(), visit);
      for (Operation &op : block)
        forEachValue(&op, visit);
    }
  }
  llvm::for_each(root->getResults(), visit);
}

SmallVector<Value> raddle::getMergedValues(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
    if (!loop || value == loop.getInductionVar())
      return {};
    value = loop.getTiedLoopResult(argument);
  }
  unsigned index = cast<OpResult>(value).getResultNumber();
  if (auto loop = value.getDefiningOp<scf::ForOp>())
    return {loop.getYieldedValues()[index], loop.getInitArgs()[index]};
  if (auto branch = value.getDefiningOp<scf::IfOp>())
    return {branch.thenYield().getOperand(index), branch.elseYield().getOperand(index)};
  return {};
}

Value raddle::getMergeTarget(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto loop = dyn_cast<scf::ForOp>(user))
    return loop.getTiedLoopRegionIterArg(&use);
  if (!isa<scf::YieldOp>(user))
    return {};
  if (auto loop = dyn_cast<scf::ForOp>(user->getParentOp()))
    return loop.getRegionIterArg(use.getOperandNumber());
  return user->getParentOp()->getResult(use.getOperandNumber());
}

bool raddle::isGridLoop(scf::ForOp loop) {
  return loop->hasAttr(tilegpu::kGridAttr) || loop.getStep().getDefiningOp<tilegpu::GridStrideOp>();
}

scf::ForOp raddle::getInnerLoop(Operation *op) {
  auto loop = op->getParentOfType<scf::ForOp>();
  return loop && !isGridLoop(loop) ? loop : scf::ForOp();
}

void raddle::forEachArrayUser(Value array, function_ref<void(Operation *)> visit) {
  for (SmallVector<Value> work = {tile::getRoot(array)}; !work.empty();) {
    for (Operation *user : work.pop_back_val().getUsers()) {
      if (auto view = dyn_cast<tile::ViewOp>(user))
        work.push_back(view);
      else
        visit(user);
    }
  }
}

bool raddle::isWritten(Value array) {
  bool written = tile::isOnChip(cast<MemRefType>(array.getType()));
  forEachArrayUser(array, [&](Operation *user) {
    auto access = dyn_cast<tile::AccessOpInterface>(user);
    written |= access && access.isWrite();
  });
  return written;
}

bool raddle::isFence(Operation *op) {
  auto atomic = dyn_cast<tile::AtomicAddOp>(op);
  return atomic && !op->use_empty() && !tile::isOnChip(atomic.getArray().getType());
}

bool raddle::mayConflict(Operation *a, Operation *b) {
  auto x = cast<tile::AccessOpInterface>(a), y = cast<tile::AccessOpInterface>(b);
  if (tile::getRoot(x.getArray()) == tile::getRoot(y.getArray()))
    return x.isWrite() || y.isWrite();
  auto isShared = [](tile::AccessOpInterface access) {
    return !tile::isOnChip(access.getArray().getType()) && isWritten(access.getArray());
  };
  return (isFence(a) && isShared(y)) || (isFence(b) && isShared(x));
}

SmallVector<Value> raddle::getItems(Operation *root) {
  SmallVector<Value> items;
  root->walk([&](tile::ItemOp item) { items.push_back(item); });
  return items;
}

bool raddle::isGenerated(Value value, DenseMap<Value, bool> &known) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Operation *op = value.getDefiningOp();
  bool generated =
      op && isa<RankedTensorType>(value.getType()) &&
      (isa<arith::ConstantOp, tile::IotaOp, tile::BroadcastOp, tile::TransposeOp>(op) ||
       op->hasTrait<OpTrait::Elementwise>()) &&
      llvm::all_of(op->getOperands(), [&](Value operand) {
        return !isa<ShapedType>(operand.getType()) || isGenerated(operand, known);
      });
  return known[value] = generated;
}

Variance::Variance(ValueRange seeds) {
  SmallVector<Value> work;
  auto add = [&](ValueRange values) {
    for (Value value : values)
      if (varying.insert(value).second)
        work.push_back(value);
  };
  add(seeds);
  while (!work.empty()) {
    for (OpOperand &use : work.pop_back_val().getUses()) {
      Operation *user = use.getOwner();
      if (Value target = getMergeTarget(use)) {
        add(target);
        if (auto variable = dyn_cast<BlockArgument>(target))
          add(cast<scf::ForOp>(variable.getOwner()->getParentOp()).getTiedLoopResult(variable));
      } else {
        add(user->getResults());
      }
    }
  }
}

bool Variance::isSame(ValueRange values) const {
  return llvm::none_of(values, [&](Value value) { return varying.contains(value); });
}

bool Variance::isUniform(Operation *op) const {
  return isSame(op->getOperands()) && isReachedEqually(op);
}

bool Variance::isReachedEqually(Operation *op) const {
  while ((op = op->getParentOp())) {
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!isSame(loop ? op->getOperands().take_front(loop.getNumControlOperands())
                     : op->getOperands()))
      return false;
  }
  return true;
}
