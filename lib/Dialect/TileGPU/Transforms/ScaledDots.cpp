// Threads scale the operands into bf16, which has the bits for every such product.

#include "ScaledDots.h"

#include "Rearranging.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

static ShapedType retype(Value tile, Type element) {
  return cast<ShapedType>(tile.getType()).clone(element);
}

static Value splat(ImplicitLocOpBuilder &builder, Value like, int64_t number) {
  auto type = cast<ShapedType>(like.getType());
  Type element = type.getElementType();
  Attribute value = isa<FloatType>(element)
                        ? Attribute(builder.getFloatAttr(element, static_cast<double>(number)))
                        : builder.getIntegerAttr(element, number);
  return arith::ConstantOp::create(builder, DenseElementsAttr::get(type, value));
}

template <typename Op>
static Value apply(ImplicitLocOpBuilder &builder, Value tile, int64_t number) {
  return Op::create(builder, tile, splat(builder, tile, number));
}

static Value widen(ImplicitLocOpBuilder &builder, Value floats) {
  return arith::ExtFOp::create(builder, retype(floats, builder.getF32Type()), floats);
}

static Value decodeScales(ImplicitLocOpBuilder &builder, Value scales) {
  constexpr int64_t kFractionBits = 23, kNaN = 255;
  if (isa<FloatType>(getElementTypeOrSelf(scales)))
    return math::AbsFOp::create(builder, widen(builder, scales));
  Value exponents = arith::ExtUIOp::create(builder, retype(scales, builder.getI32Type()), scales);
  // The first bit of the fraction makes the least exponent 2^-127, and the greatest NaN.
  Value isEdge = arith::CmpIOp::create(builder, arith::CmpIPredicate::uge,
                                       apply<arith::SubIOp>(builder, exponents, 1),
                                       splat(builder, exponents, kNaN - 1));
  Value bits = apply<arith::ShLIOp>(builder, exponents, kFractionBits);
  bits = arith::SelectOp::create(
      builder, isEdge, apply<arith::OrIOp>(builder, bits, 1 << (kFractionBits - 1)), bits);
  return arith::BitcastOp::create(builder, retype(scales, builder.getF32Type()), bits);
}

/// One of the two E2M1 floats in each byte. With its bits at the foot of an f16's exponent, it is
/// too small by 2^14, also where it is subnormal.
static Value decodeHalves(ImplicitLocOpBuilder &builder, Value bytes, int64_t half) {
  Value code = arith::ExtUIOp::create(builder, retype(bytes, builder.getIntegerType(16)), bytes);
  code = apply<arith::ShRUIOp>(builder, code, 4 * half);
  Value sign = apply<arith::ShLIOp>(builder, apply<arith::AndIOp>(builder, code, 8), 12);
  Value size = apply<arith::ShLIOp>(builder, apply<arith::AndIOp>(builder, code, 7), 9);
  Value small = arith::BitcastOp::create(builder, retype(bytes, builder.getF16Type()),
                                         arith::OrIOp::create(builder, sign, size));
  return apply<arith::MulFOp>(builder, widen(builder, small), 1 << 14);
}

Value tilegpu::expandScales(tile::DotOp dot, const Target &target, ImplicitLocOpBuilder &builder) {
  auto scales = cast<ShapedType>(dot.getScales().front().getType());
  int64_t depth = dot.getA().getType().getDimSize(1), block = depth / scales.getDimSize(1);
  auto isTaken = [&](Value operand) {
    return takesScales(target, getElementTypeOrSelf(operand), depth, dot.getType().getDimSize(1),
                       scales);
  };
  if (isTaken(dot.getA()) && isTaken(dot.getB()))
    return dot;
  reportFallback(dot,
                 "threads scale the operands of this dot into bf16, because the matrix unit of " +
                     target.name +
                     (target.matrix.scaleBlock ? " applies no scales at this type and size"
                                               : " applies no scales"));

  auto factors = llvm::map_to_vector(dot.getScales(), [&](Value coded) {
    return remapAxis(builder, decodeScales(builder, coded), 1, depth,
                     [&](AffineExpr k) { return k.floorDiv(block); });
  });
  factors[1] = tile::TransposeOp::create(builder, retype(dot.getB(), builder.getF32Type()),
                                         factors[1], ArrayRef<int64_t>{1, 0});
  // The order of the sum is free, so the low halves of the bytes can make one dot.
  bool isPacked = getElementTypeOrSelf(dot.getA()).isInteger();
  Value sum = dot.getAcc();
  for (int64_t half : llvm::seq(isPacked ? 2 : 1)) {
    auto scale = [&](unsigned index) -> Value {
      Value operand = dot->getOperand(index);
      Value values = isPacked ? decodeHalves(builder, operand, half) : widen(builder, operand);
      return arith::TruncFOp::create(builder, retype(operand, builder.getBF16Type()),
                                     arith::MulFOp::create(builder, values, factors[index]));
    };
    Value a = scale(0), b = scale(1);
    auto part = tile::DotOp::create(builder, a, b, sum, /*scales=*/ValueRange());
    part->setDiscardableAttrs(dot->getDiscardableAttrDictionary());
    sum = part;
  }
  return sum;
}
