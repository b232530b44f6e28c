// Plans rearrangements inside a warp, and guesses layouts under which there is such a plan.

#include "raddle/Layout/Rearrangement.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace raddle;
using llvm::ArrayRef;
using llvm::SmallVector;

namespace {
/// For each way to get a bit of the source's lane, the bits for which it has worked so far.
struct LaneRule {
  int64_t same = -1, inverse = -1, zero = -1, one = -1;

  void observe(int64_t lane, int64_t source) {
    same &= ~(lane ^ source);
    inverse &= lane ^ source;
    zero &= ~source;
    one &= source;
  }
};
} // namespace

/// The thread's index in `hardware` with its replicated digits zero.
static int64_t getOwner(const RegisterLayout &layout, Hardware hardware, int64_t index) {
  Position position;
  position[hardware] = index;
  return layout.positionOf(layout.coordinateOf(position))[hardware];
}

std::optional<SmallVector<RegisterMove>> raddle::planMoves(const RegisterLayout &from,
                                                           const RegisterLayout &to,
                                                           ArrayRef<int64_t> shape,
                                                           ArrayRef<SourceIndices> sources) {
  // A position is the sum of what each axis gives it.
  SmallVector<SmallVector<Position>> shares(sources.size());
  for (auto [axis, source] : llvm::enumerate(sources)) {
    for (int64_t index : source.indices) {
      Coordinate at(sources.size(), 0);
      at[axis] = std::max<int64_t>(index, 0);
      shares[axis].push_back(from.positionOf(at));
    }
  }
  auto locate = [&](const Coordinate &origin, const Coordinate &own) -> std::optional<Position> {
    for (auto [a, b, extent] : llvm::zip(origin, own, shape))
      if (a + b >= extent)
        return std::nullopt;
    Position sum;
    for (auto [source, share] : llvm::zip(sources, shares)) {
      int64_t entry = 0;
      for (auto [a, b, stride] : llvm::zip(origin, own, source.strides))
        entry += (a + b) * stride;
      if (source.indices[entry] < 0)
        return std::nullopt;
      sum = {sum.reg + share[entry].reg, sum.lane + share[entry].lane,
             sum.warp + share[entry].warp};
    }
    return sum;
  };

  int64_t lanes = to.count(Hardware::Lane), registers = to.count(Hardware::Register);
  SmallVector<Coordinate> owns;
  for (int64_t reg : llvm::seq(registers))
    owns.push_back(to.coordinateOf({reg}));
  SmallVector<std::optional<int64_t>> picked(registers);
  SmallVector<LaneRule> rules(registers);
  for (int64_t warp : llvm::seq(to.count(Hardware::Warp))) {
    int64_t owner = getOwner(from, Hardware::Warp, warp);
    for (int64_t lane : llvm::seq(lanes)) {
      Coordinate origin = to.coordinateOf({0, lane, warp});
      for (auto [own, reg, rule] : llvm::zip(owns, picked, rules)) {
        std::optional<Position> source = locate(origin, own);
        if (!source)
          continue;
        if (source->warp != owner || reg.value_or(source->reg) != source->reg)
          return std::nullopt;
        reg = source->reg;
        rule.observe(lane, source->lane);
      }
    }
  }

  int64_t all = lanes - 1, replicated = all & ~getOwner(from, Hardware::Lane, all);
  SmallVector<RegisterMove> moves;
  for (auto [reg, rule] : llvm::zip(picked, rules)) {
    int64_t same = rule.same | replicated;
    if (all & ~(same | rule.inverse | rule.zero | rule.one))
      return std::nullopt;
    int64_t flip = ~same & (rule.inverse | ~rule.zero);
    moves.push_back({reg.value_or(0), (same | rule.inverse) & all, flip & all});
  }
  return moves;
}

/// Keeps the order of the digits on each axis, and where that allows it puts those of the lanes and
/// of the warps in the order of their strides.
static SmallVector<Digit> restoreThreads(SmallVector<PlacedDigit> left) {
  auto isReady = [&](const PlacedDigit &digit) {
    return llvm::none_of(left, [&](const PlacedDigit &other) {
      return (&other < &digit && other.axis == digit.axis && digit.axis != kReplicated) ||
             (other.hardware == digit.hardware && digit.hardware != Hardware::Register &&
              other.hardwareStride < digit.hardwareStride);
    });
  };
  SmallVector<Digit> digits;
  while (!left.empty()) {
    auto *next = llvm::find_if(left, isReady);
    next = next == left.end() ? left.begin() : next;
    digits.push_back(*next);
    left.erase(next);
  }
  return digits;
}

