// -tilegpu-order-memory

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/IR/Aref.h"
#include "raddle/Dialect/TileGPU/Transforms/Passes.h"

namespace raddle::tilegpu {
#define GEN_PASS_DEF_TILEGPUORDERMEMORYPASS
#include "raddle/Dialect/TileGPU/Transforms/TileGPUPasses.h.inc"
} // namespace raddle::tilegpu

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;
using tile::AccessOpInterface;

static bool isEngineStore(Operation *op) {
  auto store = dyn_cast<BufferedStoreOp>(op);
  return store && store.getPath() == CopyPath::Engine;
}

/// Whether one of the access's offsets follows the loop's counter, in steps that clear its tile.
static bool movesOn(Operation *op, scf::ForOp loop) {
  auto access = dyn_cast<tile::BoxOpInterface>(op);
  if (!access || !access.getRows().empty())
    return false;
  for (auto view = access.getArray().getDefiningOp<tile::ViewOp>(); view;
       view = view.getSource().getDefiningOp<tile::ViewOp>())
    if (!loop.isDefinedOutsideOfLoop(view.getStart()))
      return false;
  for (auto [length, axis] : llvm::zip(access.getTileType().getShape(), access.getArrayAxes())) {
    Value offset = access.getOffsets()[axis];
    if (auto sum = offset.getDefiningOp<arith::AddIOp>()) {
      if (loop.isDefinedOutsideOfLoop(sum.getLhs()))
        offset = sum.getRhs();
      else if (loop.isDefinedOutsideOfLoop(sum.getRhs()))
        offset = sum.getLhs();
    }
    if (auto widened = offset.getDefiningOp<arith::IndexCastOp>())
      offset = widened.getIn();
    if (offset == loop.getInductionVar() && getConstantIntValue(loop.getStep()) >= length)
      return true;
  }
  return false;
}

/// Whether a loop of the program can run `second` and then, on the same elements, `first`.
static bool shareLoop(AccessOpInterface first, AccessOpInterface second) {
  for (scf::ForOp loop = getInnerLoop(first); loop; loop = getInnerLoop(loop))
    if (loop->isAncestor(second) && !(first == second && movesOn(first, loop)))
      return true;
  // Once its stages are expanded, a trip of the grid's loop goes on with the last one's iteration.
  for (auto loop = first->getParentOfType<scf::ForOp>(); loop && first != second;
       loop = loop->getParentOfType<scf::ForOp>())
    if (loop->hasAttr(aref::kExpandedAttr) && loop->isAncestor(second))
      return true;
  return false;
}

/// Whether `op` only adds, so that its order among other such ops does not matter.
static bool onlyAdds(Operation *op) {
  return isAddingStore(op) || (isa<tile::AtomicAddOp>(op) && op->use_empty());
}

/// Whether every path to `op` from one of `hazards` already passes one of `barriers`.
static bool isShielded(Operation *op, ArrayRef<Operation *> hazards,
                       const DenseSet<Operation *> &barriers) {
  auto holdsHazard = [&](Operation *outer) {
    return llvm::any_of(hazards, [&](Operation *hazard) { return outer->isAncestor(hazard); });
  };
  for (Operation *before = op->getPrevNode(); before; before = before->getPrevNode()) {
    if (barriers.contains(before))
      return true;
    if (holdsHazard(before))
      return false;
  }
  Operation *parent = op->getParentOp();
  return (isa<scf::IfOp>(parent) || (isa<scf::ForOp>(parent) && !holdsHazard(parent))) &&
         isShielded(parent, hazards, barriers);
}

static void orderRole(Block &role) {
  SmallVector<AccessOpInterface> accesses;
  role.walk([&](AccessOpInterface access) { accesses.push_back(access); });

  DenseSet<Operation *> barriers;
  for (auto [index, access] : llvm::enumerate(accesses)) {
    SmallVector<Operation *> hazards;
    bool byEngine = false;
    for (auto [otherIndex, other] : llvm::enumerate(accesses)) {
      if (!mayConflict(other, access) || (onlyAdds(other) && onlyAdds(access)) ||
          (otherIndex >= index && !shareLoop(access, other)))
        continue;
      hazards.push_back(other);
      byEngine |= isEngineStore(other) || isEngineStore(access);
    }
    // The next iteration of the grid takes over the memory of an on-chip array.
    bool conflicts = isa<FillOp>(*access) || byEngine ||
                     (!hazards.empty() && !isShielded(access, hazards, barriers));
    // A store through a slot waits for the slot's readers, and the slot's next fetch for the store.
    auto buffered = dyn_cast<BufferedStoreOp>(*access);
    if (buffered && isa<SharedType>(buffered.getBuffer().getType())) {
      conflicts = true;
      OpBuilder after(access->getBlock(), std::next(access->getIterator()));
      if (isEngineStore(access))
        DrainOp::create(after, access.getLoc(), /*buffers=*/true);
    }
    OpBuilder builder(access);
    if (byEngine)
      DrainOp::create(builder, access.getLoc(), /*buffers=*/false);
    if (conflicts)
      barriers.insert(SyncOp::create(builder, access.getLoc(), Scope::Role));
  }

  // The engine must not read the shared memory of a block that has exited.
  if (auto *store = llvm::find_if(accesses, isEngineStore); store != accesses.end()) {
    auto builder = OpBuilder::atBlockEnd(&role);
    DrainOp::create(builder, store->getLoc(), /*buffers=*/true);
  }
}

namespace {
struct OrderMemory : tilegpu::impl::TileGPUOrderMemoryPassBase<OrderMemory> {
  void runOnOperation() override {
    getOperation().walk([](aref::ParallelOp parallel) {
      for (Region &role : parallel.getBodies())
        orderRole(role.front());
    });
  }
};
} // namespace
