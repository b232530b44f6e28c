// The number of warp groups that compute.

#include "GroupCount.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/IR/Aref.h"
#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// In a kernel without dots, threads with more elements than this leave no room for others to
/// hide their loads.
static constexpr int64_t kElementsPerThread = 16;
/// Where warps use the matrix unit one by one, more accumulators than this get a second group.
static constexpr int64_t kAccumulatorsPerThread = 64;

int64_t tilegpu::getAccumulatorRegisters(func::FuncOp kernel, const Target &target,
                                         int64_t groups) {
  DenseMap<Block *, int64_t> perBlock;
  int64_t most = 0;
  kernel.walk([&](tile::DotOp dot) {
    if (dot.getAcc().getDefiningOp<tile::DotOp>())
      return;
    perBlock[dot->getBlock()] +=
        getAccumulatorLayout(target, dot, groups).count(Hardware::Register);
    most = std::max(most, perBlock[dot->getBlock()]);
  });
  return most;
}

static int64_t chooseForDots(func::FuncOp kernel, const Target &target) {
  auto fits = [&](int64_t groups, int64_t reserves) {
    // One more group loads.
    int64_t pool =
        target.getEntryRegisters(groups + 1) * (groups + 1) - target.registers.engineBudget;
    int64_t budget = std::min(pool / groups, target.registers.perThread);
    return getAccumulatorRegisters(kernel, target, groups) + reserves * target.registers.reserve <=
           budget;
  };
  auto dividesWell = [&](int64_t groups) {
    return !kernel
                .walk([&](tile::DotOp dot) -> WalkResult {
                  if (!usesMatrixUnit(dot))
                    return success(groups == 1 ||
                                   dot.getType().getNumElements() >
                                       groups * target.getGroupThreads() * kElementsPerThread);
                  return success(MatrixTiling::get(target, dot.getType(), groups).groupsN == 1);
                })
                .wasInterrupted();
  };
  // Two groups keep the matrix unit busy while one of them does something else.
  // What is not accumulators likes twice the reserve, and can do with one.
  for (int64_t reserves : {2, 1})
    for (int64_t groups : {2, 3, 1})
      if (dividesWell(groups) && fits(groups, reserves))
        return groups;
  return 2;
}

/// Threads hold sums only while they work on them. One group leaves registers for a second role,
/// which pays where the sums go different ways.
static int64_t chooseForTensorDots(func::FuncOp kernel, const Target &target) {
  int64_t largest = 0;
  kernel.walk([&](tile::DotOp dot) {
    largest = std::max(largest, getAccumulatorLayout(target, dot, 1).count(Hardware::Register));
  });
  int64_t held = needsWholeRows(kernel) ? largest : getAccumulatorRegisters(kernel, target, 1);
  return 2 * held <= target.registers.perThread + 1 ? 1 : 2;
}

/// A second group halves what each warp holds, but both read all of one operand.
static int64_t chooseForWarpDots(func::FuncOp kernel, const Target &target) {
  int64_t rows = 0;
  kernel.walk([&](tile::DotOp dot) { rows = std::max(rows, dot.getType().getDimSize(0)); });
  int64_t alone = getAccumulatorRegisters(kernel, target, 1);
  if (needsWholeRows(kernel) && rows <= target.warpsPerGroup * target.matrix.m)
    return alone + 2 * target.registers.reserve <= target.getEntryRegisters(1) ? 1 : 2;
  return alone > kAccumulatorsPerThread ? 2 : 1;
}

static int64_t chooseForElements(func::FuncOp kernel, const Target &target) {
  int64_t largest = 0;
  forEachValue(kernel, [&](Value value) {
    if (auto tile = dyn_cast<RankedTensorType>(value.getType()))
      largest = std::max(largest, tile.getNumElements());
  });
  // The last doubling would halve the registers of each thread, and so gain nothing.
  int64_t groups = 1;
  while (2 * groups < target.maxGroups &&
         largest > groups * target.getGroupThreads() * kElementsPerThread)
    groups *= 2;
  return groups;
}

/// The groups of the roles that a hand-written schedule computes in.
static std::optional<unsigned> getScheduledGroups(func::FuncOp kernel) {
  SmallVector<aref::RoleAttr> roles = aref::getRoles(kernel);
  if (roles.empty())
    return std::nullopt;
  unsigned groups = roles.back().getGroups();
  kernel.walk([&](Operation *op) {
    std::optional<unsigned> role = aref::getPlace(op).role;
    if (role && *role < roles.size() && !isa<tile::LoadOp>(op) &&
        llvm::any_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>))
      groups = roles[*role].getGroups();
  });
  return groups;
}

FailureOr<int64_t> tilegpu::chooseGroupCount(func::FuncOp kernel, const Target &target) {
  std::optional<unsigned> mapped = getMapping(kernel).getGroups();
  std::optional<unsigned> scheduled = getScheduledGroups(kernel);
  if (mapped && scheduled && mapped != scheduled)
    return kernel.emitError("the mapping asks for ")
           << *mapped << " warp groups, but the kernel's schedule computes in " << *scheduled;
  if (std::optional<unsigned> groups = mapped ? mapped : scheduled) {
    if (*groups > target.maxGroups)
      return kernel.emitError("a block of ") << target.name << " has at most " << target.maxGroups
                                             << " warp groups, not " << *groups;
    return *groups;
  }
  if (!contains<tile::DotOp>(kernel))
    return chooseForElements(kernel, target);
  if (target.hasTensorMemory())
    return chooseForTensorDots(kernel, target);
  return target.matrix.perWarp ? chooseForWarpDots(kernel, target) : chooseForDots(kernel, target);
}
