// Conversions between register layouts, against enumeration.

#include "Enumeration.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

using namespace raddle;
using enum Hardware;

namespace {

using Pair = std::pair<RegisterLayout, RegisterLayout>;

/// Pairs with the same lanes, warps and extents: one layout, with a few of its digits exchanged.
std::vector<Pair> getSamplePairs() {
  std::mt19937 random(3);
  std::vector<Pair> pairs;
  for (int count = 0; count < 1500; ++count) {
    int rank = 1 + count % 3;
    std::vector<Digit> from = getRandomDigits(random, rank, 300), to = from;
    for (int edit = 0; edit <= count % 4; ++edit) {
      Digit &x = to[random() % to.size()], &y = to[random() % to.size()];
      if (x.size == y.size && random() % 2)
        std::swap(x.hardware, y.hardware);
      else
        std::swap(x, y);
    }
    RegisterLayout source(rank, from);
    pairs.emplace_back(source, RegisterLayout(rank, to));
    if (count % 10 == 0) {
      pairs.emplace_back(source, source.gatherFromWarps(0));
      pairs.emplace_back(source.gatherFromWarps(0), source);
    }
  }
  return pairs;
}

/// For each register of `to`, the registers of `from` that hold its element in some thread.
std::vector<std::set<int64_t>> findSources(const RegisterLayout &from, const RegisterLayout &to) {
  std::map<Coordinate, int64_t> registers;
  for (Position position : getPositions(from))
    registers[from.coordinateOf(position)] = position.reg;
  std::vector<std::set<int64_t>> sources(to.count(Register));
  for (Position position : getPositions(to))
    sources[position.reg].insert(registers.at(to.coordinateOf(position)));
  return sources;
}

Conversion findCheapest(const RegisterLayout &from, const RegisterLayout &to) {
  auto staysIn = [&](Hardware holder) {
    return std::ranges::equal(getHoldings(from, holder), getHoldings(to, holder),
                              std::ranges::includes);
  };
  if (!staysIn(Warp))
    return Conversion::SharedMemory;
  bool uniform = std::ranges::all_of(findSources(from, to),
                                     [](const auto &sources) { return sources.size() == 1; });
  return uniform && staysIn(Lane) ? Conversion::Renaming : Conversion::Shuffles;
}

TEST(Conversion, NeverClaimsLessWorkThanItTakes) {
  std::map<Conversion, int> seen;
  for (const auto &[from, to] : getSamplePairs()) {
    Conversion claimed = classifyConversion(from, to);
    ASSERT_GE(claimed, findCheapest(from, to)) << from << " to " << to;
    seen[claimed] += from != to;
  }
  for (Conversion kind : {Conversion::Renaming, Conversion::Shuffles, Conversion::SharedMemory})
    EXPECT_GT(seen[kind], 50);
}

TEST(Conversion, IsTheCheapestWhereSizesArePowersOfTwo) {
  for (const auto &[from, to] : getSamplePairs()) {
    if (std::ranges::all_of(from.getDigits(), [](Digit d) { return (d.size & (d.size - 1)) == 0; }))
      ASSERT_EQ(classifyConversion(from, to), findCheapest(from, to)) << from << " to " << to;
  }
}

TEST(Conversion, ClassifiesMovesOfAnAccumulator) {
  RegisterLayout accumulator = getAccumulator(176, 12);
  RegisterLayout reordered(2, {{Register, 2, 1},
                               {Lane, 4, 1},
                               {Register, 22, 1},
                               {Lane, 8, 0},
                               {Register, 2, 0},
                               {Warp, 12, 0}});
  EXPECT_EQ(classifyConversion(accumulator, reordered), Conversion::Renaming);
  // Along rows each warp keeps its 16 rows; along columns it does not.
  EXPECT_EQ(classifyConversion(accumulator, RegisterLayout(2, {{Register, 8, 1},
                                                               {Lane, 2, 1},
                                                               {Lane, 16, 0},
                                                               {Warp, 12, 0},
                                                               {Register, 11, 1}})),
            Conversion::Shuffles);
  EXPECT_EQ(classifyConversion(accumulator, RegisterLayout::blocked({192, 176}, 0, 8, 32, 12)),
            Conversion::SharedMemory);
}

TEST(Conversion, ListsExactlyTheSourceRegisters) {
  for (const auto &[from, to] : getSamplePairs()) {
    std::vector<std::set<int64_t>> expected = findSources(from, to);
    for (int64_t reg = 0; reg < to.count(Register); ++reg)
      ASSERT_TRUE(std::ranges::equal(getSourceRegisters(from, to, reg), expected[reg]))
          << from << " to " << to << ", register " << reg;
  }
}

} // namespace
