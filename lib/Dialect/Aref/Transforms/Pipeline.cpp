// -aref-pipeline: expands the stages of a loop, for any trip count.
//
// With stages 0 to S, step t runs each op on iteration t - stage. Steps 0 to S - 1 are the
// prologue, each under the condition that its iteration exists. The steady loop is written as step
// S, and carries every value that an earlier step made. It leaves in the state of entering step S
// with no iteration S, so what follows it is the drain of a run of S iterations.
//
// With one role, and nothing but loads before the last stage, those simply run on past the end.
// There is then one copy of the rest, and the drain only gives their slots back.

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/Transforms/Passes.h"
#include "raddle/Dialect/Aref/Transforms/Schedule.h"

#include "mlir/IR/IRMapping.h"

namespace raddle::aref {
#define GEN_PASS_DEF_AREFPIPELINEPASS
#include "raddle/Dialect/Aref/Transforms/ArefPasses.h.inc"
} // namespace raddle::aref

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;

namespace {
class Expander {
public:
  Expander(scf::ForOp loop, ArrayRef<Operation *> ops, int64_t firstStage, int64_t lastStage)
      : loop(loop), ops(ops), firstStage(firstStage), steadyStep(lastStage - firstStage) {}

  /// A value of the loop's body in one iteration.
  using Instance = std::pair<Value, int64_t>;
  using Values = DenseMap<Instance, Value>;

  /// Emits the steps from `step` on, given its iteration's counter, and gives the loop's results.
  SmallVector<Value> emitFrom(OpBuilder &builder, int64_t step, Value counter, Values values);
  /// Emits the loop in the form whose loads overrun it.
  SmallVector<Value> emitOverrun(OpBuilder &builder);

private:
  int64_t getStage(Operation *op) const { return getTime(op).stage - firstStage; }
  bool isLocal(Value value) { return value.getParentBlock() == loop.getBody(); }

  Instance resolve(Value value, int64_t iteration);
  Instance resolve(OpOperand &use, int64_t iteration);
  Value lookup(const Values &values, Instance instance);
  /// Visits what `op`, in `iteration`, reads from the loop's body.
  void forEachInput(Operation *op, int64_t iteration,
                    function_ref<void(OpOperand &, Instance)> visit);
  /// After the loop, its variables are read in iteration `last`.
  SetVector<Instance> findCarried(int64_t last);

  void emitStep(OpBuilder &builder, int64_t step, int64_t iterations, Values &values);
  SmallVector<Value> emitDrain(OpBuilder &builder, int64_t iterations, Values values);
  /// The loop counts the iterations from `first` on, which is the newest or the oldest of a step.
  Values emitSteady(OpBuilder &builder, Value counter, const Values &values, int64_t first);

  scf::ForOp loop;
  ArrayRef<Operation *> ops;
  int64_t firstStage, steadyStep;
};
} // namespace

/// Follows loop variables back to what was yielded, as far as there are earlier iterations.
Expander::Instance Expander::resolve(Value value, int64_t iteration) {
  for (; iteration > 0 && llvm::is_contained(loop.getRegionIterArgs(), value); --iteration)
    value = getMergedValues(value).front();
  return {value, iteration};
}

Expander::Instance Expander::resolve(OpOperand &use, int64_t iteration) {
  auto [value, from] = resolve(use.get(), iteration);
  // A dot that starts before the wait for its accumulator continues from the future.
  auto wait = value.getDefiningOp<tilegpu::WaitOp>();
  if (wait && isLocal(value) && getChainedDot(wait) == use.getOwner() &&
      getTime(use.getOwner()) + 1 <= getTime(wait))
    value = wait.getFuture();
  return {value, from};
}

Value Expander::lookup(const Values &values, Instance instance) {
  if (!isLocal(instance.first))
    return instance.first;
  if (Value known = values.lookup(instance))
    return known;
  assert(instance.second == 0 && "the dependences were checked");
  return getMergedValues(instance.first).back();
}

void Expander::forEachInput(Operation *op, int64_t iteration,
                            function_ref<void(OpOperand &, Instance)> visit) {
  op->walk([&](Operation *inner) {
    for (OpOperand &use : inner->getOpOperands())
      if (isLocal(use.get()))
        visit(use, resolve(use, iteration));
  });
}

