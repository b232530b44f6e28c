// -aref-size-rings

#include "Arena.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/Transforms/Passes.h"
#include "raddle/Dialect/Aref/Transforms/Schedule.h"
#include "raddle/Dialect/TileGPU/IR/Geometry.h"

namespace raddle::aref {
#define GEN_PASS_DEF_AREFSIZERINGSPASS
#include "raddle/Dialect/Aref/Transforms/ArefPasses.h.inc"
} // namespace raddle::aref

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;

/// Beyond this, more slots hide no more latency.
static constexpr uint64_t kInnerSlots = 8;
/// A ring filled once for each grid tile only needs to hold the next tile's.
static constexpr uint64_t kOuterSlots = 2;

namespace {
struct SizeRings : aref::impl::ArefSizeRingsPassBase<SizeRings> {
  void runOnOperation() override;
};
} // namespace

/// Gives rings in tensor memory what the solver asked for, and then a second slot each, so that the
/// matrix unit can go on while a sum is read.
static LogicalResult sizeTensorRings(ArrayRef<CreateOp> all, const Target &target, int64_t &bytes) {
  auto getColumns = [&](CreateOp ring) { return getSlotColumns(ring.getType(), target); };
  auto rings = llvm::filter_to_vector(all, getColumns);
  int64_t spare = target.matrix.columns;
  for (CreateOp ring : rings)
    spare -= getColumns(ring) * ring.getDepthAttr().getInt();
  if (spare < 0) {
    CreateOp largest = *std::ranges::max_element(rings, {}, getColumns);
    return largest.emitError("the kernel needs ")
           << target.matrix.columns - spare << " columns of tensor memory, " << -spare
           << " more than the " << target.matrix.columns << " that " << target.name
           << " has; the largest part is the ring of this tile, with " << largest.getDepth()
           << " x " << getColumns(largest) << " columns; use narrower tiles, since each started "
           << target.matrix.m
           << " rows take all their columns, or give sums that follow each other one shape, so "
              "that they share";
  }
  for (bool wished : {true, false}) {
    for (CreateOp ring : rings) {
      auto wish = ring->getAttrOfType<IntegerAttr>(kSlotsAttr);
      uint64_t depth = wished ? (wish ? wish.getInt() : 1) : (ring.getElastic() ? kOuterSlots : 1);
      while (ring.getDepth() < depth && getColumns(ring) <= spare &&
             bytes + 2 * target.barrierBytes <= target.sharedBytes) {
        spare -= getColumns(ring);
        bytes += 2 * target.barrierBytes;
        ring.setDepth(ring.getDepth() + 1);
      }
    }
  }
  for (CreateOp ring : rings) {
    ring.setElastic(false);
    ring->removeAttr(kSlotsAttr);
  }
  return success();
}

void SizeRings::runOnOperation() {
  func::FuncOp kernel = getOperation();
  const Target *target = tilegpu::requireTarget(kernel);
  if (!target)
    return signalPassFailure();
  // With one role the schedule has set the depths, and -aref-synchronize finds the memory.
  if (!target->hasRoles())
    return;
  auto getSlotCost = [&](CreateOp ring) {
    return getSlotBytes(ring.getType()) + 2 * target->barrierBytes;
  };
  auto getCost = [&](CreateOp ring) { return getSlotCost(ring) * ring.getDepthAttr().getInt(); };

  auto rings = llvm::to_vector(kernel.getOps<CreateOp>());
  int64_t used = llvm::sum_of(llvm::map_range(rings, getCost), int64_t{0});
  SmallVector<RoleAttr> roles = getRoles(kernel);
  kernel.walk([&](tilegpu::AllocOp alloc) { used += alloc.getBytesAttr().getInt(); });
  for (TurnsOp turns : kernel.getOps<TurnsOp>())
    for (int64_t role : turns.getRoles())
      used += roles[role].getGroups() * target->barrierBytes;
  // Tensor memory is taken through a word of shared memory, and given back after a barrier.
  used += contains<tilegpu::TensorDotOp>(kernel) ? 2 * target->barrierBytes : 0;
  if (failed(sizeTensorRings(rings, *target, used)))
    return signalPassFailure();

  if (used > target->sharedBytes && !rings.empty()) {
    reportShortage(rings, used, *target);
    return signalPassFailure();
  }

  // First what the solver asked for, a slot at a time so that no loop takes all.
  for (bool granted = true; std::exchange(granted, false);) {
    for (CreateOp ring : rings) {
      auto wish = ring->getAttrOfType<IntegerAttr>(kSlotsAttr);
      if (!wish || wish.getInt() <= ring.getDepthAttr().getInt() ||
          used + getSlotCost(ring) > target->sharedBytes)
        continue;
      used += getSlotCost(ring);
      ring.setDepth(ring.getDepth() + 1);
      granted = true;
    }
  }
  for (bool inner : {true, false}) {
    auto group = llvm::filter_to_vector(rings, [&](CreateOp ring) {
      return ring.getElastic() && inner == llvm::any_of(ring->getUsers(), [](Operation *user) {
                                    return static_cast<bool>(getInnerLoop(user));
                                  });
    });
    // Rings that one loop drains together are only as good as the shallowest.
    for (uint64_t depth = 2; depth <= (inner ? kInnerSlots : kOuterSlots); ++depth) {
      auto shallow =
          llvm::filter_to_vector(group, [&](CreateOp r) { return r.getDepth() < depth; });
      int64_t cost = llvm::sum_of(llvm::map_range(shallow, getSlotCost), int64_t{0});
      if (used + cost > target->sharedBytes)
        break;
      used += cost;
      for (CreateOp ring : shallow)
        ring.setDepth(depth);
    }
  }
  for (CreateOp ring : rings) {
    ring.setElastic(false);
    ring->removeAttr(kSlotsAttr);
  }

  // With room for all its boxes, a store never waits for the engine.
  kernel.walk([&](tilegpu::BufferedStoreOp store) {
    auto buffer = store.getBuffer().getDefiningOp<tilegpu::AllocOp>();
    if (!buffer || store.getPath() != tilegpu::CopyPath::Engine)
      return;
    int64_t box = tilegpu::getBytesPerStoreBox(store.getValue().getType());
    int64_t bytes = buffer.getBytesAttr().getInt();
    int64_t boxes =
        std::min(tilegpu::countStoreBoxes(store), (target->sharedBytes - used + bytes) / box);
    if (boxes * box > bytes) {
      used += boxes * box - bytes;
      buffer.setBytes(boxes * box);
    }
  });
}
