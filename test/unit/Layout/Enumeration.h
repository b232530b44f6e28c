// Random layouts, and every position and coordinate of one.

#ifndef RADDLE_TEST_UNIT_LAYOUT_ENUMERATION_H
#define RADDLE_TEST_UNIT_LAYOUT_ENUMERATION_H

#include "raddle/Layout/RegisterLayout.h"

#include <array>
#include <ostream>
#include <random>
#include <set>
#include <vector>

namespace raddle {

inline std::ostream &operator<<(std::ostream &stream, const RegisterLayout &layout) {
  constexpr std::array kNames = {"reg", "lane", "warp"};
  stream << "rank " << layout.getRank();
  for (Digit digit : layout.getDigits())
    stream << ", " << kNames[static_cast<int>(digit.hardware)] << ' ' << digit.size << ':'
           << digit.axis;
  return stream;
}

/// Hopper's accumulator of `16 * warps` rows.
inline RegisterLayout getAccumulator(int64_t columns, int64_t warps) {
  using enum Hardware;
  return {2,
          {{Register, 2, 1},
           {Lane, 4, 1},
           {Lane, 8, 0},
           {Register, 2, 0},
           {Register, columns / 8, 1},
           {Warp, warps, 0}}};
}

/// Digits whose sizes multiply to at most `limit`.
inline std::vector<Digit> getRandomDigits(std::mt19937 &random, int rank, int64_t limit) {
  constexpr std::array<int64_t, 10> kSizes = {1, 2, 2, 2, 3, 4, 5, 6, 11, 12};
  std::vector<Digit> digits;
  for (int attempt = 0; attempt < 8; ++attempt) {
    Digit digit{static_cast<Hardware>(random() % 3), kSizes[random() % kSizes.size()],
                static_cast<int>(random() % (rank + 1)) - 1};
    if (digit.size <= limit) {
      limit /= digit.size;
      digits.push_back(digit);
    }
  }
  return digits;
}

/// Two real layouts, and seeded random ones of rank 1 to 3.
inline std::vector<RegisterLayout> getSampleLayouts() {
  std::vector<RegisterLayout> layouts = {getAccumulator(176, 12), getAccumulator(24, 4)};
  std::mt19937 random(1);
  for (int count = 0; count < 150; ++count)
    layouts.emplace_back(1 + count % 3, getRandomDigits(random, 1 + count % 3, 1000));
  return layouts;
}

/// In increasing order of warp, then lane, then register.
inline std::vector<Position> getPositions(const RegisterLayout &layout) {
  std::vector<Position> positions;
  for (int64_t warp = 0; warp < layout.count(Hardware::Warp); ++warp)
    for (int64_t lane = 0; lane < layout.count(Hardware::Lane); ++lane)
      for (int64_t reg = 0; reg < layout.count(Hardware::Register); ++reg)
        positions.push_back({reg, lane, warp});
  return positions;
}

inline std::vector<Coordinate> getCoordinates(llvm::ArrayRef<int64_t> extents) {
  if (extents.empty())
    return {Coordinate()};
  std::vector<Coordinate> coordinates;
  for (const Coordinate &prefix : getCoordinates(extents.drop_back()))
    for (int64_t index = 0; index < extents.back(); ++index)
      coordinates.emplace_back(prefix).push_back(index);
  return coordinates;
}

using Holding = std::set<Coordinate>;

/// The elements that each thread holds, by warp and then lane, or that each warp holds.
inline std::vector<Holding> getHoldings(const RegisterLayout &layout, Hardware holder) {
  int64_t lanes = holder == Hardware::Lane ? layout.count(Hardware::Lane) : 1;
  std::vector<Holding> holdings(layout.count(Hardware::Warp) * lanes);
  for (Position position : getPositions(layout))
    holdings[position.warp * lanes + position.lane % lanes].insert(layout.coordinateOf(position));
  return holdings;
}

} // namespace raddle

#endif // RADDLE_TEST_UNIT_LAYOUT_ENUMERATION_H