/// The instances from before the steady step that it or the drain needs.
SetVector<Expander::Instance> Expander::findCarried(int64_t last) {
  SetVector<Instance> carried;
  auto add = [&](Instance instance) {
    auto [value, iteration] = instance;
    Operation *op = value.getDefiningOp();
    if (isLocal(value) && iteration + (op ? getStage(op) : 0) < steadyStep)
      carried.insert(instance);
  };
  for (Operation *op : ops)
    for (int64_t iteration = steadyStep - getStage(op); iteration <= steadyStep; ++iteration)
      if (iteration < steadyStep || getStage(op) == 0)
        forEachInput(op, iteration, [&](OpOperand &, Instance instance) { add(instance); });
  for (Value variable : loop.getRegionIterArgs())
    add(resolve(variable, last));
  for (size_t next = 0; next < carried.size(); ++next)
    add(resolve(carried[next].first, carried[next].second + 1));
  return carried;
}

void Expander::emitStep(OpBuilder &builder, int64_t step, int64_t iterations, Values &values) {
  for (Operation *op : ops) {
    int64_t iteration = step - getStage(op);
    if (iteration < 0 || iteration >= iterations)
      continue;
    IRMapping mapping;
    forEachInput(op, iteration, [&](OpOperand &use, Instance instance) {
      mapping.map(use.get(), lookup(values, instance));
    });
    Operation *clone = builder.clone(*op, mapping);
    for (auto [result, value] : llvm::zip(op->getResults(), clone->getResults()))
      values[{result, iteration}] = value;
  }
}

SmallVector<Value> Expander::emitDrain(OpBuilder &builder, int64_t iterations, Values values) {
  for (int64_t step = iterations; step < iterations + steadyStep; ++step)
    emitStep(builder, step, iterations, values);
  return llvm::map_to_vector(loop.getRegionIterArgs(), [&](Value variable) {
    return lookup(values, resolve(variable, iterations));
  });
}

Expander::Values Expander::emitSteady(OpBuilder &builder, Value counter, const Values &values,
                                      int64_t first) {
  SetVector<Instance> carried = findCarried(first);
  auto bind = [&](ValueRange state) {
    Values bound;
    for (auto [instance, value] : llvm::zip(carried, state))
      bound[instance] = value;
    return bound;
  };
  auto steady = scf::ForOp::create(
      builder, loop.getLoc(), counter, loop.getUpperBound(), loop.getStep(),
      llvm::map_to_vector(carried, [&](Instance instance) { return lookup(values, instance); }),
      [&](OpBuilder &inner, Location loc, Value current, ValueRange state) {
        Values known = bind(state);
        for (int64_t iteration = first; iteration <= steadyStep; ++iteration) {
          if (iteration > first)
            current = arith::AddIOp::create(inner, loc, current, loop.getStep());
          known[{loop.getInductionVar(), iteration}] = current;
        }
        emitStep(inner, steadyStep, steadyStep + 1, known);
        scf::YieldOp::create(inner, loc, llvm::map_to_vector(carried, [&](Instance instance) {
                               return lookup(known, resolve(instance.first, instance.second + 1));
                             }));
      },
      loop.getUnsignedCmp());
  if (Attribute mark = loop->getAttr(tilegpu::kGridAttr))
    steady->setAttr(tilegpu::kGridAttr, mark);
  if (isGridLoop(loop))
    steady->setAttr(kExpandedAttr, builder.getUnitAttr());
  return bind(steady.getResults());
}

SmallVector<Value> Expander::emitOverrun(OpBuilder &builder) {
  Values values;
  Value counter = loop.getLowerBound();
  for (int64_t step = 0; step < steadyStep; ++step) {
    if (step)
      counter = arith::AddIOp::create(builder, loop.getLoc(), counter, loop.getStep());
    values[{loop.getInductionVar(), step}] = counter;
    emitStep(builder, step, step + 1, values);
  }
  values = emitSteady(builder, loop.getLowerBound(), values, 0);
  for (Operation *op : ops) {
    for (int64_t stage = getStage(op); isa<PutOp>(op) && stage < steadyStep; ++stage) {
      auto ring = cast<PutOp>(op).getRing();
      auto get = GetOp::create(builder, op->getLoc(), builder.getType<BorrowType>(),
                               ring.getType().getPayload(), ring);
      ConsumedOp::create(builder, op->getLoc(), ring, get.getBorrow());
    }
  }
  return llvm::map_to_vector(loop.getRegionIterArgs(),
                             [&](Value variable) { return lookup(values, {variable, 0}); });
}

