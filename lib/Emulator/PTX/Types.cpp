// Names of PTX's types, and the float formats that the host lacks.

#include "PTX/Types.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringSwitch.h"

#include <algorithm>
#include <array>
#include <vector>

using llvm::APFloat;

namespace raddle::emulator {

std::optional<Type> Type::parse(llvm::StringRef name) {
  bool packed = name.consume_back("x2");
  std::optional<Type> type = llvm::StringSwitch<std::optional<Type>>(name)
                                 .Case("pred", predType)
                                 .Case("e4m3", Type{E4M3, 8})
                                 .Case("e5m2", Type{E5M2, 8})
                                 .Case("ue8m0", Type{UE8M0, 8})
                                 .Case("e2m1", Type{E2M1, 4})
                                 .Case("f16", Type{F16, 16})
                                 .Case("bf16", Type{BF16, 16})
                                 .Case("tf32", Type{TF32, 32})
                                 .Case("f32", f32Type)
                                 .Case("f64", Type{F64, 64})
                                 .Default(std::nullopt);
  if (!type) {
    size_t family = llvm::StringRef("bus").find(name.take_front());
    unsigned width = 0;
    if (name.empty() || family == llvm::StringRef::npos ||
        name.drop_front().getAsInteger(10, width) || width < 8 || width > 64 ||
        !std::has_single_bit(width))
      return std::nullopt;
    type = Type{static_cast<Kind>(Bits + family), static_cast<uint8_t>(width)};
  }
  if (packed && ((type->bits > 16 && type->kind != F32) || type->kind <= Bits))
    return std::nullopt;
  type->count = packed ? 2 : 1;
  return type;
}

const llvm::fltSemantics &getSemantics(Type type) {
  switch (type.kind) {
  case Type::E4M3:
    return APFloat::Float8E4M3FN();
  case Type::E5M2:
    return APFloat::Float8E5M2();
  case Type::E4M3Fnuz:
    return APFloat::Float8E4M3FNUZ();
  case Type::E5M2Fnuz:
    return APFloat::Float8E5M2FNUZ();
  case Type::UE8M0:
    return APFloat::Float8E8M0FNU();
  case Type::E2M1:
    return APFloat::Float4E2M1FN();
  case Type::F16:
    return APFloat::IEEEhalf();
  case Type::BF16:
    return APFloat::BFloat();
  case Type::TF32:
    return APFloat::FloatTF32();
  case Type::F64:
    return APFloat::IEEEdouble();
  default:
    return APFloat::IEEEsingle();
  }
}

/// A tf32 lies in the high bits of its register.
constexpr unsigned tf32SpareBits = 13;

static std::vector<float> tabulate(Type type) {
  std::vector<float> values(size_t{1} << type.bits);
  for (size_t raw = 0; raw < values.size(); ++raw)
    values[raw] = APFloat(getSemantics(type), llvm::APInt(type.bits, raw)).convertToFloat();
  return values;
}

float decodeNarrowFloat(uint64_t raw, Type type) {
  if (type.kind == Type::TF32)
    return std::bit_cast<float>(static_cast<uint32_t>(raw & ~lowBits(tf32SpareBits)));
  if (type.kind == Type::F16) {
    static const std::vector<float> halves = tabulate({Type::F16, 16});
    return halves[raw & 0xffff];
  }
  if (type.kind == Type::UE8M0)
    return (raw & 0xff) == 0xff ? NAN : std::ldexp(1.0F, static_cast<int>(raw & 0xff) - 127);
  if (type.kind == Type::E2M1) {
    static const std::vector<float> nibbles = tabulate({Type::E2M1, 4});
    return nibbles[raw & 0xf];
  }
  static const std::array bytes{tabulate({Type::E4M3, 8}), tabulate({Type::E5M2, 8}),
                                tabulate({Type::E4M3Fnuz, 8}), tabulate({Type::E5M2Fnuz, 8})};
  return bytes[type.kind - Type::E4M3][raw & 0xff];
}

uint64_t encodeAnyFloat(double value, Type type, Rounding rounding) {
  if (type.kind == Type::F64)
    return std::bit_cast<uint64_t>(value);
  // It has no sign and no zero, and is rounded only up or towards zero.
  if (type.kind == Type::UE8M0) {
    int exponent = 0;
    double fraction = std::frexp(std::clamp(std::fabs(value), 0x1p-127, 0x1p128), &exponent);
    return exponent + 126 + (rounding == Rounding::TowardPositive && fraction > 0.5);
  }
  // Every epilogue rounds floats to bf16, so that case avoids APFloat.
  if (auto single = static_cast<float>(value);
      type.kind == Type::BF16 && rounding == nearestEven && single == value) {
    auto raw = std::bit_cast<uint32_t>(single);
    return (raw + 0x7fff + (raw >> 16 & 1)) >> 16;
  }
  APFloat number(value);
  bool inexact = false;
  number.convert(getSemantics(type), rounding, &inexact);
  return number.bitcastToAPInt().getZExtValue() << (type.kind == Type::TF32 ? tf32SpareBits : 0);
}

} // namespace raddle::emulator
