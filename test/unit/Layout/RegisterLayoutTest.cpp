// Register layouts against enumeration of their positions.

#include "Enumeration.h"

#include "llvm/ADT/STLExtras.h"

#include <gtest/gtest.h>

#include <map>
#include <numeric>

using namespace raddle;
using enum Hardware;

namespace {

Coordinate getExtents(const RegisterLayout &layout) {
  Coordinate extents;
  for (int axis = 0; axis < layout.getRank(); ++axis)
    extents.push_back(layout.getExtent(axis));
  return extents;
}

void forEachAxis(llvm::function_ref<void(const RegisterLayout &, int)> check) {
  for (const RegisterLayout &layout : getSampleLayouts()) {
    for (int axis = 0; axis < layout.getRank() && !testing::Test::HasFailure(); ++axis) {
      SCOPED_TRACE(testing::Message() << layout << " along " << axis);
      check(layout, axis);
    }
  }
}

/// What each thread holds, with `edit` applied to every coordinate.
std::vector<Holding> getEditedHoldings(const RegisterLayout &layout,
                                       llvm::function_ref<void(Coordinate &, int64_t warp)> edit) {
  std::vector<Holding> edited;
  for (const Holding &holding : getHoldings(layout, Lane)) {
    int64_t warp = std::ssize(edited) / layout.count(Lane);
    edited.emplace_back();
    for (Coordinate coordinate : holding) {
      edit(coordinate, warp);
      edited.back().insert(coordinate);
    }
  }
  return edited;
}

TEST(RegisterLayout, SpellsTheAccumulatorOfThePtxManual) {
  RegisterLayout layout = getAccumulator(176, 12);
  EXPECT_EQ(getExtents(layout), (Coordinate{192, 176}));
  for (Position p : getPositions(layout))
    ASSERT_EQ(layout.coordinateOf(p), (Coordinate{16 * p.warp + p.lane / 4 + 8 * (p.reg / 2 % 2),
                                                  8 * (p.reg / 4) + 2 * (p.lane % 4) + p.reg % 2}));
}

TEST(RegisterLayout, MatchesAnOdometerOfTheDigitsAsGiven) {
  std::mt19937 random(2);
  for (int count = 0; count < 150; ++count) {
    std::vector<Digit> digits = getRandomDigits(random, 2, 1000);
    llvm::erase_if(digits, [](Digit d) { return d.hardware == Register && d.axis == kReplicated; });
    RegisterLayout layout(2, digits);
    Coordinate sizes;
    for (Digit digit : digits)
      sizes.push_back(digit.size);
    for (const Coordinate &values : getCoordinates(sizes)) {
      Position position;
      Coordinate expected(2, 0);
      for (size_t i = digits.size(); i-- > 0;) {
        position[digits[i].hardware] = position[digits[i].hardware] * sizes[i] + values[i];
        if (digits[i].axis != kReplicated)
          expected[digits[i].axis] = expected[digits[i].axis] * sizes[i] + values[i];
      }
      ASSERT_EQ(layout.coordinateOf(position), expected) << layout;
    }
  }
}

TEST(RegisterLayout, HasOneSpellingForJoinedDigits) {
  RegisterLayout split(1, {{Lane, 2, 0}, {Warp, 1, 0}, {Register, 3, kReplicated}, {Lane, 6, 0}});
  RegisterLayout joined(1, {{Lane, 12, 0}});
  EXPECT_EQ(split, joined);
  EXPECT_EQ(hash_value(split), hash_value(joined));
}

TEST(RegisterLayout, FindsTheFirstPositionOfEveryElement) {
  for (const RegisterLayout &layout : getSampleLayouts()) {
    std::map<Coordinate, Position> first;
    for (Position position : getPositions(layout))
      first.emplace(layout.coordinateOf(position), position);
    std::vector<Coordinate> coordinates = getCoordinates(getExtents(layout));
    ASSERT_EQ(first.size(), coordinates.size()) << layout;
    for (const Coordinate &coordinate : coordinates)
      ASSERT_EQ(layout.positionOf(coordinate), first.at(coordinate)) << layout;
  }
}

TEST(RegisterLayout, CountsThePartsOfAnAxis) {
  forEachAxis([](const RegisterLayout &layout, int axis) {
    for (Hardware hardware : {Register, Lane, Warp}) {
      std::set<int64_t> starts;
      for (Position position; position[hardware] < layout.count(hardware); ++position[hardware])
        starts.insert(layout.coordinateOf(position)[axis]);
      EXPECT_EQ(layout.count(hardware, axis), std::ssize(starts));
    }
  });
}

/// The greatest length such that each holder has whole aligned runs of it along `axis`.
int64_t findRun(const RegisterLayout &layout, int axis, Hardware holder) {
  int64_t run = layout.getExtent(axis);
  for (const Holding &holding : getHoldings(layout, holder)) {
    for (Coordinate next : holding) {
      ++next[axis];
      if (!holding.contains(next))
        run = std::gcd(run, next[axis]);
    }
  }
  return run;
}

TEST(RegisterLayout, HasTheLongestRuns) {
  forEachAxis([](const RegisterLayout &layout, int axis) {
    EXPECT_EQ(layout.getThreadRun(axis), findRun(layout, axis, Lane));
    EXPECT_EQ(layout.getWarpRun(axis), findRun(layout, axis, Warp));
  });
}

TEST(RegisterLayout, DropGivesEachThreadItsLines) {
  forEachAxis([](const RegisterLayout &layout, int axis) {
    RegisterLayout dropped = layout.drop(axis);
    EXPECT_EQ(getHoldings(dropped, Lane), getEditedHoldings(layout, [&](Coordinate &c, int64_t) {
                c.erase(c.begin() + axis);
              }));
    EXPECT_EQ(dropped.count(Register), layout.count(Register) / layout.count(Register, axis));
  });
}

TEST(RegisterLayout, ReduceInWarpsLeavesOneElementForEachShare) {
  forEachAxis([](const RegisterLayout &layout, int axis) {
    // Shares are numbered by where they start.
    auto getStart = [&](int64_t warp) { return layout.coordinateOf({0, 0, warp})[axis]; };
    std::set<int64_t> starts;
    for (int64_t warp = 0; warp < layout.count(Warp); ++warp)
      starts.insert(getStart(warp));
    EXPECT_EQ(getHoldings(layout.reduceInWarps(axis), Lane),
              getEditedHoldings(layout, [&](Coordinate &c, int64_t warp) {
                c[axis] = std::distance(starts.begin(), starts.find(getStart(warp)));
              }));
  });
}

TEST(RegisterLayout, GatherFromWarpsGivesEachThreadAllShares) {
  forEachAxis([](const RegisterLayout &layout, int axis) {
    int64_t lanes = layout.count(Lane), warps = layout.count(Warp);
    RegisterLayout gathered = layout.gatherFromWarps(axis);
    auto getLine = [&](int64_t warp) {
      Coordinate start = layout.coordinateOf({0, 0, warp});
      start[axis] = 0;
      return start;
    };
    std::vector<Holding> before = getHoldings(layout, Lane), after = getHoldings(gathered, Lane);
    std::map<std::pair<Coordinate, int64_t>, Holding> shares;
    for (int64_t thread = 0; thread < warps * lanes; ++thread)
      shares[{getLine(thread / lanes), thread % lanes}].merge(before[thread]);
    ASSERT_EQ(std::ssize(after), warps * lanes);
    for (int64_t thread = 0; thread < warps * lanes; ++thread)
      ASSERT_EQ(after[thread], shares.at({getLine(thread / lanes), thread % lanes}));
  });
}

TEST(RegisterLayout, TheStepsOfAReductionEndInDrop) {
  forEachAxis([](const RegisterLayout &layout, int axis) {
    EXPECT_EQ(layout.reduceInWarps(axis).gatherFromWarps(axis).drop(axis), layout.drop(axis));
  });
}

TEST(RegisterLayout, TransposeMovesNoRegister) {
  for (const RegisterLayout &layout : getSampleLayouts()) {
    Coordinate permutation(layout.getRank());
    std::iota(permutation.begin(), permutation.end(), 0);
    do {
      RegisterLayout transposed = layout.transpose(permutation);
      for (Position position : getPositions(layout)) {
        Coordinate source = layout.coordinateOf(position), expected;
        for (int64_t axis : permutation)
          expected.push_back(source[axis]);
        ASSERT_EQ(transposed.coordinateOf(position), expected) << layout;
      }
    } while (std::ranges::next_permutation(permutation).found);
  }
}

TEST(Blocked, CoversEveryShapeWithExactlyTheThreadsGiven) {
  std::vector<Coordinate> shapes = {{}, {128, 176}, {8, 512}, {1000}, {3, 176, 5}};
  for (const Coordinate &limits : {Coordinate{200}, Coordinate{34, 34}, Coordinate{5, 7, 9}}) {
    for (Coordinate shape : getCoordinates(limits)) {
      for (int64_t &extent : shape)
        ++extent;
      shapes.push_back(shape);
    }
  }
  for (const Coordinate &shape : shapes) {
    for (int inner = 0; inner < std::max<int>(shape.size(), 1); ++inner) {
      for (auto [vector, lanes, warps] :
           {std::array<int64_t, 3>{1, 32, 1}, {8, 32, 4}, {4, 32, 12}, {8, 64, 8}, {2, 32, 20}}) {
        RegisterLayout layout = RegisterLayout::blocked(shape, inner, vector, lanes, warps);
        ASSERT_EQ(layout.count(Lane), lanes) << layout;
        ASSERT_EQ(layout.count(Warp), warps) << layout;
        ASSERT_TRUE(llvm::all_of_zip(getExtents(layout), shape, std::greater_equal<>())) << layout;
      }
    }
  }
}

TEST(Blocked, PadsAnOddExtentRatherThanScatterTheLanes) {
  EXPECT_GE(RegisterLayout::blocked({128, 177}, 1, 8, 32, 4).count(Lane, 1), 8);
}

TEST(RegisterLayout, DroppingAnInsertedAxisChangesNothing) {
  RegisterLayout line = RegisterLayout::blocked({256}, 0, 1, 32, 12);
  for (int axis : {0, 1}) {
    EXPECT_EQ(line.insert(axis, 6).count(Register, axis), 6);
    EXPECT_EQ(line.insert(axis, 6).drop(axis), line);
  }
}

TEST(Blocked, CoalescesWithoutPaddingWhereTheShapeDivides) {
  for (int inner : {0, 1}) {
    Coordinate shape(2, 48);
    shape[inner] = 256;
    RegisterLayout layout = RegisterLayout::blocked(shape, inner, 8, 32, 12);
    EXPECT_EQ(getExtents(layout), shape);
    EXPECT_EQ(layout.count(Warp, inner), 1);
    for (int64_t lane = 0; lane < 32; ++lane)
      for (int64_t reg = 0; reg < 8; ++reg)
        ASSERT_EQ(layout.coordinateOf({reg, lane, 0})[inner], 8 * lane + reg);
  }
}

} // namespace