SmallVector<Value> Expander::emitFrom(OpBuilder &builder, int64_t step, Value counter,
                                      Values values) {
  if (step == steadyStep)
    return emitDrain(builder, steadyStep, emitSteady(builder, counter, values, steadyStep));
  auto less = loop.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt;
  Value exists = arith::CmpIOp::create(builder, loop.getLoc(), less, counter, loop.getUpperBound());
  return scf::IfOp::create(
             builder, loop.getLoc(), exists,
             [&](OpBuilder &inner, Location loc) {
               Values known = values;
               known[{loop.getInductionVar(), step}] = counter;
               emitStep(inner, step, step + 1, known);
               Value next = arith::AddIOp::create(inner, loc, counter, loop.getStep());
               scf::YieldOp::create(inner, loc, emitFrom(inner, step + 1, next, known));
             },
             [&](OpBuilder &inner, Location loc) {
               scf::YieldOp::create(inner, loc, emitDrain(inner, step, values));
             })
      .getResults();
}

/// Whether it does no harm to run `op` for an iteration that does not exist.
static bool mayOverrun(Operation *op) {
  WalkResult result = op->walk([](Operation *inner) -> WalkResult {
    if (auto access = dyn_cast<tile::AccessOpInterface>(inner))
      return failure(isWritten(access.getArray()));
    return success(isa<PutOp>(inner) || (!inner->getNumRegions() && isMemoryEffectFree(inner)));
  });
  return !result.wasInterrupted();
}

/// Widens the counter anew for a later stage, which has it anyway, and so carries no wide copy.
static void repeatCasts(scf::ForOp loop) {
  for (Operation *cast : llvm::to_vector(loop.getInductionVar().getUsers())) {
    if (!isa<arith::IndexCastOp>(cast) || cast->getParentOp() != loop || !getPlace(cast).stage)
      continue;
    for (OpOperand &use : llvm::make_early_inc_range(cast->getUses())) {
      Operation *user = loop.getBody()->findAncestorOpInBlock(*use.getOwner());
      if (getTime(user).stage <= getTime(cast).stage)
        continue;
      Operation *copy = OpBuilder(user).clone(*cast);
      setTime(copy, getTime(user));
      use.set(copy->getResult(0));
    }
  }
}

static LogicalResult pipeline(Block &block, bool oneRole) {
  if (auto loop = dyn_cast<scf::ForOp>(block.getParentOp()))
    repeatCasts(loop);
  auto ops = llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
  if (ops.empty())
    return success();
  // In hand-written IR, an op without a time follows the op before it.
  for (auto [previous, op] : llvm::zip(ops, llvm::drop_begin(ops)))
    if (!getPlace(op).stage)
      setTime(op, getTime(previous));
  if (failed(checkTimes(block)))
    return failure();

  llvm::stable_sort(ops,
                    [](Operation *a, Operation *b) { return getTime(a).order < getTime(b).order; });
  auto [first, last] = std::ranges::minmax(
      llvm::map_to_vector(ops, [](Operation *op) { return getTime(op).stage; }));
  if (first == last) {
    Block::iterator end = block.without_terminator().end();
    for (Operation *op : ops)
      op->moveBefore(&block, end);
    return success();
  }

  // The expansion takes the loop's place, as one step of the block around it.
  auto loop = cast<scf::ForOp>(block.getParentOp());
  OpBuilder builder(loop);
  loop->getParentOfType<func::FuncOp>()->setAttr(kExpandedAttr, builder.getUnitAttr());
  Operation *previous = loop->getPrevNode();
  Expander expander(loop, ops, first, last);
  bool overruns = oneRole && !loop->hasAttr(tilegpu::kWhileAttr) &&
                  llvm::all_of(ops, [last = last](Operation *op) {
                    return getTime(op).stage == last || mayOverrun(op);
                  });
  SmallVector<Value> results =
      overruns ? expander.emitOverrun(builder)
               : expander.emitFrom(builder, 0, loop.getLowerBound(), Expander::Values());
  for (Operation *op = loop->getPrevNode(); op != previous; op = op->getPrevNode())
    setPlace(op, getPlace(loop));
  loop.replaceAllUsesWith(results);
  loop.erase();
  return success();
}

namespace {
struct Pipeline : aref::impl::ArefPipelinePassBase<Pipeline> {
  void runOnOperation() override {
    bool oneRole = getOperation()->hasAttr(tilegpu::kTargetAttr) &&
                   !tilegpu::requireTarget(getOperation())->hasRoles();
    SmallVector<Block *> blocks;
    getOperation().walk([&](ParallelOp parallel) {
      parallel.walk([&](Block *block) { blocks.push_back(block); });
    });
    for (Block *block : blocks)
      if (failed(pipeline(*block, oneRole)))
        return signalPassFailure();
    getOperation().walk([](Operation *op) {
      if (getEnclosingRole(op))
        setPlace(op, {});
    });
  }
};
} // namespace
