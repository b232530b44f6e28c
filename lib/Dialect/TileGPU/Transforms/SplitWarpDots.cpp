// Cuts a dot along K into reads of its operands and dots on registers.

#include "GroupCount.h"
#include "Splitter.h"

#include "raddle/Dialect/Aref/IR/Aref.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// The registers that the operands of one piece may take, unless one step of K takes more.
static constexpr int64_t kPieceRegisters = 32;
/// An operand that a loop does not change stays in registers, if it takes at most this share,
/// and if it and the accumulators leave this one.
static constexpr int64_t kResidentShare = 7, kFreeShare = 4;

static int64_t countWords(const RegisterLayout &layout, Type element) {
  return layout.count(Hardware::Register) * tile::getElementBytes(element) / 4;
}

/// The loads of matrices from which a loop computes `operand` anew in each trip, unless a dot has a
/// part in that.
static SmallVector<Value> findIngredients(Value operand, Block *body) {
  SetVector<Value> tiles;
  tiles.insert(operand);
  SmallVector<Value> loads;
  for (size_t next = 0; next < tiles.size(); ++next) {
    Operation *op = tiles[next].getDefiningOp();
    auto type = dyn_cast<RankedTensorType>(tiles[next].getType());
    if (!type || !op || op->getBlock() != body)
      continue;
    if (isa<tile::DotOp>(op) || op->getNumRegions())
      return {};
    if (auto load = dyn_cast<tile::LoadOp>(op); !load)
      tiles.insert_range(op->getOperands());
    else if (type.getRank() == 2 && load.getRows().empty())
      loads.push_back(load);
  }
  return loads;
}

/// The outermost of `loop` and the loops directly around it that does not define `tile`. Reading
/// the tile before that one frees its shared memory for all of them.
static scf::ForOp findOutermostWithout(Value tile, scf::ForOp loop) {
  scf::ForOp outer = getInnerLoop(loop);
  bool hoists = outer && outer == loop->getParentOp() && outer.isDefinedOutsideOfLoop(tile);
  return hoists ? findOutermostWithout(tile, outer) : loop;
}

void Splitter::planWarpDot(tile::DotOp dot) {
  Type element = dot.getA().getType().getElementType();
  int64_t k = dot.getA().getType().getDimSize(1);
  WarpPlan plan{};
  plan.tiling = WarpTiling::get(target, dot, groups);
  // Both operands follow the order along K that a computed A has as an accumulator. That decides
  // the order of the sum, so it does not depend on where A is then taken from.
  bool computed =
      isFlexibleElement(element) && !getOperand(dot, 0).form.first.getDefiningOp<tile::LoadOp>();
  plan.run = computed ? target.matrix.fragment.front().size
                      : target.matrix.runBytes / tile::getElementBytes(element);
  int64_t step = plan.tiling.getStepK(element, plan.run);
  plan.length = llvm::divideCeilSigned(k, step) * step;

  bool mayKeep = getMapping(dot).getRegisterOperands().value_or(true);
  RegisterLayout whole = plan.tiling.getOperandLayout(0, plan.length, plan.run);
  plan.inRegisters = mayKeep && computed && plan.length == k &&
                     (layouts.isGenerated(dot.getA()) ||
                      (layouts.get(dot.getA()).getExtent(0) == whole.getExtent(0) &&
                       convertsInWarp(layouts.get(dot.getA()), whole)));

  int64_t perStep = 0;
  scf::ForOp loop = getInnerLoop(dot);
  // What A is made from runs ahead through shared memory, as A itself would.
  if (plan.inRegisters && loop)
    for (Value load : findIngredients(dot.getA(), dot->getBlock()))
      if (isFetchable(load))
        needs.try_emplace({load, kAnyAxis}, cast<ShapedType>(load.getType()));
  for (unsigned index = plan.inRegisters; index < 2; ++index) {
    auto [form, transposed] = getOperand(dot, index);
    int64_t words = countWords(plan.tiling.getOperandLayout(index, step, plan.run), element);
    int64_t kept = words * (plan.length / step), all = target.getEntryRegisters(groups);
    if (mayKeep && loop && loop.isDefinedOutsideOfLoop(form.first) &&
        kept * kResidentShare <= all &&
        (all - kept - getAccumulatorRegisters(kernel, target, groups)) * kFreeShare >= all)
      plan.readBefore[index] = findOutermostWithout(form.first, loop);
    else
      perStep += words;
  }
  int64_t steps = plan.length / step;
  int64_t pieces = llvm::divideCeilSigned(
      steps, std::max<int64_t>(kPieceRegisters / std::max<int64_t>(perStep, 1), 1));
  plan.piece = llvm::divideCeilSigned(steps, pieces) * step;

  for (unsigned index = plan.inRegisters; index < 2; ++index) {
    auto [form, transposed] = getOperand(dot, index);
    RegisterLayout layout = plan.tiling.getOperandLayout(index, plan.length, plan.run);
    SharedNeeds &all =
        needs.try_emplace(form, cast<ShapedType>(form.first.getType())).first->second;
    const auto &[reader, kAxis] = all.readers.emplace_back(
        transposed ? layout.transpose({1, 0}) : layout, (index == 0) != transposed);
    for (int axis : {0, 1})
      all.extents[axis] = std::max(all.extents[axis], reader.getExtent(axis));
  }
  warpPlans.try_emplace(dot, plan);
}

void Splitter::rewriteWarpDot(tile::DotOp dot) {
  const WarpPlan &plan = warpPlans.at(dot);
  std::array<std::pair<Value, bool>, 2> sources;
  if (plan.inRegisters)
    sources[0] = {as(dot.getA(), plan.tiling.getOperandLayout(0, plan.length, plan.run)), false};
  for (unsigned index = plan.inRegisters; index < 2; ++index)
    sources[index] = {inShared(getOperand(dot, index).form), getOperand(dot, index).transposed};

  aref::Place place = aref::getPlace(dot);
  Value acc = as(dot.getAcc(), plan.tiling.getAccumulatorLayout());
  for (int64_t start = 0; start < plan.length; start += plan.piece) {
    int64_t length = std::min(plan.piece, plan.length - start);
    auto read = [&](unsigned index) -> Value {
      OpBuilder here = plan.readBefore[index] ? OpBuilder(plan.readBefore[index]) : builder;
      auto type = cast<ShapedType>(dot->getOperand(index).getType());
      SmallVector<int64_t> shape(type.getShape());
      shape[1 - index] = length;
      RegisterLayout layout = plan.tiling.getOperandLayout(index, length, plan.run);
      return OperandOp::create(here, dot.getLoc(), withLayout(type.clone(shape), layout),
                               sources[index].first, start, 1 - index, sources[index].second);
    };
    Value a = read(0), b = read(1);
    acc =
        WarpDotOp::create(builder, dot.getLoc(), a, b, acc, dot.getUnsignedA(), dot.getUnsignedB());
    aref::setPlace(acc.getDefiningOp(), place);
  }
  primary[dot] = convert(acc, layouts.get(dot));
}
