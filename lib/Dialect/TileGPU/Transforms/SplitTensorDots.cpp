// Rewrites dots for a matrix unit that sums in tensor memory.
//
// Every sum there starts from zero, and threads add it to what the program has in registers. So no
// tile is ever changed by two roles. Like dots that follow each other share a sum, and so do the
// steps of a loop if nothing else looks at their accumulator.

#include "Splitter.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/IR/Aref.h"
#include "raddle/Dialect/TileGPU/IR/TensorDots.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

namespace {
/// A tile that is `base`, or zero if that is null, plus a closed sum that nothing else reads.
struct Total {
  Value base;
  CloseOp close;
};
} // namespace

static bool isZero(Value tile) {
  return matchPattern(tile, m_PosZeroFloat()) || matchPattern(tile, m_Zero());
}

static std::optional<Total> findTotal(Value tile) {
  Value base;
  if (Operation *add = tile.getDefiningOp(); isa_and_present<arith::AddFOp, arith::AddIOp>(add)) {
    base = add->getOperand(0);
    tile = add->getOperand(1);
    if (!tile.hasOneUse() || tile.getParentBlock() != add->getBlock())
      return std::nullopt;
  }
  auto read = tile.getDefiningOp<ReadOp>();
  auto close = read ? read.getSource().getDefiningOp<CloseOp>() : nullptr;
  return close && close->getBlock() == read->getBlock() ? std::optional(Total{base, close})
                                                        : std::nullopt;
}

static Value readTotal(OpBuilder &builder, Total total) {
  Location loc = total.close.getLoc();
  Value sum = ReadOp::create(builder, loc, total.close.getType().getValue(), total.close);
  if (!total.base || isZero(total.base))
    return sum;
  if (isa<FloatType>(getElementTypeOrSelf(sum)))
    return arith::AddFOp::create(builder, loc, total.base, sum);
  return arith::AddIOp::create(builder, loc, total.base, sum);
}

Value Splitter::inTensorMemory(Value tile, const RegisterLayout &layout) {
  Value source = as(tile, layout);
  auto type = TmemType::get(tile.getContext(), cast<RankedTensorType>(source.getType()));
  Value &staged = forms[{tile, type}];
  OpBuilder after(tile.getContext());
  after.setInsertionPointAfterValue(source);
  return staged = staged ? staged : StageOp::create(after, source.getLoc(), type, source);
}

void Splitter::rewriteTensorDot(tile::DotOp dot) {
  Operand a = getOperand(dot, 0), b = getOperand(dot, 1);
  auto layout = registerOperands.find(dot);
  bool sharedA = layout == registerOperands.end();
  Value x = sharedA ? inShared(a.form) : inTensorMemory(dot.getA(), layout->second);
  Value y = inShared(b.form), sum;
  auto scales = llvm::map_to_vector(dot.getScales(), [&](Value tile) {
    return inTensorMemory(tile, getScaleLayout(target, cast<ShapedType>(tile.getType()), groups));
  });
  Total total{as(dot.getAcc(), getAccumulatorLayout(target, dot, groups)), {}};

  aref::Place place = aref::getPlace(dot);
  auto earlier = dot.getAcc().getDefiningOp<tile::DotOp>();
  std::optional<Total> sofar = findTotal(total.base);
  if (sofar && earlier && earlier->hasOneUse() && canShareSum(earlier, dot) &&
      earlier->getBlock() == dot->getBlock() && aref::getPlace(earlier).role == place.role &&
      aref::getPlace(earlier).stage == place.stage) {
    total.base = sofar->base;
    sum = sofar->close.getSum();
  } else {
    auto type = SumType::get(dot.getContext(), cast<RankedTensorType>(total.base.getType()));
    sum = OpenOp::create(builder, dot.getLoc(), type, /*place=*/Value());
    aref::setPlace(sum.getDefiningOp(), place);
  }
  auto product =
      TensorDotOp::create(builder, dot.getLoc(), x, y, sum, scales, sharedA && a.transposed,
                          b.transposed, dot.getUnsignedA(), dot.getUnsignedB());
  total.close = CloseOp::create(builder, dot.getLoc(), product);
  aref::setPlace(product, place);
  aref::setPlace(total.close, place);
  primary[dot] = convert(readTotal(builder, total), layouts.get(dot));
}

