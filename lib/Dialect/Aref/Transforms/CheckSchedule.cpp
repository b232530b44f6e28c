// -aref-check-schedule: judges a schedule by the stored places alone.

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/Transforms/Passes.h"
#include "raddle/Dialect/Aref/Transforms/Schedule.h"

namespace raddle::aref {
#define GEN_PASS_DEF_AREFCHECKSCHEDULEPASS
#include "raddle/Dialect/Aref/Transforms/ArefPasses.h.inc"
} // namespace raddle::aref

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

// The times are checked by a walk of its own, and not by the dependence analysis that the
// scheduler uses, so that one mistake cannot hide on both sides.

static LogicalResult checkBefore(Operation *first, Operation *second, int64_t iterations) {
  Time ready = getTime(first), needed = getTime(second) + iterations;
  if (ready < needed || (ready == needed && first->isBeforeInBlock(second)))
    return success();
  InFlightDiagnostic error =
      second->emitError("the schedule runs this op before one that it needs");
  error.attachNote(first->getLoc())
      << "it needs this op" << (iterations ? ", of an earlier iteration" : "")
      << "; give that an earlier stage or order";
  return error;
}

/// The dot that `user` may follow in place of the wait for it. That is sound only if the
/// accumulator stays in one set of registers: it goes from `user` through dots to the wait, and
/// from there straight back to `user`, and nowhere else.
static Operation *skipWait(Operation *maker, Operation *user, Value used) {
  auto wait = dyn_cast<WaitOp>(maker);
  auto next = dyn_cast<MmaOp>(user);
  if (!wait || !next || next.getAcc() != used || !used.hasOneUse() || !wait->hasOneUse() ||
      getMergeTarget(*wait->use_begin()) != used)
    return maker;
  Operation *last = wait.getFuture().getDefiningOp(), *dot = last;
  while (dot != next && isa_and_present<MmaOp>(dot))
    dot = cast<MmaOp>(dot).getAcc().getDefiningOp();
  return dot == next ? last : maker;
}

static LogicalResult checkOperand(Value used, Operation *step) {
  Block *block = step->getBlock();
  Value value = used;
  for (int64_t iterations = 0;
       value.getParentBlock() == block && iterations <= block->getNumArguments(); ++iterations) {
    if (Operation *maker = value.getDefiningOp()) {
      if (isa<FutureType>(value.getType()) && isa<MmaOp>(step) &&
          getTime(maker).stage != getTime(step).stage)
        return step->emitError("this dot continues a running one, and must be in its stage");
      return checkBefore(skipWait(maker, step, used), step, iterations);
    }
    auto loop = dyn_cast<scf::ForOp>(block->getParentOp());
    if (!loop || value == loop.getInductionVar())
      break;
    value = loop.getTiedLoopYieldedValue(cast<BlockArgument>(value))->get();
  }
  return success();
}

/// If `op` stores through a shared tile, nothing may read that afterwards, or still be reading it.
static LogicalResult checkSlot(Operation *op, Operation *step) {
  auto store = dyn_cast<BufferedStoreOp>(op);
  if (!store || store.getBuffer().getParentBlock() != step->getBlock() ||
      !isa<SharedType>(store.getBuffer().getType()))
    return success();
  for (Operation *user : store.getBuffer().getUsers())
    if (!isa<BufferedStoreOp>(user) &&
        failed(checkBefore(step->getBlock()->findAncestorOpInBlock(*user), step, 0)))
      return failure();
  return success();
}

LogicalResult aref::checkTimes(Block &block) {
  auto loop = dyn_cast<scf::ForOp>(block.getParentOp());
  // The accesses so far, and their steps.
  SmallVector<std::pair<Operation *, tile::AccessOpInterface>> earlier;
  for (Operation &step : block.without_terminator()) {
    if ((!loop || loop->hasAttr(kWhileAttr)) && getTime(&step).stage)
      return step.emitError("only an op directly in a counted loop can have a stage other than 0");
    WalkResult result = step.walk([&](Operation *op) -> WalkResult {
      for (Value operand : op->getOperands())
        if (failed(checkOperand(operand, &step)))
          return failure();
      auto access = dyn_cast<tile::AccessOpInterface>(op);
      if (!access)
        return success();
      if (failed(checkSlot(op, &step)))
        return failure();
      // Iterations of the grid share no element of a parameter; those of other loops may.
      bool carried = loop && (!isGridLoop(loop) || tile::isOnChip(access.getArray().getType()));
      for (auto [other, previous] : earlier)
        if (other != &step && mayConflict(previous, access) &&
            (failed(checkBefore(other, &step, 0)) ||
             (carried && failed(checkBefore(&step, other, 1)))))
          return failure();
      earlier.emplace_back(&step, access);
      return success();
    });
    if (result.wasInterrupted())
      return failure();
  }
  return success();
}

