// Moves, and conversions between types and between state spaces.

#include "Instructions/Instructions.h"

#include "llvm/ADT/APFloat.h"

using llvm::APFloat;

namespace raddle::emulator {

static void decodeMove(Decoder &d) {
  Type type = d.takeType();
  unsigned unpacked = d.peekVector(0), packed = d.peekVector(1);
  unsigned count = std::max({unpacked, packed, 1U});
  if (count == 3 || count > 4 || (unpacked > 1 && packed > 1) || type.totalBits() % count)
    return d.fail("can pack or unpack only two or four parts");
  Type part = type.withBits(type.totalBits() / count);
  Slots to = unpacked > 1 ? d.dests(part, count) : d.dests(type, 1);
  Slots from = packed > 1 ? d.sources(part, count) : d.sources(type, 1);
  d.setFlow(Instruction::Flow::Computes);
  if (count == 1) {
    d.setKind(Instruction::Kind::Move);
    return d.define([to = to[0], from = from[0]](Warp &warp, LaneMask mask) {
      if (!warp.wgmma.isBusy() || !deferMove(warp, mask, to, from))
        warp.copy(mask, to, from);
    });
  }
  d.define([=](Warp &warp, LaneMask mask) {
    uint64_t sourceMask = lowBits(type.totalBits() / from.size());
    for (unsigned lane : Lanes{mask}) {
      uint64_t whole = 0;
      for (size_t index = 0; index < from.size(); ++index)
        whole |= (warp[from[index]][lane] & sourceMask) << index * part.bits;
      for (size_t index = 0; index < to.size(); ++index)
        warp[to[index]][lane] = whole >> index * part.bits;
    }
  });
}

static uint64_t getLargest(Type type) { return lowBits(type.bits - type.isSigned()); }
static uint64_t getSmallest(Type type) { return type.isSigned() ? ~getLargest(type) : 0; }

static void convertInteger(Decoder &d, Type to, Type from) {
  bool saturates = d.take("sat");
  auto convert = [=](uint64_t raw) {
    uint64_t value = from.extend(raw);
    if (!saturates)
      return to.extend(value);
    // Negative numbers keep their order when read as unsigned.
    if (from.isLess(value, 0))
      return to.isSigned() ? std::max(value, getSmallest(to)) : 0;
    return std::min(value, getLargest(to));
  };
  compute(d, convert, to, from);
}

using RoundToWhole = double (*)(double);

static RoundToWhole takeIntegerRounding(Decoder &d) {
  constexpr std::array<RoundToWhole, 4> functions{
      [](double a) { return std::nearbyint(a); }, [](double a) { return std::trunc(a); },
      [](double a) { return std::floor(a); }, [](double a) { return std::ceil(a); }};
  std::optional<unsigned> index = d.takeAny({"rni", "rzi", "rmi", "rpi"});
  return index ? functions[*index] : nullptr;
}

static void convertFloatToInteger(Decoder &d, Type to, Type from) {
  RoundToWhole round = takeIntegerRounding(d);
  if (!round)
    return d.fail("needs .rni, .rzi, .rmi or .rpi");
  bool flushes = d.take("ftz") && from.kind == Type::F32;
  d.take("sat");
  double limit = std::ldexp(1.0, to.bits - to.isSigned());
  auto convert = [=](uint64_t raw) -> uint64_t {
    double value = round(decodeFloat(flushes ? flushSubnormal(raw, from) : raw, from));
    if (std::isnan(value))
      return from.bits == 64 || to.bits == 64 ? to.extend(uint64_t{1} << (to.bits - 1)) : 0;
    if (value >= limit)
      return getLargest(to);
    if (value >= 0)
      return static_cast<uint64_t>(value);
    return to.isSigned() && value > -limit ? static_cast<int64_t>(value) : getSmallest(to);
  };
  compute(d, convert, to, from);
}

static double roundLongInteger(uint64_t value, bool isSigned, Type to, Rounding rounding) {
  APFloat number(getSemantics(to));
  number.convertFromAPInt(llvm::APInt(64, value), isSigned, rounding);
  return number.convertToDouble();
}

static void convertToFloat(Decoder &d, Type to, Type from) {
  RoundToWhole round = takeIntegerRounding(d);
  Rounding rounding = d.takeRounding().value_or(nearestEven);
  bool flushes = d.take("ftz"), saturates = d.take("sat"), relu = d.take("relu");
  double largest =
      d.take("satfinite") ? APFloat::getLargest(getSemantics(to)).convertToDouble() : INFINITY;
  auto flush = [=](uint64_t raw, Type type) {
    return flushes && type.kind == Type::F32 ? flushSubnormal(raw, type) : raw;
  };
  auto convert = [=](uint64_t raw) {
    double value = 0;
    if (from.isFloat())
      value = decodeFloat(flush(raw, from), from);
    else if (from.bits == 64)
      value = roundLongInteger(raw, from.isSigned(), to, rounding);
    else
      value = static_cast<double>(static_cast<int64_t>(from.extend(raw)));
    value = round ? round(value) : value;
    value = saturates ? saturateToUnit(value) : value;
    value = relu && value <= 0 ? 0 : std::clamp(value, -largest, largest);
    return flush(encodeFloat(value, to, rounding), to);
  };

  if (to.count == 1)
    return compute(d, convert, to, from);
  // Of two sources, the first lands in the upper half.
  auto pair = [=](uint64_t high, uint64_t low) { return convert(high) << to.bits | convert(low); };
  if (from.count == 1)
    return compute(d, pair, to, from, from);
  compute(d, [=](uint64_t both) { return pair(both >> from.bits, both); }, to, from);
}

static void decodeConvert(Decoder &d) {
  Type to = d.takeType(), from = d.takeType();
  bool bothFloat = to.isFloat() && from.isFloat();
  if (to.kind <= Type::Bits || from.kind <= Type::Bits || from.count > to.count ||
      (to.count == 2 && !bothFloat))
    return d.fail("cannot convert between these types");
  if (std::ranges::any_of(std::array{to, from}, [](Type type) {
        return type.kind == Type::E2M1 || type.kind == Type::UE8M0;
      }))
    d.requireTarget({"sm_100a"});
  if (to.isFloat())
    convertToFloat(d, to, from);
  else if (from.isFloat())
    convertFloatToInteger(d, to, from);
  else
    convertInteger(d, to, from);
}

static Space requireSpace(Decoder &d) {
  std::optional<Space> space = d.takeSpace();
  if (!space)
    d.fail("needs a state space");
  return space.value_or(Space::Global);
}

static void decodeConvertAddress(Decoder &d) {
  bool toSpace = d.take("to");
  uint64_t window = getWindow(requireSpace(d));
  Type type = d.takeType({"u64"});
  auto convert = [=](uint64_t address) {
    if (toSpace || !window)
      return address - window;
    return window + static_cast<uint32_t>(address);
  };
  compute(d, convert, type, type);
}

static void decodeIsSpace(Decoder &d) {
  Space space = requireSpace(d);
  Slot result = d.dest(predType), pointer = d.source(u64Type);
  d.define([=](Warp &warp, LaneMask mask) {
    for (unsigned lane : Lanes{mask}) {
      uint64_t address = warp[pointer][lane];
      bool isOwn = static_cast<uint32_t>(address) >> rankShift == warp.block.rank;
      warp[result][lane] = getWindow(classifyAddress(address)) == getWindow(space) &&
                           (space != Space::Shared || isOwn);
    }
  });
}

static void decodeMapAddress(Decoder &d) {
  d.take("shared::cluster");
  Type type = d.takeType({"u32", "u64"});
  auto map = [](uint64_t address, uint8_t rank) {
    return (address & ~lowBits(32)) | makeSharedAddress(rank, address);
  };
  compute(d, map, type, type, u32Type);
}

static void decodeGetRank(Decoder &d) {
  d.take("shared::cluster");
  Type type = d.takeType({"u32", "u64"});
  compute(d, [](uint32_t address) { return address >> rankShift; }, u32Type, type);
}

void addConversions(InstructionTable &table) {
  table["mov"] = decodeMove;
  table["cvt"] = decodeConvert;
  table["cvta"] = decodeConvertAddress;
  table["isspacep"] = decodeIsSpace;
  table["mapa"] = decodeMapAddress;
  table["getctarank"] = decodeGetRank;
}

} // namespace raddle::emulator