/// The total that `tile` is if its loop ran, and whether that did; null if it always does. Where it
/// did not, the tile is the total's base.
static std::optional<std::pair<Total, Value>> findGuardedTotal(Value tile) {
  auto guard = tile.getDefiningOp<scf::IfOp>();
  if (!guard) {
    std::optional<Total> total = findTotal(tile);
    return total ? std::optional(std::pair(*total, Value())) : std::nullopt;
  }
  // An arm of the program's own has its dots inside it.
  Operation *add = guard.thenYield().getOperand(0).getDefiningOp();
  if (guard.getNumResults() != 1 || !isa_and_present<arith::AddFOp, arith::AddIOp>(add) ||
      guard.thenBlock()->getOperations().size() != 3 || !llvm::hasSingleElement(*guard.elseBlock()))
    return std::nullopt;
  auto read = add->getOperand(1).getDefiningOp<ReadOp>();
  auto close = read ? read.getSource().getDefiningOp<CloseOp>() : nullptr;
  if (!close || read->getParentOp() != guard || !close.getSum().getDefiningOp<scf::ForOp>() ||
      add->getOperand(0) != guard.elseYield().getOperand(0))
    return std::nullopt;
  return std::pair(Total{add->getOperand(0), close}, guard.getCondition());
}

/// Gives the loop, which it may replace.
static scf::ForOp carrySum(scf::ForOp loop, size_t index) {
  BlockArgument variable = loop.getRegionIterArgs()[index];
  OpOperand *next = loop.getTiedLoopYieldedValue(variable);
  std::optional<std::pair<Total, Value>> found = findGuardedTotal(next->get());
  if (!found)
    return loop;
  Total total = found->first;
  Value innerRan = found->second;
  if (total.base != variable || !variable.hasNUses(innerRan ? 2 : 1) || !next->get().hasOneUse() ||
      total.close->getBlock() != loop.getBody() || !total.close->hasOneUse())
    return loop;
  Value first = total.close.getSum();
  while (isa_and_present<TensorDotOp, scf::ForOp>(first.getDefiningOp()))
    first = first.getDefiningOp<scf::ForOp>() ? getMergedValues(first).back()
                                              : first.getDefiningOp<TensorDotOp>().getAcc();
  auto open = first.getDefiningOp<OpenOp>();
  if (!open || open->getBlock() != loop.getBody())
    return loop;

  // A loop in which no dot runs leaves the sum unwritten.
  IRRewriter rewriter(loop);
  Value ran;
  if (innerRan) {
    Value never = arith::ConstantOp::create(rewriter, loop.getLoc(), rewriter.getBoolAttr(false));
    auto note = [&](OpBuilder &body, Location loc, ArrayRef<BlockArgument> sofar) {
      return SmallVector<Value>{arith::OrIOp::create(body, loc, sofar.front(), innerRan)};
    };
    loop = cast<scf::ForOp>(**cast<LoopLikeOpInterface>(*loop).replaceWithAdditionalYields(
        rewriter, never, /*replaceInitOperandUsesInLoop=*/false, note));
    variable = loop.getRegionIterArgs()[index];
    next = loop.getTiedLoopYieldedValue(variable);
    ran = loop.getResults().back();
  } else {
    auto less = loop.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt;
    ran = rewriter.createOrFold<arith::CmpIOp>(loop.getLoc(), less, loop.getLowerBound(),
                                               loop.getUpperBound());
  }

  Operation *old = next->get().getDefiningOp();
  Operation *read = innerRan ? nullptr : old->getOperand(1).getDefiningOp();
  CloseOp close = total.close;
  next->set(close.getSum());
  old->erase();
  if (read)
    read->erase();
  variable.setType(open.getType());
  open.replaceAllUsesWith(Value(variable));
  OpOperand *init = loop.getTiedLoopInit(variable);
  Value base = init->get(), result = loop.getTiedLoopResult(variable);
  init->set(open);
  open->moveBefore(loop);
  close->moveAfter(loop);
  for (Operation *op : {open.getOperation(), close.getOperation()})
    aref::setPlace(op, {aref::getPlace(op).role, {}, {}, {}, {}});

  ImplicitLocOpBuilder builder(close.getLoc(), close->getNextNode());
  auto yieldTotal = [&](OpBuilder &arm, Location loc) {
    scf::YieldOp::create(arm, loc, readTotal(arm, {base, close}));
  };
  auto yieldBase = [&](OpBuilder &arm, Location loc) { scf::YieldOp::create(arm, loc, base); };
  result.replaceAllUsesWith(
      matchPattern(ran, m_One())
          ? readTotal(builder, {base, close})
          : scf::IfOp::create(builder, ran, yieldTotal, yieldBase).getResult(0));
  result.setType(open.getType());
  close.getSumMutable().assign(result);
  return loop;
}

/// Inner loops come first, so that a sum can go on through the loops around them.
void Splitter::carrySums() {
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) { loops.push_back(loop); });
  for (scf::ForOp loop : loops)
    if (!loop->hasAttr(kWhileAttr))
      for (size_t index : llvm::seq<size_t>(loop.getNumRegionIterArgs()))
        loop = carrySum(loop, index);
  IRRewriter rewriter(builder);
  (void)runRegionDCE(rewriter, kernel.getBody());
}
