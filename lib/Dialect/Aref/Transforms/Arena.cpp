// Lets rings share memory, where one role uses them all.

#include "Arena.h"

#include "raddle/Analysis/ValueFlow.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

/// One pass over the banks of any chip, so that a swizzle finds them where it expects.
static constexpr int64_t kRingAlignment = 2 * kBankLineBytes;

int64_t aref::getBytes(CreateOp ring) {
  return ring.getDepthAttr().getInt() * getSlotBytes(ring.getType());
}

void aref::reportShortage(ArrayRef<CreateOp> rings, int64_t used, const Target &target) {
  CreateOp ring = *std::ranges::max_element(rings, {}, getBytes);
  Operation *largest = ring;
  int64_t bytes = getBytes(ring);
  ring->getParentOfType<func::FuncOp>().walk([&](AllocOp alloc) {
    if (int64_t own = alloc.getBytesAttr().getInt(); own > bytes) {
      largest = alloc;
      bytes = own;
    }
  });
  int64_t excess = used - target.sharedBytes;
  InFlightDiagnostic error = largest->emitError("the kernel needs ")
                             << used << " bytes of shared memory, " << excess << " more than the "
                             << target.sharedBytes << " that " << target.name
                             << " has; the largest part is ";
  if (isa<AllocOp>(largest)) {
    error << "this local array, with " << bytes << " bytes; make it smaller";
    return;
  }
  int64_t spare = 0;
  for (CreateOp each : rings)
    spare += getBytes(each) - getSlotBytes(each.getType());
  error << "the ring of this tile, with " << ring.getDepth() << " x "
        << getSlotBytes(ring.getType()) << " bytes; use a smaller tile"
        << (spare >= excess ? " or fewer stages" : "");
}

static int64_t getAllocatedBytes(Operation *kernel) {
  int64_t bytes = 0;
  kernel->walk([&](AllocOp alloc) { bytes += alloc.getBytesAttr().getInt(); });
  return bytes;
}

using Pairs = DenseSet<std::pair<Operation *, Operation *>>;

/// For each ring, its slots that are full and those that are borrowed.
using Held = DenseMap<Operation *, std::pair<int64_t, int64_t>>;

/// Also checks that the counts stay within the ring, and are the same on every path.
static LogicalResult findTogether(Block &block, Held &held, Pairs &together) {
  for (Operation &op : block) {
    if (isa<PutOp, GetOp, ConsumedOp>(op)) {
      auto ring = op.getOperand(0).getDefiningOp<CreateOp>();
      if (!held.contains(ring))
        return op.emitOpError("needs a ring that is made at the top of the kernel");
      for (auto [other, slots] : held)
        if (isa<PutOp>(op) && slots.first + slots.second)
          together.insert(std::minmax<Operation *>({ring, other}));
      auto &[full, borrowed] = held[ring];
      full += isa<PutOp>(op) - isa<GetOp>(op);
      borrowed += isa<GetOp>(op) - isa<ConsumedOp>(op);
      if (full < 0 || borrowed < 0 || full + borrowed > ring.getDepthAttr().getInt())
        return op.emitOpError("would wait for its own role");
    } else if (op.getNumRegions()) {
      Held other = held;
      if (failed(findTogether(op.getRegion(0).front(), held, together)) ||
          (isa<scf::IfOp>(op) && !op.getRegion(1).empty() &&
           failed(findTogether(op.getRegion(1).front(), other, together))))
        return failure();
      if (held != other)
        return op.emitOpError("leaves different slots in use on different paths");
    }
  }
  return success();
}

LogicalResult aref::placeRings(func::FuncOp kernel, ParallelOp role, const Target &target) {
  auto rings = llvm::to_vector(kernel.getOps<CreateOp>());
  Pairs together;
  Held held;
  for (CreateOp ring : rings)
    held[ring] = {0, 0};
  if (failed(findTogether(role.getBodies().front().front(), held, together)))
    return failure();

  std::ranges::stable_sort(rings, std::greater(), getBytes);
  SmallVector<std::pair<int64_t, CreateOp>> placed;
  int64_t end = 0;
  for (CreateOp ring : rings) {
    int64_t offset = 0;
    for (auto [start, other] : placed)
      if (together.contains(std::minmax<Operation *>({ring, other})) &&
          start < offset + getBytes(ring))
        offset = std::max<int64_t>(offset, llvm::alignTo(start + getBytes(other), kRingAlignment));
    placed.insert(llvm::partition_point(placed, [&](auto entry) { return entry.first <= offset; }),
                  {offset, ring});
    end = std::max(end, offset + getBytes(ring));
  }
  if (int64_t used = end + getAllocatedBytes(kernel); end && used > target.sharedBytes) {
    reportShortage(rings, used, target);
    return failure();
  }
  for (auto [offset, ring] : placed)
    ring.setOffset(offset);
  return success();
}

int64_t aref::getRoomInArena(scf::ForOp loop, const Target &target) {
  auto kernel = loop->getParentOfType<func::FuncOp>();
  int64_t room = target.sharedBytes - getAllocatedBytes(kernel);
  kernel.walk([&](Operation *fill) {
    if (!fillsShared(fill) || fill->getBlock() == loop.getBody())
      return;
    Operation *step = fill->getBlock()->findAncestorOpInBlock(*loop);
    bool across =
        step && fill->isBeforeInBlock(step) && llvm::any_of(fill->getUsers(), [&](Operation *user) {
          return !fill->getBlock()->findAncestorOpInBlock(*user)->isBeforeInBlock(step);
        });
    if (across || loop->isAncestor(fill))
      room -= getSlotBytes(fill->getResultTypes()[0]);
  });
  return room;
}
