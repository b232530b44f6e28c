// -aref-verify-protocol

#include "raddle/Analysis/Protocol.h"
#include "raddle/Dialect/Aref/Transforms/Passes.h"

namespace raddle::aref {
#define GEN_PASS_DEF_AREFVERIFYPROTOCOLPASS
#include "raddle/Dialect/Aref/Transforms/ArefPasses.h.inc"
} // namespace raddle::aref

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;

namespace {
struct VerifyProtocol : aref::impl::ArefVerifyProtocolPassBase<VerifyProtocol> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    bool expanded = kernel->hasAttr(kExpandedAttr);
    WalkResult result = kernel.walk([&](ParallelOp parallel) -> WalkResult {
      return expanded ? protocol::verifyEachRole(parallel) : protocol::verify(parallel);
    });
    if (result.wasInterrupted())
      return signalPassFailure();
    if (expanded)
      emitRemark(kernel.getLoc())
          << "the protocol between the roles is not proved, because their stages are already "
             "expanded; for a proof, compile the IR from before -aref-pipeline";
    markAllAnalysesPreserved();
  }
};
} // namespace
