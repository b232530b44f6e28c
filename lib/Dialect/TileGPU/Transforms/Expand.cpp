// -tilegpu-expand

#include "Rearranging.h"
#include "ScaledDots.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/TileGPU/IR/Geometry.h"
#include "raddle/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace raddle::tilegpu {
#define GEN_PASS_DEF_TILEGPUEXPANDPASS
#include "raddle/Dialect/TileGPU/Transforms/TileGPUPasses.h.inc"
} // namespace raddle::tilegpu

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// Copies a block's ops, and gives the operands of its terminator.
static SmallVector<Value> inlineCopy(Block &block, ValueRange arguments, OpBuilder &builder) {
  IRMapping mapping;
  mapping.map(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    builder.clone(op, mapping);
  return llvm::map_to_vector(block.getTerminator()->getOperands(),
                             [&](Value value) { return mapping.lookupOrDefault(value); });
}

/// The loop means the same without its mark, so what is proved of loops and guards holds for it.
static SmallVector<Value> expandWhile(scf::WhileOp loop, ImplicitLocOpBuilder &builder) {
  auto step = [&](OpBuilder &inner, Location loc, Value, ValueRange state) {
    auto branch = scf::IfOp::create(
        inner, loc, state.front(),
        [&](OpBuilder &arm, Location) {
          SmallVector<Value> next = inlineCopy(*loop.getAfterBody(), state.drop_front(), arm);
          scf::YieldOp::create(arm, loc, inlineCopy(*loop.getBeforeBody(), next, arm));
        },
        [&](OpBuilder &arm, Location) { scf::YieldOp::create(arm, loc, state); });
    scf::YieldOp::create(inner, loc, branch.getResults());
  };
  auto index = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, value);
  };
  SmallVector<Value> first = inlineCopy(*loop.getBeforeBody(), loop.getInits(), builder);
  Value zero = index(0), end = index(INT64_MAX), one = index(1);
  auto counted = scf::ForOp::create(builder, zero, end, one, first, step);
  counted->setAttr(kWhileAttr, builder.getUnitAttr());
  return llvm::to_vector_of<Value>(counted.getResults().drop_front());
}

static Value expandItem(tile::ItemOp item, ImplicitLocOpBuilder &builder) {
  auto load = item.getSource().getDefiningOp<tile::LoadOp>();
  if (!load || isWritten(load.getArray()))
    return item;
  return PeekOp::create(builder, item.getType(), load.getArray(), load.getOffsets(), load.getPad());
}

/// A part of a dot's operand. Part of a load is a smaller load, which stays out of registers.
static Value cut(Value operand, int64_t axis, int64_t start, int64_t length,
                 ImplicitLocOpBuilder &builder) {
  SmallVector<int64_t> shape(cast<ShapedType>(operand.getType()).getShape());
  shape[axis] = length;
  Type type = cast<ShapedType>(operand.getType()).clone(shape);
  if (auto transpose = operand.getDefiningOp<tile::TransposeOp>())
    return tile::TransposeOp::create(
        builder, type,
        cut(transpose.getSource(), transpose.getPermutation()[axis], start, length, builder),
        transpose.getPermutation());
  auto load = operand.getDefiningOp<tile::LoadOp>();
  if (!load || (axis == 0 && !load.getRows().empty()))
    return remapAxis(builder, operand, axis, length, [&](AffineExpr i) { return i + start; });
  ImplicitLocOpBuilder before(load.getLoc(), load);
  int64_t along = cast<tile::BoxOpInterface>(*load).getArrayAxes()[axis];
  Value offset = Int(before, load.getOffsets()[along]) + start;
  auto part = cast<tile::LoadOp>(before.clone(*load));
  part.getOffsetsMutable()[along].set(offset);
  part.getResult().setType(cast<RankedTensorType>(type));
  return part;
}

/// Lets the matrix unit sum only a stretch of K at a time in its short accumulator.
static Value promote(tile::DotOp dot, int64_t stretch, ImplicitLocOpBuilder &builder) {
  if (dot.getFast() || !stretch || !tile::isFloat8(dot.getA().getType().getElementType()))
    return dot;
  Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(dot.getType()));
  Value sum = matchPattern(dot.getAcc(), m_AnyZeroFloat()) ? Value() : dot.getAcc();
  for (int64_t k = dot.getA().getType().getDimSize(1), start = 0; start < k; start += stretch) {
    int64_t length = std::min(stretch, k - start);
    Value a = length == k ? dot.getA() : cut(dot.getA(), 1, start, length, builder);
    Value b = length == k ? dot.getB() : cut(dot.getB(), 0, start, length, builder);
    auto part = tile::DotOp::create(builder, a, b, zero, /*scales=*/ValueRange(), /*fast=*/true);
    part->setDiscardableAttrs(dot->getDiscardableAttrDictionary());
    sum = sum ? Value(arith::AddFOp::create(builder, sum, part)) : part;
  }
  return sum;
}

