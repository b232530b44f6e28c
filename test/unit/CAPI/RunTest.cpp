// Tests the interpreter and the emulator on the caller's own memory.

#include "Harness.h"

#include <malloc.h>
#include <sys/mman.h>

namespace raddle {
namespace {

class Run : public ::testing::TestWithParam<std::string> {
protected:
  static RaddleStatus run(const std::vector<RaddleArgument> &arguments) {
    if (GetParam() == "emulator")
      return Emulated(getScaleBundle()).run(arguments);
    return Made(raddleInterpret, toBytes(scaleSource), "", arguments.data(), arguments.size())
        .status;
  }
};

TEST_P(Run, TakesReversedBroadcastInterleavedAndEmptyArrays) {
  std::vector<float> x = count(700), y(700);
  ASSERT_TRUE(ends(run({View{&x.back(), 700, -1}, scalar(2), view(y)})));
  EXPECT_EQ(y, count(700, 1398, -2));
  ASSERT_TRUE(ends(run({View{&x[5], 700, 0}, scalar(3), view(y)})));
  EXPECT_EQ(y, count(700, 15, 0));
  x = {1, 0, 2, 0, 3, 0};
  ASSERT_TRUE(ends(run({View{x.data(), 3, 2}, scalar(-1), View{&x[5], 3, -2}})));
  EXPECT_EQ(x, (std::vector<float>{1, -3, 2, -2, 3, -1}));
  EXPECT_TRUE(ends(run({View{nullptr, 0}, scalar(1), View{nullptr, 0}})));
}

TEST_P(Run, TouchesOnlyWhatItNeedsOfASparseReadOnlyMapping) {
  constexpr int64_t stride = int64_t{1} << 30, bytes = 4 * stride * sizeof(float);
  void *mapping = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(mapping, MAP_FAILED);
  auto *x = static_cast<float *>(mapping);
  for (int64_t i = 0; i < 4; ++i) {
    mprotect(x + i * stride, sizeof(float), PROT_WRITE);
    x[i * stride] = static_cast<float>(i);
    mprotect(x + i * stride, sizeof(float), PROT_READ);
  }
  std::vector<float> y(4);
  EXPECT_TRUE(ends(run({View{x, 4, stride}, scalar(2), view(y)})));
  EXPECT_EQ(y, count(4, 0, 2));
  munmap(mapping, bytes);
}

TEST_P(Run, NamesAWrongArgument) {
  std::vector<float> x = count(8);
  EXPECT_TRUE(ends(run({view(x), scalar(1), View{&x[7], 1}}), RaddleWrongValue,
                   "argument 2 (y) is written and shares memory with argument 0 (x)"));
  EXPECT_TRUE(
      ends(run({scalar(1), scalar(1), view(x)}), RaddleWrongType, "argument 0 (x) must be"));
  EXPECT_EQ(x, count(8));
}

INSTANTIATE_TEST_SUITE_P(Hosts, Run, ::testing::Values("interpreter", "emulator"),
                         [](const auto &test) { return test.param; });

TEST(Emulator, ForgetsTheCallersArraysAfterARun) {
  Emulated emulated(getScaleBundle());
  std::vector<float> x = count(8), y(8);
  View from = view(x), to = view(y);
  float factor = 2;
  std::vector<RaddleArgument> arguments = {from, scalar(factor), to};
  ASSERT_TRUE(ends(emulated.run(arguments)));
  EXPECT_TRUE(
      ends(raddleFunctionLaunch(emulated.function.get(), arguments.data(), 3, nullptr, 0, nullptr),
           RaddleKernelFault, "out-of-bounds global access"));
}

TEST(Emulator, TenThousandLaunchesLeakNothing) {
  Emulated emulated(getScaleBundle(), "{}");
  std::vector<float> x = count(8), y(8);
  auto countHeapAfter = [&](int launches) {
    for (int i = 0; i < launches; ++i) {
      EXPECT_EQ(emulated.run({view(x), scalar(2), view(y)}), RaddleSuccess);
      EXPECT_EQ(emulated.run({view(x), scalar(2), view(x)}), RaddleWrongValue);
    }
    return mallinfo2().uordblks + mallinfo2().hblkhd;
  };
  // The allocator's own lists count as in use, and vary by far less than a byte a launch.
  size_t warm = countHeapAfter(100);
  EXPECT_LT(countHeapAfter(10000), warm + 10000);
  EXPECT_EQ(y, count(8, 0, 2));
}

TEST(Emulator, RefusesBadOptions) {
  RaddleEmulator *emulator = nullptr;
  for (auto [options, words] : {std::pair(R"({"sms": 0})", "from 1 to"),
                                {R"({"target": "sm_13"})", "unknown target"},
                                {R"({"seed": -1})", "options.seed"}})
    EXPECT_TRUE(ends(raddleEmulatorCreate(options, &emulator), RaddleInvalidInput, words));
  EXPECT_EQ(emulator, nullptr);
}

} // namespace
} // namespace raddle
