// Plans of moves, carried out on every register of every thread.

#include "Enumeration.h"

#include "raddle/Layout/Rearrangement.h"

#include <gtest/gtest.h>

#include <functional>

using namespace raddle;

using Source = std::function<int64_t(int64_t)>;

/// Whether there is a plan for the tile whose column `j` is column `source(j)`. It checks the plan.
static bool plans(const RegisterLayout &from, const RegisterLayout &to, int64_t rows,
                  int64_t columns, const Source &source) {
  llvm::SmallVector<SourceIndices> sources = {{{1, 0}, {}}, {{0, 1}, {}}};
  for (int64_t row = 0; row < rows; ++row)
    sources[0].indices.push_back(row);
  for (int64_t column = 0; column < columns; ++column)
    sources[1].indices.push_back(source(column));
  auto moves = planMoves(from, to, {rows, columns}, sources);
  if (!moves)
    return false;
  for (Position position : getPositions(to)) {
    Coordinate at = to.coordinateOf(position);
    if (at[0] >= rows || at[1] >= columns || source(at[1]) < 0)
      continue;
    RegisterMove move = (*moves)[position.reg];
    EXPECT_EQ(
        from.coordinateOf({move.source, (position.lane & move.keep) ^ move.flip, position.warp}),
        (Coordinate{at[0], source(at[1])}))
        << from << " to " << to;
  }
  return true;
}

TEST(Rearrangement, ExchangesStayInTheWarpUnlessTheyFlipAWarpDigit) {
  for (int64_t rows : {1, 2, 3, 8}) {
    for (int64_t columns : {2, 16, 128, 1024}) {
      RegisterLayout layout = RegisterLayout::blocked({rows, columns}, 1, 4, 32, 4);
      for (int64_t mask = 1; mask < columns; mask += 1 + mask / 4) {
        bool crosses = layout.positionOf({0, mask}).warp != 0;
        EXPECT_EQ(plans(layout, layout, rows, columns, [&](int64_t j) { return j ^ mask; }),
                  !crosses)
            << layout << ", mask " << mask;
      }
    }
  }
}

TEST(Rearrangement, OneLaneCanFeedMany) {
  RegisterLayout layout = getAccumulator(64, 4);
  for (int64_t half = 1; half < 64; half *= 2)
    EXPECT_TRUE(plans(layout, layout, 64, 64,
                      [&](int64_t j) { return j / (2 * half) * (2 * half) + half - 1; }));
}

TEST(Rearrangement, ARotationHasNoPlan) {
  RegisterLayout layout = getAccumulator(64, 4);
  EXPECT_FALSE(plans(layout, layout, 64, 64, [](int64_t j) { return (j + 1) % 64; }));
}

TEST(Rearrangement, GuessesKeepSlicesAndJoinsOfAnAccumulatorInPlace) {
  RegisterLayout whole = getAccumulator(176, 8);
  auto guesses = guessLayouts(whole, {128, 176}, {128, 88});
  ASSERT_EQ(guesses.size(), 2U);
  EXPECT_EQ(guesses[0], getAccumulator(88, 8));
  EXPECT_TRUE(plans(whole, guesses[0], 128, 88, [](int64_t j) { return j + 88; }));
  EXPECT_TRUE(plans(whole, guesses[1], 128, 88, [](int64_t j) { return 2 * j + 1; }));

  RegisterLayout joined = guessLayouts(guesses[0], {128, 88}, {128, 176})[0];
  EXPECT_EQ(joined, whole);
  EXPECT_TRUE(plans(guesses[0], joined, 128, 176, [](int64_t j) { return j - 88; }));
}

TEST(Rearrangement, AGuessedReshapeKeepsEveryElementInItsThread) {
  RegisterLayout from = getAccumulator(64, 4);
  auto guesses = guessLayouts(from, {64, 64}, {64, 32, 2});
  ASSERT_EQ(guesses.size(), 1U);
  for (const Coordinate &at : getCoordinates({64, 32, 2})) {
    Position now = guesses[0].positionOf(at), was = from.positionOf({at[0], 2 * at[1] + at[2]});
    EXPECT_EQ(now.lane, was.lane);
    EXPECT_EQ(now.warp, was.warp);
  }
  EXPECT_TRUE(guessLayouts(getAccumulator(24, 4), {64, 24}, {96, 16}).empty());
}

TEST(Rearrangement, AGuessedReshapeKeepsLanesThatRunDownTheRowsFirst) {
  RegisterLayout from(2, {{Hardware::Register, 4, 1},
                          {Hardware::Lane, 32, 0},
                          {Hardware::Lane, 2, 1},
                          {Hardware::Register, 2, 1},
                          {Hardware::Warp, 2, kReplicated},
                          {Hardware::Warp, 2, 0}});
  auto guesses = guessLayouts(from, {64, 16}, {64, 8, 2});
  ASSERT_EQ(guesses.size(), 1U);
  for (const Coordinate &at : getCoordinates({64, 8, 2})) {
    Position now = guesses[0].positionOf(at), was = from.positionOf({at[0], 2 * at[1] + at[2]});
    EXPECT_EQ(now.lane, was.lane);
    EXPECT_EQ(now.warp, was.warp);
  }
}

TEST(Rearrangement, TheSourceOfASliceGetsNoPadding) {
  EXPECT_EQ(guessLayouts(getAccumulator(16, 4), {64, 16}, {64, 24})[0], getAccumulator(24, 4));
}
