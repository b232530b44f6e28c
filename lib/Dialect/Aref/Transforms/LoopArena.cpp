// How a loop of a kernel with one role divides its shared memory.

#include "LoopModel.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

static int64_t getBytes(Operation *fill) { return getSlotBytes(fill->getResultTypes()[0]); }

static SmallVector<Operation *> getReaders(Operation *fill) {
  return llvm::map_to_vector(fill->getUsers(), [&](Operation *user) {
    return fill->getBlock()->findAncestorOpInBlock(*user);
  });
}

/// Whether program order is done with the tile of `fill` before it comes to `later`.
static bool endsBefore(Operation *fill, Operation *later) {
  return llvm::all_of(getReaders(fill), [&](Operation *op) { return op->isBeforeInBlock(later); });
}

bool LoopModel::runsAhead(Operation *fill) const {
  if (endsTransit(fill)) {
    Operation *source = fill->getOperand(0).getDefiningOp();
    return isTransit(source) ? stagesTransits && free.contains(source) : runsAhead(source);
  }
  return isa<FetchOp>(fill) && free.contains(fill);
}

void LoopModel::planArena() {
  auto fills = llvm::filter_to_vector(llvm::make_pointer_range(*loop.getBody()), fillsShared);
  int64_t ahead = 0, all = 0, peak = 0;
  auto measure = [&] {
    ahead = all = peak = 0;
    for (Operation *fill : fills) {
      (runsAhead(fill) ? ahead : all) += getBytes(fill);
      int64_t live = 0;
      for (Operation *other : fills)
        if (!runsAhead(other) && !fill->isBeforeInBlock(other) && !endsBefore(other, fill))
          live += getBytes(other);
      peak = std::max(peak, live);
    }
  };
  stagesTransits = llvm::any_of(free, isTransit);
  measure();
  if (stagesTransits && ahead + peak > problem.sharedBytes) {
    stagesTransits = false;
    measure();
  }
  if (ahead + all <= problem.sharedBytes) {
    problem.sharedBytes -= all;
    return;
  }

  // No two tiles may then be in memory together that are not in program order.
  problem.sharedBytes = std::max<int64_t>(problem.sharedBytes - peak, 0);
  coarse = true;
  for (Operation *fill : fills)
    for (Operation *later : fills)
      if (!runsAhead(fill) && !runsAhead(later) && endsBefore(fill, later))
        for (Operation *reader : getReaders(fill))
          incoming[later].push_back({reader, later, 0});
}
