// Logic, shifts and bit fields.

#include "Instructions/Instructions.h"

#include "llvm/Support/MathExtras.h"

namespace raddle::emulator {

template <typename Operation>
static void decodeLogic(Decoder &d) {
  Type type = d.takeType({"pred", "b16", "b32", "b64"});
  compute(d, Operation(), type, type, type);
}

static void decodeNot(Decoder &d) {
  Type type = d.takeType({"pred", "b16", "b32", "b64"});
  compute(d, std::bit_not<>(), type, type);
}

static void decodeLogicalNot(Decoder &d) {
  Type type = d.takeType({"b16", "b32", "b64"});
  compute(d, [=](uint64_t a) { return type.extend(a) == 0; }, type, type);
}

static void decodeLookupTable(Decoder &d) {
  Type type = d.takeType({"b32"});
  auto lookUp = [](uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
    uint64_t result = 0;
    for (unsigned row = 0; row < 8; ++row)
      if (table >> row & 1)
        result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
  };
  compute(d, lookUp, type, type, type, type, type);
}

// A shift by more than the width is a shift by the width.
static void decodeShiftLeft(Decoder &d) {
  Type type = d.takeType({"b16", "b32", "b64"});
  auto shift = [](uint64_t a, uint32_t amount) { return amount < 64 ? a << amount : 0; };
  compute(d, shift, type, type, u32Type);
}

static uint64_t shiftRight(uint64_t a, uint32_t amount, Type type) {
  if (type.isSigned())
    return static_cast<int64_t>(type.extend(a)) >> std::min(amount, 63U);
  return amount < 64 ? type.extend(a) >> amount : 0;
}

static void decodeShiftRight(Decoder &d) {
  Type type = d.takeType({"b16", "b32", "b64", "u16", "u32", "u64", "s16", "s32", "s64"});
  auto shift = [=](uint64_t a, uint32_t amount) { return shiftRight(a, amount, type); };
  compute(d, shift, type, type, u32Type);
}

/// Takes `.clamp` or `.wrap`, and returns what it does to a bit count.
static auto takeCountMode(Decoder &d) {
  bool wraps = d.require({"clamp", "wrap"}) == 1;
  return [=](uint32_t count) { return wraps ? count % 32 : std::min(count, 32U); };
}

static void decodeFunnelShift(Decoder &d) {
  bool left = d.require({"l", "r"}) == 0;
  auto limit = takeCountMode(d);
  Type type = d.takeType({"b32"});
  auto shift = [=](uint32_t low, uint64_t high, uint32_t amount) {
    uint64_t both = high << 32 | low;
    return left ? both << limit(amount) >> 32 : both >> limit(amount);
  };
  compute(d, shift, type, type, type, type);
}

static void decodeExtend(Decoder &d) {
  auto limit = takeCountMode(d);
  Type type = d.takeType({"u32", "s32"});
  auto extend = [=](uint64_t a, uint32_t width) {
    return limit(width) ? type.withBits(limit(width)).extend(a) : 0;
  };
  compute(d, extend, type, type, u32Type);
}

static void decodeBitMask(Decoder &d) {
  auto limit = takeCountMode(d);
  Type type = d.takeType({"b32"});
  auto mask = [=](uint32_t start, uint32_t width) { return lowBits(limit(width)) << limit(start); };
  compute(d, mask, type, type, type);
}

static void decodeExtractField(Decoder &d) {
  Type type = d.takeType({"u32", "u64", "s32", "s64"});
  auto extract = [=](uint64_t a, uint8_t start, uint8_t width) {
    uint64_t shifted = shiftRight(a, start, type);
    return width ? type.withBits(std::min(width, type.bits)).extend(shifted) : 0;
  };
  compute(d, extract, type, type, u32Type, u32Type);
}

static void decodeInsertField(Decoder &d) {
  Type type = d.takeType({"b32", "b64"});
  auto insert = [](uint64_t field, uint64_t into, uint8_t start, uint8_t width) {
    if (start >= 64)
      return into;
    uint64_t mask = lowBits(width) << start;
    return (into & ~mask) | (field << start & mask);
  };
  compute(d, insert, type, type, type, u32Type, u32Type);
}

static void decodePermute(Decoder &d) {
  // Each mode is four selectors of the general form, chosen by the two low control bits.
  static constexpr std::array<std::array<uint16_t, 4>, 6> modes{{{0x3210, 0x4321, 0x5432, 0x6543},
                                                                 {0x5670, 0x6701, 0x7012, 0x0123},
                                                                 {0x0000, 0x1111, 0x2222, 0x3333},
                                                                 {0x3210, 0x3211, 0x3222, 0x3333},
                                                                 {0x0000, 0x1110, 0x2210, 0x3210},
                                                                 {0x1010, 0x3232, 0x1010, 0x3232}}};
  std::optional<unsigned> mode = d.takeAny({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  Type type = d.takeType({"b32"});
  auto permute = [=](uint32_t low, uint64_t high, uint64_t control) {
    uint64_t bytes = high << 32 | low, selectors = mode ? modes[*mode][control % 4] : control;
    uint64_t result = 0;
    for (unsigned index = 0; index < 4; ++index, selectors >>= 4) {
      uint64_t byte = bytes >> selectors % 8 * 8 & 0xff;
      result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << index * 8;
    }
    return result;
  };
  compute(d, permute, type, type, type, type);
}

static void decodeLeadingZeros(Decoder &d) {
  Type type = d.takeType({"b32", "b64"});
  compute(d, [=](uint64_t a) { return type.bits - std::bit_width(type.extend(a)); }, u32Type, type);
}

static void decodePopulationCount(Decoder &d) {
  Type type = d.takeType({"b32", "b64"});
  compute(d, [=](uint64_t a) { return std::popcount(type.extend(a)); }, u32Type, type);
}

static void decodeReverse(Decoder &d) {
  Type type = d.takeType({"b32", "b64"});
  compute(d, [=](uint64_t a) { return llvm::reverseBits(a) >> (64 - type.bits); }, type, type);
}

static void decodeFindBit(Decoder &d) {
  bool asShift = d.take("shiftamt");
  Type type = d.takeType({"u32", "u64", "s32", "s64"});
  auto find = [=](uint64_t a) -> uint64_t {
    uint64_t width = std::bit_width(type.extend(type.isLess(a, 0) ? ~a : a));
    return asShift && width ? type.bits - width : width - 1;
  };
  compute(d, find, u32Type, type);
}

void addBitwise(InstructionTable &table) {
  table["and"] = decodeLogic<std::bit_and<>>;
  table["or"] = decodeLogic<std::bit_or<>>;
  table["xor"] = decodeLogic<std::bit_xor<>>;
  table["not"] = decodeNot;
  table["cnot"] = decodeLogicalNot;
  table["lop3"] = decodeLookupTable;
  table["shl"] = decodeShiftLeft;
  table["shr"] = decodeShiftRight;
  table["shf"] = decodeFunnelShift;
  table["szext"] = decodeExtend;
  table["bmsk"] = decodeBitMask;
  table["bfe"] = decodeExtractField;
  table["bfi"] = decodeInsertField;
  table["prmt"] = decodePermute;
  table["clz"] = decodeLeadingZeros;
  table["popc"] = decodePopulationCount;
  table["brev"] = decodeReverse;
  table["bfind"] = decodeFindBit;
}

} // namespace raddle::emulator
