// -tilegpu-allocate

#include "raddle/Dialect/TileGPU/Transforms/Passes.h"

namespace raddle::tilegpu {
#define GEN_PASS_DEF_TILEGPUALLOCATEPASS
#include "raddle/Dialect/TileGPU/Transforms/TileGPUPasses.h.inc"
} // namespace raddle::tilegpu

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

namespace {
struct Allocate : tilegpu::impl::TileGPUAllocatePassBase<Allocate> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = requireTarget(kernel);
    if (!target)
      return signalPassFailure();

    // Sizes are multiples of their alignments, so in this order there are no gaps.
    SmallVector<AllocOp> allocs;
    kernel.walk([&](AllocOp alloc) { allocs.push_back(alloc); });
    llvm::stable_sort(allocs,
                      [](AllocOp a, AllocOp b) { return a.getAlignment() > b.getAlignment(); });
    uint64_t end = 0;
    for (AllocOp alloc : allocs) {
      end = llvm::alignTo(end, alloc.getAlignment());
      alloc.setOffset(end);
      end = llvm::SaturatingAdd(end, alloc.getBytes());
      if (std::cmp_greater(end, target->sharedBytes)) {
        alloc.emitError("this allocation ends ")
            << end - target->sharedBytes << " bytes past the " << target->sharedBytes
            << " bytes of shared memory that " << target->name << " has";
        return signalPassFailure();
      }
    }
    kernel->setAttr(kSharedBytesAttr,
                    Builder(&getContext()).getI64IntegerAttr(static_cast<int64_t>(end)));
  }
};
} // namespace
