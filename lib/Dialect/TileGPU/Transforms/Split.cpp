// -tilegpu-split

#include "Clusters.h"
#include "GroupCount.h"
#include "Splitter.h"

#include "raddle/Dialect/TileGPU/Transforms/Passes.h"

namespace raddle::tilegpu {
#define GEN_PASS_DEF_TILEGPUSPLITPASS
#include "raddle/Dialect/TileGPU/Transforms/TileGPUPasses.h.inc"
} // namespace raddle::tilegpu

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

namespace {
struct Split : tilegpu::impl::TileGPUSplitPassBase<Split> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = requireTarget(kernel);
    if (!target || failed(checkKernel(kernel)))
      return signalPassFailure();
    bool hasLayouts = false;
    forEachValue(kernel, [&](Value value) {
      hasLayouts |=
          hasLayout(value.getType()) || isa<SharedType, TmemType, SumType>(value.getType());
    });
    bool hasScales = kernel
                         .walk([&](tile::DotOp dot) -> WalkResult {
                           return success(dot.getScales().empty() || target->matrix.scaleBlock);
                         })
                         .wasInterrupted();
    if (hasLayouts || hasScales ||
        contains<tile::GridOp, aref::ParallelOp, scf::WhileOp, tile::ReshapeOp, tile::SliceOp,
                 tile::ConcatOp, tile::ScanOp, tile::SortOp>(kernel)) {
      kernel.emitError("splitting needs a kernel that is expanded, whose grid is mapped, and that "
                       "has no layouts or roles yet");
      return signalPassFailure();
    }
    FailureOr<int64_t> groups = chooseGroupCount(kernel, *target);
    if (failed(groups))
      return signalPassFailure();
    kernel->setAttr(kGroupsAttr, Builder(&getContext()).getI64IntegerAttr(*groups));
    Splitter(kernel, *target, *groups).run();
    if (target->hasTensorMemory())
      pairDots(kernel, *target);
  }
};
} // namespace