/// Converts the operands that the chip's matrix unit does not take, which changes no product.
static void widenOperands(tile::DotOp dot, const Target &target, ImplicitLocOpBuilder &builder) {
  std::array isUnsigned = {dot.getUnsignedA(), dot.getUnsignedB()};
  auto isMissing = [&](unsigned index) {
    return !hasMatrixInstruction(target, getElementTypeOrSelf(dot->getOperand(index)),
                                 isUnsigned[index]);
  };
  if (!usesMatrixUnit(dot) || !(isMissing(0) || isMissing(1)))
    return;
  bool isFloat = isa<FloatType>(dot.getType().getElementType());
  reportFallback(dot, Twine("this dot ") +
                          (isFloat ? "converts its operands to f16" : "is computed by threads") +
                          ", because the matrix unit of " + target.name + " lacks their type");
  for (unsigned index : {0U, 1U}) {
    Value operand = dot->getOperand(index);
    Type type = cast<ShapedType>(operand.getType())
                    .clone(isFloat ? Type(builder.getF16Type()) : builder.getIntegerType(16));
    if (isFloat)
      operand = arith::ExtFOp::create(builder, type, operand);
    else if (isUnsigned[index])
      operand = arith::ExtUIOp::create(builder, type, operand);
    else
      operand = arith::ExtSIOp::create(builder, type, operand);
    dot->setOperand(index, operand);
  }
  dot.setUnsignedA(false);
  dot.setUnsignedB(false);
}

/// Makes an integer exact in `digits` bits. Where it drops any that are set, it sets the last one
/// that it keeps, so that a much shorter float is still rounded the right way.
static Value roundToOdd(Int x, unsigned width, unsigned digits, bool isSigned) {
  int64_t dropped = (int64_t{1} << (width - digits)) - 1, limit = int64_t{1} << digits;
  Int isExact = isSigned ? (x + limit).below(2 * limit) : x.below(limit);
  return isExact.select(x, (x | ((x & dropped) + dropped)) & ~dropped);
}

/// Goes from an integer to a narrow float through a wide one, where the chip has no other way.
static Value expandConversion(Operation *op, const Target &target, ImplicitLocOpBuilder &builder) {
  Value source = op->getOperand(0), result = op->getResult(0);
  Type element = getElementTypeOrSelf(result);
  unsigned width = getElementTypeOrSelf(source).getIntOrFloatBitWidth();
  FloatType through = builder.getF32Type();
  if (element.isBF16() && target.roundsIntegersTwice && width > through.getFPMantissaWidth()) {
    through = width > 32 ? builder.getF64Type() : through;
    source = roundToOdd({builder, source}, width, through.getFPMantissaWidth(),
                        isa<arith::SIToFPOp>(op));
  } else if (!tile::isFloat8(element)) {
    // For floats of 8 bits, f32 holds every integer that does not saturate.
    return result;
  }
  Operation *wide = builder.create(op->getLoc(), op->getName().getIdentifier(), source,
                                   tile::withElement(result.getType(), through));
  return arith::TruncFOp::create(builder, result.getType(), wide->getResult(0));
}

static SmallVector<Value> expandOp(Operation *op, const Target &target) {
  using Values = SmallVector<Value>;
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  return TypeSwitch<Operation *, Values>(op)
      .Case<tile::ReshapeOp, tile::SliceOp, tile::ConcatOp, tile::ScanOp, tile::SortOp>(
          [&](auto rearrange) { return Values{expand(rearrange, builder)}; })
      .Case<arith::SIToFPOp, arith::UIToFPOp>(
          [&](Operation *) { return Values{expandConversion(op, target, builder)}; })
      .Case([&](scf::WhileOp loop) { return expandWhile(loop, builder); })
      .Case([&](tile::ItemOp item) { return Values{expandItem(item, builder)}; })
      .Case([&](tile::DotOp dot) {
        if (!dot.getScales().empty())
          return Values{expandScales(dot, target, builder)};
        widenOperands(dot, target, builder);
        return Values{promote(dot, target.matrix.shortSumK, builder)};
      })
      .Default([&](Operation *) { return op->getResults(); });
}

namespace {
struct Expand : tilegpu::impl::TileGPUExpandPassBase<Expand> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *target = requireTarget(kernel);
    if (!target || failed(checkKernel(kernel)))
      return signalPassFailure();
    IRRewriter rewriter(&getContext());
    kernel.getBody().walk([&](Operation *op) {
      SmallVector<Value> results = expandOp(op, *target);
      if (isa<scf::WhileOp>(op) || !llvm::equal(results, op->getResults()))
        rewriter.replaceOp(op, results);
    });
    (void)runRegionDCE(rewriter, kernel.getBody());
  }
};
} // namespace
