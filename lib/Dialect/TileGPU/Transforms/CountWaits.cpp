// -tilegpu-count-waits

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/TileGPU/Transforms/Passes.h"

namespace raddle::tilegpu {
#define GEN_PASS_DEF_TILEGPUCOUNTWAITSPASS
#include "raddle/Dialect/TileGPU/Transforms/TileGPUPasses.h.inc"
} // namespace raddle::tilegpu

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// Stands for a path that never reaches a dot, and is small enough to add to.
static constexpr int64_t kNever = INT32_MAX;

/// The least number of dots that `op` starts. A loop may not run at all.
static int64_t countDots(Operation &op) {
  auto branch = dyn_cast<scf::IfOp>(op);
  if (!branch)
    return isa<MmaOp>(op);
  int64_t least = kNever;
  for (Region &arm : branch->getRegions()) {
    int64_t dots = 0;
    for (Operation &inner : arm.getOps())
      dots += countDots(inner);
    least = std::min(least, dots);
  }
  return least;
}

/// The least number of dots that start between the one behind `use` and the op that has the use.
/// `path` holds the uses already followed, which a shortest path does not visit again.
static int64_t countSince(OpOperand &use, SmallPtrSetImpl<OpOperand *> &path) {
  if (!path.insert(&use).second)
    return kNever;
  Value future = use.get();
  int64_t dots = 0;
  for (Operation *at = use.getOwner();; at = at->getParentOp()) {
    for (Operation *op = at->getPrevNode(); op && op != future.getDefiningOp();
         op = op->getPrevNode())
      dots += countDots(*op);
    if (at->getBlock() == future.getParentBlock())
      break;
  }

  if (SmallVector<Value> sources = getMergedValues(future); !sources.empty()) {
    Value variable = future;
    if (auto loop = future.getDefiningOp<scf::ForOp>())
      variable = loop.getRegionIterArg(cast<OpResult>(future).getResultNumber());
    int64_t least = kNever;
    for (Value source : sources)
      for (OpOperand &incoming : source.getUses())
        if (getMergeTarget(incoming) == variable)
          least = std::min(least, countSince(incoming, path));
    dots += least;
  }
  path.erase(&use);
  return dots;
}

/// The most dots that an earlier wait of the block can have left running at `wait`. The assembler
/// believes a wait that allows more, and then adds one of its own.
static int64_t countRunning(WaitOp wait) {
  int64_t dots = 0;
  for (Operation *op = wait->getPrevNode(); op; op = op->getPrevNode()) {
    if (auto earlier = dyn_cast<WaitOp>(op))
      return dots + static_cast<int64_t>(earlier.getPending());
    if (op->getNumRegions() && contains<MmaOp>(op))
      break;
    dots += isa<MmaOp>(op);
  }
  return kNever;
}

namespace {
struct CountWaits : tilegpu::impl::TileGPUCountWaitsPassBase<CountWaits> {
  void runOnOperation() override {
    getOperation().walk([](WaitOp wait) {
      SmallPtrSet<OpOperand *, 8> path;
      wait.setPending(std::min(countSince(wait.getFutureMutable(), path), countRunning(wait)));
    });
  }
};
} // namespace
