// Value types, and conversions between their bits and numbers.

#ifndef RADDLE_LIB_EMULATOR_PTX_TYPES_H
#define RADDLE_LIB_EMULATOR_PTX_TYPES_H

#include "llvm/ADT/FloatingPointMode.h"
#include "llvm/ADT/StringRef.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>

namespace llvm {
struct fltSemantics;
} // namespace llvm

namespace raddle::emulator {

using Rounding = llvm::RoundingMode;
constexpr Rounding nearestEven = Rounding::NearestTiesToEven;

constexpr uint64_t lowBits(uint64_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

struct Type {
  enum Kind : uint8_t {
    Pred,
    Bits,
    Unsigned,
    Signed,
    E4M3,
    E5M2,
    E4M3Fnuz,
    E5M2Fnuz,
    UE8M0,
    E2M1,
    F16,
    BF16,
    TF32,
    F32,
    F64
  };

  Kind kind = Bits;
  /// The width of one element.
  uint8_t bits = 32;
  /// 2 for packed types such as f16x2.
  uint8_t count = 1;

  /// Reads a name without its dot, such as "u32".
  static std::optional<Type> parse(llvm::StringRef name);

  bool isFloat() const { return kind >= E4M3; }
  bool isSigned() const { return kind == Signed; }
  unsigned totalBits() const { return bits * count; }
  unsigned bytes() const { return totalBits() / 8; }
  Type withBits(unsigned width) const { return {kind, static_cast<uint8_t>(width), 1}; }

  /// Keeps one element of `raw`, extended to 64 bits as the signedness asks.
  uint64_t extend(uint64_t raw) const {
    unsigned spare = 64 - bits;
    return isSigned() ? static_cast<int64_t>(raw << spare) >> spare : raw << spare >> spare;
  }
  bool isLess(uint64_t a, uint64_t b) const {
    return isSigned() ? static_cast<int64_t>(extend(a)) < static_cast<int64_t>(extend(b))
                      : extend(a) < extend(b);
  }
};

constexpr Type predType{Type::Pred, 1};
constexpr Type b32Type{Type::Bits, 32};
constexpr Type u16Type{Type::Unsigned, 16};
constexpr Type u32Type{Type::Unsigned, 32};
constexpr Type u64Type{Type::Unsigned, 64};
constexpr Type f32Type{Type::F32, 32};

const llvm::fltSemantics &getSemantics(Type type);
float decodeNarrowFloat(uint64_t raw, Type type);
uint64_t encodeAnyFloat(double value, Type type, Rounding rounding);

/// The value of the lowest element of `raw`. Every PTX float is exact as a double.
inline double decodeFloat(uint64_t raw, Type type) {
  switch (type.kind) {
  case Type::F32:
    return std::bit_cast<float>(static_cast<uint32_t>(raw));
  case Type::F64:
    return std::bit_cast<double>(raw);
  case Type::BF16:
    return std::bit_cast<float>(static_cast<uint32_t>(raw << 16));
  default:
    return decodeNarrowFloat(raw, type);
  }
}

/// Rounds `value` to one element of `type`. NaN becomes the GPU's canonical one.
inline uint64_t encodeFloat(double value, Type type, Rounding rounding = nearestEven) {
  if (std::isnan(value))
    return lowBits(type.bits - (type.kind != Type::UE8M0));
  if (type.kind == Type::F32 && rounding == nearestEven)
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  return encodeAnyFloat(value, type, rounding);
}

/// Applies `.ftz` to one element: a subnormal becomes a zero of the same sign.
inline uint64_t flushSubnormal(uint64_t raw, Type type) {
  unsigned fraction = type.kind == Type::F32   ? 23
                      : type.kind == Type::F64 ? 52
                      : type.kind == Type::F16 ? 10
                                               : 7;
  uint64_t magnitude = lowBits(type.bits - 1);
  return (raw & magnitude) >> fraction ? raw : raw & ~magnitude;
}

/// Applies `.sat`: clamps to [0, 1], with NaN giving 0.
inline double saturateToUnit(double value) { return value > 0 ? std::fmin(value, 1.0) : 0.0; }

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_PTX_TYPES_H
