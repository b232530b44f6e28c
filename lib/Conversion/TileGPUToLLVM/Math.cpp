// Expands the math ops for which a chip has no instruction.

#include "Parts.h"

#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

#include <numbers>

using namespace mlir;
using namespace raddle;

/// Upstream has a polynomial for these that is accurate over all of f32.
static bool hasPolynomial(StringRef name) {
  name.consume_front("math.");
  return llvm::is_contained<StringRef>({"erf", "log", "log1p", "log2"}, name);
}

bool raddle::isSupportedMath(Operation *op) {
  using namespace math;
  if (isa<AbsFOp, AbsIOp, CeilOp, CopySignOp, CountLeadingZerosOp, CountTrailingZerosOp, CtPopOp,
          FloorOp, FmaOp, IsFiniteOp, IsNaNOp, RoundEvenOp, RoundOp, RsqrtOp, SqrtOp, TruncOp>(op))
    return true;
  return (isa<ExpOp, Exp2Op, TanhOp>(op) || hasPolynomial(op->getName().getStringRef())) &&
         !getElementTypeOrSelf(op->getOperand(0)).isF64();
}

/// Computes an op on 16-bit floats in f32.
static void widen(Operation *op) {
  auto isNarrow = [](Value value) { return isa<Float16Type, BFloat16Type>(value.getType()); };
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  for (OpOperand &operand : op->getOpOperands())
    if (isNarrow(operand.get()))
      operand.set(arith::ExtFOp::create(builder, builder.getF32Type(), operand.get()));
  if (Value result = op->getResult(0); isNarrow(result)) {
    Type narrow = result.getType();
    result.setType(builder.getF32Type());
    builder.setInsertionPointAfter(op);
    auto rounded = arith::TruncFOp::create(builder, narrow, result);
    result.replaceAllUsesExcept(rounded, rounded);
  }
}

/// The polynomials read a subnormal as the least normal number, so one is scaled up first.
static void scaleSubnormals(Operation *log) {
  constexpr int kShift = 24;
  ImplicitLocOpBuilder builder(log->getLoc(), log);
  auto number = [&](float value) -> Value {
    return arith::ConstantOp::create(builder, builder.getF32FloatAttr(value));
  };
  Value x = log->getOperand(0);
  Value tiny = arith::CmpFOp::create(builder, arith::CmpFPredicate::OLT, x,
                                     number(std::numeric_limits<float>::min()));
  log->setOperand(
      0, arith::MulFOp::create(
             builder, x, arith::SelectOp::create(builder, tiny, number(1 << kShift), number(1))));
  float gain = kShift * (isa<math::LogOp>(log) ? std::numbers::ln2_v<float> : 1);
  builder.setInsertionPointAfter(log);
  auto result = arith::SubFOp::create(
      builder, log->getResult(0), arith::SelectOp::create(builder, tiny, number(gain), number(0)));
  log->getResult(0).replaceAllUsesExcept(result, result);
}

/// `1 - 2 / (exp(2x) + 1)`, which loses too much near zero, where a minimax polynomial takes over.
static Value expandTanh(ImplicitLocOpBuilder &builder, Value x, const Vendor &vendor) {
  constexpr float kNearZero = 0.6F;
  constexpr std::array kTerms = {0.0156404097F, -0.0522310585F, 0.1331352F, -0.333326221F};
  auto number = [&](float value) -> Value {
    return arith::ConstantOp::create(builder, builder.getF32FloatAttr(value));
  };
  Value square = arith::MulFOp::create(builder, x, x), near = number(kTerms.front());
  for (float term : llvm::drop_begin(kTerms))
    near = math::FmaOp::create(builder, near, square, number(term));
  near = arith::MulFOp::create(builder, x, math::FmaOp::create(builder, near, square, number(1)));

  Value power = vendor.exp2(
      builder, arith::MulFOp::create(builder, x, number(2 * std::numbers::log2e_v<float>)));
  Value part = vendor.invert(builder, arith::AddFOp::create(builder, power, number(1)));
  Value isNear = arith::CmpFOp::create(builder, arith::CmpFPredicate::OLT, square,
                                       number(kNearZero * kNearZero));
  return arith::SelectOp::create(builder, isNear, near,
                                 math::FmaOp::create(builder, part, number(-2), number(1)));
}

/// A minimax cubic for the fraction, times the nearest whole power, which is made from its bits.
Value raddle::exp2ByPolynomial(ImplicitLocOpBuilder &builder, Value x) {
  constexpr int kFractionBits = 23;
  constexpr float kBias = 127;
  // A sum with this is rounded to an integer, and its low bits are that integer's exponent field.
  constexpr float kRounder = 3 * (1 << (kFractionBits - 1)) + kBias;
  constexpr std::array kTerms = {0.0550091019F, 0.24221098F, 0.693282888F, 1.0F};
  auto number = [&](float value) -> Value {
    return arith::ConstantOp::create(builder, builder.getF32FloatAttr(value));
  };
  x = arith::MaximumFOp::create(builder, x, number(-kBias));
  x = arith::MinimumFOp::create(builder, x, number(kBias + 1));
  Value rounded = arith::AddFOp::create(builder, x, number(kRounder));
  Value fraction =
      arith::SubFOp::create(builder, x, arith::SubFOp::create(builder, rounded, number(kRounder)));
  Value power = number(kTerms.front());
  for (float term : llvm::drop_begin(kTerms))
    power = math::FmaOp::create(builder, power, fraction, number(term));
  Value bits = arith::BitcastOp::create(builder, builder.getI32Type(), rounded);
  bits = arith::ShLIOp::create(builder, bits, Int::i32(builder, kFractionBits));
  return arith::MulFOp::create(builder, power,
                               arith::BitcastOp::create(builder, x.getType(), bits));
}

/// A division that may be approximate is a product with the chip's reciprocal.
static void expandDivision(arith::DivFOp op, const Vendor &vendor) {
  if (!arith::bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::afn) ||
      !isa<Float32Type, Float16Type, BFloat16Type>(op.getType()))
    return;
  widen(op);
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  op.replaceAllUsesWith(
      builder.createOrFold<arith::MulFOp>(vendor.invert(builder, op.getRhs()), op.getLhs()));
  op.erase();
}

void raddle::expandMath(Operation *kernel, const Vendor &vendor) {
  kernel->walk([&](arith::DivFOp op) { expandDivision(op, vendor); });
  kernel->walk([&](Operation *op) {
    if (!isa<math::MathDialect>(op->getDialect()) || isa<math::FmaOp>(op))
      return;
    widen(op);
    if (isa<math::LogOp, math::Log2Op>(op))
      scaleSubnormals(op);
    if (!isa<math::ExpOp, math::Exp2Op, math::TanhOp>(op))
      return;
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    Value power = op->getOperand(0);
    if (isa<math::ExpOp>(op))
      power = arith::MulFOp::create(
          builder, power,
          arith::ConstantOp::create(builder,
                                    builder.getF32FloatAttr(std::numbers::log2e_v<float>)));
    op->getResult(0).replaceAllUsesWith(isa<math::TanhOp>(op) ? expandTanh(builder, power, vendor)
                                                              : vendor.exp2(builder, power));
    op->erase();
  });

  RewritePatternSet patterns(kernel->getContext());
  populateMathPolynomialApproximationPatterns(patterns, hasPolynomial);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  // The polynomial of log1p calls log, which the second walk finds.
  FrozenRewritePatternSet frozen(std::move(patterns));
  walkAndApplyPatterns(kernel, frozen);
  walkAndApplyPatterns(kernel, frozen);
}
