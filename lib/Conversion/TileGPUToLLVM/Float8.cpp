// Conversions of floats of 8 bits by integer arithmetic.

#include "Parts.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

static constexpr int kFractionBits = 23, kBias = 127;
static constexpr int64_t kSign = 0x80, kInfinity = 0x7f800000, kNaN = 0x7fc00000;

namespace {
struct Format {
  explicit Format(Type element)
      : semantics(cast<FloatType>(element).getFloatSemantics()),
        shift(kFractionBits + 1 - static_cast<int>(APFloat::semanticsPrecision(semantics))),
        least(APFloat::semanticsMinExponent(semantics)), largest(APFloat::getLargest(semantics)),
        hasNegativeZero(getFloat8Family(element) != Float8::FNUZ) {}

  /// What turns the fields, moved to their places in an f32, into that of the same value.
  int64_t getRebias() const { return int64_t{kBias + least - 1} << kFractionBits; }
  /// The f32 whose last bit is worth as much as that of a subnormal.
  float getMagic() const { return std::ldexp(1.0F, least + shift); }

  const llvm::fltSemantics &semantics;
  /// The bits of an f32's fraction that it lacks, and its least exponent.
  int shift, least;
  APFloat largest;
  bool hasNegativeZero;
};
} // namespace

static int64_t getBits(float value) { return llvm::bit_cast<int32_t>(value); }

static Value getFloat(Emitter &e, float value) {
  return arith::ConstantOp::create(e, e.getF32FloatAttr(value));
}

Value raddle::narrowToFloat8(Emitter &e, Value x, Type element) {
  Format format(element);
  Int bits = e(e.bitcast(x, e.getI32Type())), size = bits & INT32_MAX;
  Int clamped = size.min(getBits(format.largest.convertToFloat()));
  Int odd = (clamped >> format.shift) & 1;
  Int normal =
      (clamped + odd + ((1 << (format.shift - 1)) - 1 - format.getRebias())) >> format.shift;
  Value sum =
      arith::AddFOp::create(e, e.bitcast(clamped, e.getF32Type()), getFloat(e, format.getMagic()));
  Int subnormal = e(e.bitcast(sum, e.getI32Type())) - getBits(format.getMagic());
  Int code = clamped.below(getBits(std::ldexp(1.0F, format.least))).select(subnormal, normal);

  Int withSign = code | ((bits >> 24) & kSign);
  code = format.hasNegativeZero ? withSign : code.equals(0).select(code, withSign);
  return size.below(kInfinity + 1)
      .select(code, format.hasNegativeZero ? kSign - 1 : kSign)
      .to(e.getI8Type());
}

Value raddle::widenFloat8(Emitter &e, Value bits, Type element) {
  Format format(element);
  Int code = e(bits).to(e.getI32Type()), size = code & (kSign - 1);
  Value sum = e.bitcast(size + getBits(format.getMagic()), e.getF32Type());
  Value subnormal = arith::SubFOp::create(e, sum, getFloat(e, format.getMagic()));
  Int wide = size.below(1 << (kFractionBits - format.shift))
                 .select(e(e.bitcast(subnormal, e.getI32Type())),
                         size * (1 << format.shift) + format.getRebias());

  return e.bitcast(code.equals(kSign).select(e.i32(kNaN), wide) | (code & kSign) * (1 << 24),
                   e.getF32Type());
}

Value raddle::widenFloat8Pair(Emitter &e, Value low, Value high, Type element) {
  constexpr int64_t kBothHalves = 0x10001;
  auto pair = VectorType::get(2, e.getF16Type());
  Value zero = e.getZero(e.getI8Type());
  Int bits = e(e.bitcast(e.toVector({zero, low, zero, high}), e.getI32Type()));
  if (isa<Float8E5M2Type>(element))
    return e.bitcast(bits, pair);
  // In an f16's fields, subnormals included, the value is 256 times too small. Only a NaN carries
  // into the exponent's first bit.
  Int size = (bits >> 1) & 0x3f80 * kBothHalves;
  Int nan = (size + 0x80 * kBothHalves) & 0x4000 * kBothHalves;
  Value small = e.bitcast(size | nan | (bits & static_cast<int32_t>(0x8000 * kBothHalves)), pair);
  return arith::MulFOp::create(e, small, e.bitcast(e.i32(0x5c00 * kBothHalves), pair));
}
