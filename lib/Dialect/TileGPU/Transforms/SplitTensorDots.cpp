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

static void carrySum(scf::ForOp loop, BlockArgument variable) {
  OpOperand *next = loop.getTiedLoopYieldedValue(variable), *init = loop.getTiedLoopInit(variable);
  std::optional<Total> total = findTotal(next->get());
  if (!total || total->base != variable || !variable.hasOneUse() || !next->get().hasOneUse() ||
      total->close->getBlock() != loop.getBody())
    return;
  Value first = total->close.getSum();
  while (auto dot = first.getDefiningOp<TensorDotOp>())
    first = dot.getAcc();
  auto open = first.getDefiningOp<OpenOp>();
  if (!open || open->getBlock() != loop.getBody())
    return;

  Operation *add = next->get().getDefiningOp(), *read = add->getOperand(1).getDefiningOp();
  CloseOp close = total->close;
  next->set(close.getSum());
  add->erase();
  read->erase();
  variable.setType(open.getType());
  open.replaceAllUsesWith(Value(variable));
  Value base = init->get(), result = loop.getTiedLoopResult(variable);
  init->set(open);
  open->moveBefore(loop);
  close->moveAfter(loop);
  for (Operation *op : {open.getOperation(), close.getOperation()})
    aref::setPlace(op, {aref::getPlace(op).role, {}, {}, {}, {}});

  // A loop that does not run leaves the sum unwritten.
  ImplicitLocOpBuilder builder(close.getLoc(), close->getNextNode());
  auto less = loop.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt;
  Value ran = builder.createOrFold<arith::CmpIOp>(less, loop.getLowerBound(), loop.getUpperBound());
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
}

void Splitter::carrySums() {
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) { loops.push_back(loop); });
  for (scf::ForOp loop : loops)
    if (!loop->hasAttr(kWhileAttr))
      for (BlockArgument variable : loop.getRegionIterArgs())
        carrySum(loop, variable);
  IRRewriter rewriter(builder);
  (void)runRegionDCE(rewriter, kernel.getBody());
}
