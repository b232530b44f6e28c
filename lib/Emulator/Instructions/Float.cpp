// Floating-point arithmetic.
//
// Operands are widened to double and the result is rounded again. For +, -, *, /
// and square roots to nearest that equals rounding once, as a double has more
// than twice the digits of a float. Everything else that the ISA defines exactly
// goes through APFloat. Approximate instructions give the nearest value.

#include "Instructions/Instructions.h"

#include "llvm/ADT/APFloat.h"

using llvm::APFloat;

namespace raddle::emulator {

static Type takeFloat(Decoder &d) {
  return d.takeType({"f16", "f16x2", "bf16", "bf16x2", "f32", "f32x2", "f64"});
}

template <typename>
using TypeOfEach = Type;

/// Defines the instruction as `function`, with the modifiers that all float arithmetic shares.
template <typename... Doubles, typename Function>
static void computeFloat(Decoder &d, Type type, Function function) {
  bool flushes = d.take("ftz"), saturates = d.take("sat"), relu = d.take("relu");
  auto element = [=](auto... raw) {
    double value = function(decodeFloat(flushes ? flushSubnormal(raw, type) : raw, type)...);
    if (saturates)
      value = saturateToUnit(value);
    uint64_t result = encodeFloat(relu && value <= 0 ? 0 : value, type);
    return flushes ? flushSubnormal(result, type) : result;
  };
  compute(d, forEachElement(type, element), type, TypeOfEach<Doubles>(type)...);
}

static double roundOnce(FloatOperation operation, Type type, Rounding rounding, double a, double b,
                        double c = 0) {
  auto lift = [&](double value) {
    APFloat number(value);
    bool inexact = false;
    number.convert(getSemantics(type), nearestEven, &inexact);
    return number;
  };
  APFloat result = lift(a);
  if (operation == FloatOperation::Add)
    result.add(lift(b), rounding);
  else if (operation == FloatOperation::Sub)
    result.subtract(lift(b), rounding);
  else if (operation == FloatOperation::Mul)
    result.multiply(lift(b), rounding);
  else if (operation == FloatOperation::Div)
    result.divide(lift(b), rounding);
  else
    result.fusedMultiplyAdd(lift(b), lift(c), rounding);
  return result.convertToDouble();
}

/// An f32 sum whose first term, or whose two factors, have 16 bits. Gives false for any other.
static bool decodeMixed(Decoder &d, FloatOperation operation, Type type, Rounding rounding) {
  bool isSum = operation != FloatOperation::Mul && operation != FloatOperation::Div;
  if (!isSum || type.kind != Type::F32 || type.count != 1 || !(d.has("f16") || d.has("bf16")))
    return false;
  d.requireArchitecture(100);
  Type narrow = takeFloat(d);
  auto sum = [=, saturates = d.take("sat")](uint64_t a, double b, double c = 0) {
    double value = roundOnce(operation, type, rounding, decodeFloat(a, narrow), b, c);
    return encodeFloat(saturates ? saturateToUnit(value) : value, type);
  };
  auto ofTwo = [=](uint64_t a, uint64_t b) { return sum(a, decodeFloat(b, type)); };
  auto ofThree = [=](uint64_t a, uint64_t b, uint64_t c) {
    return sum(a, decodeFloat(b, narrow), decodeFloat(c, type));
  };
  if (operation == FloatOperation::Fma)
    compute(d, ofThree, type, narrow, narrow, type);
  else
    compute(d, ofTwo, type, narrow, type);
  return true;
}

template <typename Native>
static void decodeBinary(Decoder &d, FloatOperation operation) {
  Type type = takeFloat(d);
  Rounding rounding = d.takeRounding().value_or(nearestEven);
  if (decodeMixed(d, operation, type, rounding))
    return;
  if (rounding == nearestEven)
    return computeFloat<double, double>(d, type, Native());
  computeFloat<double, double>(
      d, type, [=](double a, double b) { return roundOnce(operation, type, rounding, a, b); });
}

static void decodeFma(Decoder &d) {
  Type type = takeFloat(d);
  Rounding rounding = d.takeRounding().value_or(nearestEven);
  if (decodeMixed(d, FloatOperation::Fma, type, rounding))
    return;
  computeFloat<double, double, double>(d, type, [=](double a, double b, double c) -> double {
    if (rounding != nearestEven || type.bits == 16)
      return roundOnce(FloatOperation::Fma, type, rounding, a, b, c);
    return type.kind == Type::F32 ? std::fmaf(a, b, c) : std::fma(a, b, c);
  });
}

static void decodeDivision(Decoder &d) {
  if (!d.take("approx")) {
    d.take("full");
    return decodeBinary<std::divides<>>(d, FloatOperation::Div);
  }
  // This is a * (1 / b), and the reciprocal of a divisor above 2^126 is flushed.
  computeFloat<double, double>(d, d.takeType({"f32"}), [](double a, double b) {
    return std::fabs(b) > 0x1p126 ? a * std::copysign(0.0, b) : a / b;
  });
}

static void decodeExtreme(Decoder &d, bool smallest) {
  bool keepsNaN = d.take("NaN");
  auto pick = [=](double a, double b) {
    if (std::isnan(a) || std::isnan(b))
      return std::isnan(a) == keepsNaN ? a : b;
    bool less = a == b ? std::signbit(a) : a < b;
    return less == smallest ? a : b;
  };
  if (d.countOperands() < 4)
    return computeFloat<double, double>(d, takeFloat(d), pick);
  d.requireArchitecture(100);
  bool isAbsolute = d.take("abs");
  computeFloat<double, double, double>(d, d.takeType({"f32"}), [=](double a, double b, double c) {
    return isAbsolute ? pick(pick(std::fabs(a), std::fabs(b)), std::fabs(c)) : pick(pick(a, b), c);
  });
}

void decodeFloatOperation(Decoder &d, FloatOperation operation) {
  switch (operation) {
  case FloatOperation::Add:
    return decodeBinary<std::plus<>>(d, operation);
  case FloatOperation::Sub:
    return decodeBinary<std::minus<>>(d, operation);
  case FloatOperation::Mul:
    return decodeBinary<std::multiplies<>>(d, operation);
  case FloatOperation::Fma:
    return decodeFma(d);
  case FloatOperation::Div:
    return decodeDivision(d);
  case FloatOperation::Abs:
    return computeFloat<double>(d, takeFloat(d), [](double a) { return std::fabs(a); });
  case FloatOperation::Neg:
    return computeFloat<double>(d, takeFloat(d), std::negate<>());
  case FloatOperation::Min:
  case FloatOperation::Max:
    return decodeExtreme(d, operation == FloatOperation::Min);
  }
}

static void decodeReciprocal(Decoder &d) {
  Type type = d.takeType({"f32", "f64"});
  Rounding rounding = d.take("approx") ? nearestEven : d.takeRounding().value_or(nearestEven);
  computeFloat<double>(d, type, [=](double a) {
    return rounding == nearestEven ? 1 / a : roundOnce(FloatOperation::Div, type, rounding, 1, a);
  });
}

static void decodeSquareRoot(Decoder &d) {
  Type type = d.takeType({"f32", "f64"});
  Rounding rounding = d.take("approx") ? nearestEven : d.takeRounding().value_or(nearestEven);
  computeFloat<double>(d, type, [=](double a) {
    if (rounding == nearestEven || !(a > 0) || std::isinf(a))
      return std::sqrt(a);
    // The sign of root² - a tells on which side the nearest root fell.
    uint64_t raw = encodeFloat(std::sqrt(a), type);
    double root = decodeFloat(raw, type), scale = a < 0x1p-500 ? 0x1p250 : 1;
    double excess = std::fma(root * scale, root * scale, -a * scale * scale);
    return decodeFloat(
        rounding == Rounding::TowardPositive ? raw + (excess < 0) : raw - (excess > 0), type);
  });
}

static void decodeApproximation(Decoder &d, double (*function)(double)) {
  d.require({"approx"});
  computeFloat<double>(d, takeFloat(d), function);
}

static void decodeCopySign(Decoder &d) {
  Type type = d.takeType({"f32", "f64"});
  uint64_t magnitude = lowBits(type.bits - 1);
  auto copy = [=](uint64_t sign, uint64_t value) {
    return (sign & ~magnitude) | (value & magnitude);
  };
  compute(d, copy, type, type, type);
}

void addFloatFunctions(InstructionTable &table) {
  table["fma"] = decodeFma;
  table["rcp"] = decodeReciprocal;
  table["sqrt"] = decodeSquareRoot;
  table["copysign"] = decodeCopySign;
  table["rsqrt"] = [](Decoder &d) {
    decodeApproximation(d, [](double a) { return 1 / std::sqrt(a); });
  };
  table["ex2"] = [](Decoder &d) { decodeApproximation(d, [](double a) { return std::exp2(a); }); };
  table["lg2"] = [](Decoder &d) { decodeApproximation(d, [](double a) { return std::log2(a); }); };
  table["sin"] = [](Decoder &d) { decodeApproximation(d, [](double a) { return std::sin(a); }); };
  table["cos"] = [](Decoder &d) { decodeApproximation(d, [](double a) { return std::cos(a); }); };
  table["tanh"] = [](Decoder &d) { decodeApproximation(d, [](double a) { return std::tanh(a); }); };
}

} // namespace raddle::emulator