/// A section must be able to run to its end while the other groups wait outside theirs.
static LogicalResult checkTurns(Block &block, DenseMap<unsigned, Block *> &blocks) {
  SmallVector<Section> all;
  for (auto &[turn, sections] : getSections(block)) {
    if (!blocks.try_emplace(turn, &block).second)
      return sections.front().first->emitError("the ops of turn ")
             << turn << " must all be directly in the same loop";
    llvm::append_range(all, sections);
  }
  llvm::sort(all,
             [](Section a, Section b) { return getTime(a.first).order < getTime(b.first).order; });
  for (auto [earlier, later] : llvm::zip(all, llvm::drop_begin(all)))
    if (getTime(earlier.last).order >= getTime(later.first).order)
      return later.first->emitError("this turn begins before another has ended; the orders of "
                                    "two turns, or of two roles in one turn, cannot interleave");

  for (Section section : all) {
    for (Operation &op : block) {
      if (getTime(&op).order < getTime(section.first).order ||
          getTime(&op).order > getTime(section.last).order)
        continue;
      auto access = dyn_cast<tile::AccessOpInterface>(op);
      if (op.getNumRegions() ||
          (section.contains(&op) && (fillsShared(&op) || (access && isWritten(access.getArray())))))
        return op.emitError("this op is inside a turn, where one group runs alone, but it may "
                            "need all groups of the role; order it outside the turn");
    }
  }
  return success();
}

/// Every value in registers is made and used in one role, whose warps its layout covers.
static LogicalResult checkRoles(func::FuncOp kernel, ArrayRef<RoleAttr> roles,
                                const Target &target) {
  DenseMap<Value, bool> generated;
  SmallVector<Operation *> accesses;
  WalkResult result = kernel.getBody().walk([&](Operation *op) -> WalkResult {
    std::optional<unsigned> role = getPlace(op).role;
    if (!needsRole(op, generated))
      return role ? op->emitError("this op is repeated in every role, and cannot have one")
                  : success();
    if (!role || *role >= roles.size())
      return op->emitError("this op needs one of the kernel's ") << roles.size() << " roles";

    if (auto close = dyn_cast<CloseOp>(op)) {
      OpenOp open = findOpening(close.getSum());
      if (!open || open->getBlock() != op->getBlock() || !close.getSum().hasOneUse())
        return op->emitError("a sum is closed once, in the body that opens it");
    }

    int64_t warps = roles[*role].getGroups() * target.warpsPerGroup;
    for (Type type : llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
      if (hasLayout(type) && getLayout(type).count(Hardware::Warp) != warps)
        return op->emitError("this op is in a role of ")
               << roles[*role].getGroups() << " warp groups, but its tile is divided among "
               << getLayout(type).count(Hardware::Warp) / target.warpsPerGroup
               << "; all roles that compute need the same number";

    SetVector<Value> sources(op->operand_begin(), op->operand_end());
    for (size_t next = 0; next < sources.size(); ++next) {
      Value source = sources[next];
      SmallVector<Value> merged = getMergedValues(source);
      if (isa<SharedType, TmemType>(source.getType()) && !merged.empty())
        return op->emitError("a shared tile cannot be the variable or result of a loop or an if");
      sources.insert_range(merged);
      Operation *maker = source.getDefiningOp();
      if (maker && !fillsShared(maker) && getPlace(maker).role.value_or(*role) != *role)
        return op->emitError("this op uses the registers of another role");
    }

    if (auto access = dyn_cast<tile::AccessOpInterface>(op);
        access && isWritten(access.getArray())) {
      for (Operation *other : accesses) {
        if (getPlace(other).role == role || !mayConflict(other, op))
          continue;
        InFlightDiagnostic error =
            op->emitError("all accesses to an array that the kernel writes must be in one role");
        error.attachNote(other->getLoc()) << "this one is in role " << *getPlace(other).role;
        return error;
      }
      accesses.push_back(op);
    }
    return success();
  });
  return failure(result.wasInterrupted());
}

namespace {
struct CheckSchedule : aref::impl::ArefCheckSchedulePassBase<CheckSchedule> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = requireTarget(kernel);
    if (!target || failed(checkSchedule(kernel, *target)))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace

LogicalResult aref::checkSchedule(func::FuncOp kernel, const Target &target) {
  SmallVector<RoleAttr> roles = getRoles(kernel);
  if (roles.empty() || contains<ParallelOp>(kernel))
    return kernel.emitError("the kernel has no schedule; run -aref-schedule first");
  if (failed(checkRoles(kernel, roles, target)) || failed(checkRegisters(kernel, target)))
    return failure();
  DenseMap<unsigned, Block *> turnBlocks;
  WalkResult result = kernel.walk([&](Block *block) -> WalkResult {
    DenseSet<unsigned> orders;
    for (Operation &op : block->without_terminator())
      if (std::optional<unsigned> order = getPlace(&op).order;
          !order || order >= block->getOperations().size() || !orders.insert(*order).second)
        return op.emitError("the orders of a block must count up from 0, one for each op");
    return success(succeeded(checkTimes(*block)) && succeeded(checkTurns(*block, turnBlocks)));
  });
  return failure(result.wasInterrupted());
}
