// -tile-simplify

#include "FindBoxes.h"

#include "raddle/Analysis/IndexFacts.h"
#include "raddle/Dialect/Tile/Transforms/Passes.h"
#include "raddle/Support/Int.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace raddle::tile {
#define GEN_PASS_DEF_TILESIMPLIFYPASS
#include "raddle/Dialect/Tile/Transforms/TilePasses.h.inc"
} // namespace raddle::tile

using namespace mlir;
using namespace raddle;
using namespace raddle::tile;

template <typename Add>
static LogicalResult accumulateInDot(Add add, PatternRewriter &rewriter) {
  // An addition with a place of its own is meant to be a step of its own.
  if (!add->getDiscardableAttrs().empty())
    return failure();
  for (unsigned side : {1U, 0U}) {
    auto dot = add->getOperand(side).template getDefiningOp<DotOp>();
    if (!dot || !dot->hasOneUse() || dot->getBlock() != add->getBlock() ||
        !(matchPattern(dot.getAcc(), m_AnyZeroFloat()) || matchPattern(dot.getAcc(), m_Zero())))
      continue;
    rewriter.moveOpBefore(dot, add);
    rewriter.modifyOpInPlace(dot, [&] { dot.getAccMutable().assign(add->getOperand(1 - side)); });
    rewriter.replaceOp(add, dot);
    return success();
  }
  return failure();
}

template <typename Op>
static LogicalResult widenSum(Op reduce, PatternRewriter &rewriter) {
  if (reduce.getKind() != Reduction::Sum ||
      !isa<Float16Type, BFloat16Type>(reduce.getType().getElementType()))
    return failure();
  auto widen = [&](RankedTensorType type) { return type.clone(rewriter.getF32Type()); };
  Value source = arith::ExtFOp::create(rewriter, reduce.getLoc(),
                                       widen(reduce.getSource().getType()), reduce.getSource());
  auto sum = Op::create(rewriter, reduce.getLoc(), widen(reduce.getType()), Reduction::Sum, source,
                        reduce.getAxis());
  sum->setDiscardableAttrs(reduce->getDiscardableAttrDictionary());
  rewriter.replaceOpWithNewOp<arith::TruncFOp>(reduce, reduce.getType(), sum);
  return success();
}

/// Next to its load, a cast can be done on the way to shared memory, where a dot transposes for
/// free.
template <typename Cast>
static LogicalResult widenBeforeTransposing(Cast cast, PatternRewriter &rewriter) {
  auto transpose = cast.getIn().template getDefiningOp<TransposeOp>();
  if (!transpose || !transpose->hasOneUse() || !transpose->getDiscardableAttrs().empty() ||
      !transpose.getSource().template getDefiningOp<LoadOp>())
    return failure();
  Operation *wide = rewriter.clone(*cast);
  wide->setOperand(0, transpose.getSource());
  wide->getResult(0).setType(transpose.getSource().getType().clone(getElementTypeOrSelf(cast)));
  rewriter.replaceOpWithNewOp<TransposeOp>(cast, cast.getType(), wide->getResult(0),
                                           transpose.getPermutation());
  return success();
}

static Value negate(Value value, PatternRewriter &rewriter) {
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  if (!broadcast)
    return arith::NegFOp::create(rewriter, value.getLoc(), value);
  return BroadcastOp::create(rewriter, value.getLoc(), value.getType(),
                             negate(broadcast.getSource(), rewriter), broadcast.getAlong());
}

static bool mayContract(Operation *op) {
  auto flags = cast<arith::ArithFastMathInterface>(op).getFastMathFlagsAttr();
  return flags && arith::bitEnumContainsAll(flags.getValue(), arith::FastMathFlags::contract);
}

template <typename Sum>
static LogicalResult fuseProduct(Sum sum, PatternRewriter &rewriter) {
  for (unsigned side : {0U, 1U}) {
    auto product = sum->getOperand(side).template getDefiningOp<arith::MulFOp>();
    if (!product || !product->hasOneUse() || product->getBlock() != sum->getBlock() ||
        !product->getDiscardableAttrs().empty() || !mayContract(sum) || !mayContract(product))
      continue;
    Value factor = product.getRhs(), term = sum->getOperand(1 - side);
    if (Value &subtracted = side ? factor : term; isa<arith::SubFOp>(sum))
      subtracted = negate(subtracted, rewriter);
    auto fused = math::FmaOp::create(rewriter, sum.getLoc(), product.getLhs(), factor, term);
    fused->setDiscardableAttrs(sum->getDiscardableAttrDictionary());
    rewriter.replaceOp(sum, fused);
    return success();
  }
  return failure();
}

/// As arithmetic, a view's extent has a range, and needs nothing of an on-chip array's role.
static LogicalResult measureView(memref::DimOp dim, PatternRewriter &rewriter) {
  auto view = dim.getSource().getDefiningOp<ViewOp>();
  if (!view || !dim.getConstantIndex())
    return failure();
  ImplicitLocOpBuilder builder(dim.getLoc(), rewriter);
  Int extent(builder, builder.createOrFold<memref::DimOp>(view.getSource(), dim.getIndex()));
  if (dim.getConstantIndex() == view.getAxis()) {
    Int start = extent.min(view.getStart()).max(0);
    extent = (extent.min(view.getStop()).max(0) - start).max(0);
  }
  rewriter.replaceOp(dim, Value(extent));
  return success();
}

/// A shift by a tile clamps its counts, which those that come from a range seldom need.
static void dropIdleClamps(Operation *kernel) {
  SmallVector<arith::MinUIOp> clamps;
  kernel->walk([&](arith::MinUIOp clamp) {
    if (isa<RankedTensorType>(clamp.getType()))
      clamps.push_back(clamp);
  });
  if (clamps.empty())
    return;
  IndexFacts facts(kernel);
  for (arith::MinUIOp clamp : clamps)
    if (auto [least, most] = facts.getRange(clamp.getLhs());
        least >= 0 && most <= facts.getRange(clamp.getRhs()).first)
      clamp.replaceAllUsesWith(clamp.getLhs());
}

namespace {
struct Simplify : raddle::tile::impl::TileSimplifyPassBase<Simplify> {
  void runOnOperation() override {
    dropIdleClamps(getOperation());
    RewritePatternSet patterns(&getContext());
    patterns.add(accumulateInDot<arith::AddFOp>).add(accumulateInDot<arith::AddIOp>);
    patterns.add(widenSum<ReduceOp>).add(widenSum<ScanOp>).add(measureView);
    patterns.add(fuseProduct<arith::AddFOp>).add(fuseProduct<arith::SubFOp>);
    patterns.add(widenBeforeTransposing<arith::ExtFOp>).add(widenBeforeTransposing<arith::ExtSIOp>);
    patterns.add(widenBeforeTransposing<arith::ExtUIOp>);
    addBoxPatterns(patterns);
    GreedyRewriteConfig config;
    config.setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
    // The program is valid after every rewrite, so it does not matter whether they converged.
    (void)applyPatternsGreedily(getOperation(), std::move(patterns), config);
    // What the assembler would fuse later could depend on the schedule.
    getOperation().walk([](arith::MulFOp product) {
      product.setFastmath(
          arith::bitEnumClear(product.getFastmath(), arith::FastMathFlags::contract));
    });

    IRRewriter rewriter(&getContext());
    eliminateCommonSubExpressions(rewriter, getAnalysis<DominanceInfo>(), getOperation());
  }
};
} // namespace
