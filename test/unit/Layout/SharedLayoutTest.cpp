// Shared layouts against enumeration of their elements.

#include "Enumeration.h"

#include "raddle/Layout/SharedLayout.h"

#include <gtest/gtest.h>

using namespace raddle;

namespace {

std::vector<SharedLayout> getSharedLayouts() {
  std::vector<SharedLayout> layouts = {SharedLayout::get({}, 0, 1, 4)};
  for (const Coordinate &extents : std::initializer_list<Coordinate>{
           {1}, {7}, {96}, {64, 64}, {24, 176}, {13, 48}, {9, 16}, {5, 3}, {8, 24}, {3, 8, 32}})
    for (int inner = 0; inner < std::ssize(extents); ++inner)
      for (int64_t granule : {int64_t{4}, int64_t{16}, extents[inner]})
        for (int64_t elementBytes : {1, 2, 4, 8})
          layouts.push_back(SharedLayout::get(extents, inner, granule, elementBytes));
  return layouts;
}

TEST(SharedLayout, PlacesEachElementOnceWithNoGap) {
  for (const SharedLayout &layout : getSharedLayouts()) {
    std::vector<int> uses(layout.getBytes() / layout.elementBytes, 0);
    for (const Coordinate &coordinate : getCoordinates(layout.extents)) {
      int64_t offset = layout.getOffset(coordinate);
      ASSERT_EQ(offset % layout.elementBytes, 0);
      ASSERT_LT(offset, layout.getBytes());
      ++uses.at(offset / layout.elementBytes);
    }
    ASSERT_EQ(uses, std::vector<int>(uses.size(), 1));
  }
}

TEST(SharedLayout, ChoosesTheWidestSwizzleThatDivides) {
  for (auto [columns, granule, width, swizzle] : {std::array<int64_t, 4>{256, 256, 64, 128},
                                                  {256, 32, 32, 64},
                                                  {176, 176, 16, 32},
                                                  {24, 24, 8, 0},
                                                  {20, 20, 20, 0}}) {
    SharedLayout layout = SharedLayout::get({64, columns}, 1, granule, 2);
    EXPECT_EQ(layout.width, width);
    EXPECT_EQ(layout.getSwizzleBytes(), swizzle);
  }
}

TEST(SharedLayout, SwizzlesChunksByLine) {
  for (int64_t width : {16, 32, 64}) {
    SharedLayout layout{{24, 128}, 1, width, 2};
    int64_t chunks = width / 8;
    for (const Coordinate &c : getCoordinates(layout.extents)) {
      int64_t line = c[1] / width * 24 + c[0];
      int64_t chunk = (c[1] % width / 8) ^ (line * chunks / 8 % chunks);
      ASSERT_EQ(layout.getUnswizzledOffset(c), 2 * (line * width + c[1] % width));
      ASSERT_EQ(layout.getOffset(c), 2 * (line * width + 8 * chunk + c[1] % 8));
    }
  }
}

TEST(SharedLayout, SpreadsEightLinesOfAColumnOverAllBanks) {
  int swizzled = 0;
  for (const SharedLayout &layout : getSharedLayouts()) {
    if (layout.getRank() != 2 || !layout.getSwizzleBytes())
      continue;
    ++swizzled;
    int outer = 1 - layout.innerAxis;
    for (Coordinate c : getCoordinates(layout.extents)) {
      if (c[outer] + kSwizzleLines > layout.extents[outer])
        continue;
      std::set<int64_t> banks;
      for (int64_t line = 0; line < kSwizzleLines; ++line, ++c[outer])
        banks.insert(layout.getOffset(c) % kBankLineBytes / kChunkBytes);
      ASSERT_EQ(std::ssize(banks), kSwizzleLines);
    }
  }
  EXPECT_GT(swizzled, 20);
}

TEST(SharedLayout, SwizzlesAddressesAsOffsetsWhenAligned) {
  for (const SharedLayout &layout : getSharedLayouts()) {
    int64_t base = 3 * layout.getAlignment();
    for (const Coordinate &coordinate : getCoordinates(layout.extents)) {
      int64_t address = base + layout.getUnswizzledOffset(coordinate);
      address ^= address >> SharedLayout::kSwizzleShift & layout.getSwizzleMask();
      ASSERT_EQ(address, base + layout.getOffset(coordinate));
    }
  }
}

} // namespace