/// Lays the digits out in row-major order, and cuts them where the new axes begin.
static std::optional<RegisterLayout> reshape(const RegisterLayout &layout, ArrayRef<int64_t> from,
                                             ArrayRef<int64_t> to) {
  SmallVector<PlacedDigit> digits;
  int axis = static_cast<int>(to.size());
  int64_t room = 1;
  for (int old = layout.getRank() - 1; old >= 0; --old) {
    if (layout.getExtent(old) != from[old])
      return std::nullopt;
    for (PlacedDigit digit : layout.getPlacedDigits()) {
      while (digit.axis == old && digit.size > 1) {
        while (room == 1)
          room = to[--axis];
        int64_t part = std::gcd(room, digit.size);
        if (part == 1)
          return std::nullopt;
        digits.push_back({{digit.hardware, part, axis}, digit.hardwareStride, to[axis] / room});
        digit.hardwareStride *= part;
        digit.size /= part;
        room /= part;
      }
    }
  }
  for (PlacedDigit idle : layout.getPlacedDigits()) {
    if (idle.axis != kReplicated)
      continue;
    auto *place = digits.begin();
    for (int64_t below = 1; below < idle.hardwareStride && place != digits.end(); ++place)
      below *= place->hardware == idle.hardware ? place->size : 1;
    digits.insert(place, idle);
  }
  return RegisterLayout(static_cast<int>(to.size()), restoreThreads(digits));
}

/// Changes the registers that are most significant on each axis, as a slice of step 1 needs.
static RegisterLayout resizeTop(const RegisterLayout &layout, ArrayRef<int64_t> to) {
  SmallVector<Digit> digits;
  for (PlacedDigit digit : layout.getPlacedDigits()) {
    if (digit.hardware == Hardware::Register) {
      int64_t needed = llvm::divideCeilSigned(to[digit.axis], digit.axisStride);
      bool isTop = digit.size * digit.axisStride == layout.getExtent(digit.axis);
      digit.size = isTop ? needed : std::min(digit.size, needed);
    }
    digits.push_back(digit);
  }
  RegisterLayout trimmed(layout.getRank(), digits);
  for (int axis = 0; axis < layout.getRank(); ++axis) {
    auto top =
        std::find_if(digits.rbegin(), digits.rend(), [&](Digit d) { return d.axis == axis; });
    digits.insert(
        top == digits.rend() ? digits.end() : top.base(),
        {Hardware::Register, llvm::divideCeilSigned(to[axis], trimmed.getExtent(axis)), axis});
  }
  return {layout.getRank(), digits};
}

/// Changes the registers that are least significant, as a slice with a longer step needs.
static std::optional<RegisterLayout> resizeBottom(const RegisterLayout &layout,
                                                  ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  SmallVector<Digit> digits(layout.getDigits());
  for (int axis = 0; axis < layout.getRank(); ++axis) {
    if (to[axis] % from[axis] == 0) {
      digits.insert(digits.begin(), {Hardware::Register, to[axis] / from[axis], axis});
      continue;
    }
    auto *low = llvm::find_if(digits, [&](Digit digit) { return digit.axis == axis; });
    if (from[axis] % to[axis] || low->hardware != Hardware::Register ||
        low->size % (from[axis] / to[axis]))
      return std::nullopt;
    low->size /= from[axis] / to[axis];
  }
  return RegisterLayout(layout.getRank(), digits);
}

SmallVector<RegisterLayout, 2> raddle::guessLayouts(const RegisterLayout &layout,
                                                    ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  if (from == to)
    return {layout};
  SmallVector<RegisterLayout, 2> guesses;
  if (llvm::product_of(from) == llvm::product_of(to)) {
    if (std::optional<RegisterLayout> reshaped = reshape(layout, from, to))
      guesses.push_back(*reshaped);
  } else if (from.size() == to.size()) {
    guesses.push_back(resizeTop(layout, to));
    if (std::optional<RegisterLayout> strided = resizeBottom(layout, from, to))
      guesses.push_back(*strided);
  }
  return guesses;
}
