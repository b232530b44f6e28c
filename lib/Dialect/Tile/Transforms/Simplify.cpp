// -tile-simplify

#include "raddle/Dialect/Tile/Transforms/Passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace raddle::tile {
#define GEN_PASS_DEF_TILESIMPLIFYPASS
#include "raddle/Dialect/Tile/Transforms/TilePasses.h.inc"
} // namespace raddle::tile

using namespace mlir;
using namespace raddle::tile;

static LogicalResult accumulateInDot(arith::AddFOp add, PatternRewriter &rewriter) {
  // An addition with a place of its own is meant to be a step of its own.
  if (!add->getDiscardableAttrs().empty())
    return failure();
  for (unsigned side : {1U, 0U}) {
    auto dot = add->getOperand(side).getDefiningOp<DotOp>();
    if (!dot || !dot->hasOneUse() || dot->getBlock() != add->getBlock() ||
        !matchPattern(dot.getAcc(), m_AnyZeroFloat()))
      continue;
    rewriter.moveOpBefore(dot, add);
    rewriter.modifyOpInPlace(dot, [&] { dot.getAccMutable().assign(add->getOperand(1 - side)); });
    rewriter.replaceOp(add, dot);
    return success();
  }
  return failure();
}

static LogicalResult widenSum(ReduceOp reduce, PatternRewriter &rewriter) {
  if (reduce.getKind() != Reduction::Sum ||
      !isa<Float16Type, BFloat16Type>(reduce.getType().getElementType()))
    return failure();
  auto widen = [&](RankedTensorType type) { return type.clone(rewriter.getF32Type()); };
  Value source = arith::ExtFOp::create(rewriter, reduce.getLoc(),
                                       widen(reduce.getSource().getType()), reduce.getSource());
  auto sum = ReduceOp::create(rewriter, reduce.getLoc(), widen(reduce.getType()), Reduction::Sum,
                              source, reduce.getAxis());
  sum->setDiscardableAttrs(reduce->getDiscardableAttrDictionary());
  rewriter.replaceOpWithNewOp<arith::TruncFOp>(reduce, reduce.getType(), sum);
  return success();
}

namespace {
struct Simplify : raddle::tile::impl::TileSimplifyPassBase<Simplify> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(accumulateInDot).add(widenSum);
    GreedyRewriteConfig config;
    config.setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
    // The program is valid after every rewrite, so it does not matter whether they converged.
    (void)applyPatternsGreedily(getOperation(), std::move(patterns), config);

    IRRewriter rewriter(&getContext());
    eliminateCommonSubExpressions(rewriter, getAnalysis<DominanceInfo>(), getOperation());
  }
};
} // namespace
