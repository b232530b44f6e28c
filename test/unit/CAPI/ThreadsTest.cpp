// Compiles and launches from several threads. `./dev races` runs this under ThreadSanitizer.

#include "Harness.h"

#include <functional>
#include <latch>
#include <mutex>
#include <optional>
#include <thread>

namespace raddle {
namespace {

constexpr size_t kThreads = 8;

void runAtOnce(const std::function<void(size_t)> &work) {
  std::latch ready(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (size_t id = 0; id < kThreads; ++id)
    threads.emplace_back([&, id] {
      ready.arrive_and_wait();
      work(id);
    });
}

/// y = x @ x
constexpr std::string_view kSquare = R"(
func.func @square(%x: memref<64x64xf16>, %y: memref<64x64xf32>) {
  %first = arith.constant 0 : index
  %step = arith.constant 32 : index
  %side = arith.constant 64 : index
  tile.grid (%m) in (%side) step [64] {
    %zero = arith.constant dense<0.0> : tensor<64x64xf32>
    %sum = scf.for %k = %first to %side step %step iter_args(%acc = %zero) -> tensor<64x64xf32> {
      %a = tile.load %x[%m, %k] : memref<64x64xf16> -> tensor<64x32xf16>
      %b = tile.load %x[%k, %m] : memref<64x64xf16> -> tensor<32x64xf16>
      %next = tile.dot %a, %b, %acc : tensor<64x32xf16>, tensor<32x64xf16> -> tensor<64x64xf32>
      scf.yield %next : tensor<64x64xf32>
    }
    tile.store %sum, %y[%m, %m] : tensor<64x64xf32> -> memref<64x64xf32>
  }
  return
})";

// This comes first, so that the threads also meet in all that a process does only once.
TEST(Threads, SolveForEveryTargetAtOnce) {
  auto compiler = makeCompiler();
  runAtOnce([&](size_t id) {
    std::string target = std::array{"sm_90a", "gfx942", "gfx950", "sm_80", "sm_100a"}[id % 5];
    std::string options = R"({"general": false, "targets": [")" + target + "\"]}";
    Made made(raddleCompile, compiler.get(), toBytes(kSquare), "", options.c_str());
    ASSERT_TRUE(ends(made.status));
    constexpr int64_t side = 64;
    std::array extents = {side, side};
    std::vector<uint16_t> ones(side * side, 0x3c00);
    std::vector<float> y(ones.size());
    Emulated emulated(made["bundle"], (R"({"target": ")" + target + "\"}").c_str());
    EXPECT_TRUE(ends(
        emulated.run({{RaddleArray, RaddleF16, 2, ones.data(), extents.data(), nullptr, nullptr},
                      {RaddleArray, RaddleF32, 2, y.data(), extents.data(), nullptr, nullptr}})));
    EXPECT_EQ(y, count(y.size(), side, 0));
  });
}

TEST(Threads, CompileAndLaunchAtOnce) {
  auto compiler = makeCompiler();
  std::vector<std::string> bundles(kThreads);
  auto compileFor = [&](size_t id) {
    std::string options =
        R"({"general": false, "mapping": {"groups": )" + std::to_string(1 + id % 2) + "}}";
    return Made(raddleCompile, compiler.get(), toBytes(scaleSource), "", options.c_str())["bundle"];
  };
  std::once_flag made;
  std::optional<Emulated> shared;
  auto work = [&](size_t id) {
    bundles[id] = compileFor(id);
    std::call_once(made, [&] { shared.emplace(bundles[id]); });
    std::string sms = std::to_string(id + 1);
    Emulated mine(bundles[id], (R"({"sanitize": true, "sms": )" + sms + "}").c_str());
    EXPECT_EQ(raddleDeviceGetProcessorCount(raddleEmulatorGetDevice(mine.emulator.get())), id + 1);
    for (size_t round = 0; round < 20; ++round) {
      auto factor = static_cast<float>(100 * id + round);
      std::vector<float> x = count(2000), y(2000);
      const Emulated &emulated = round % 2 ? mine : *shared;
      EXPECT_TRUE(ends(emulated.run({view(x), scalar(factor), view(y)})));
      EXPECT_EQ(y, count(2000, 0, factor));
      // Each thread reads its own error.
      EXPECT_TRUE(ends(emulated.run(std::vector<RaddleArgument>(4 + id)), RaddleWrongType,
                       "but got " + std::to_string(4 + id)));
    }
  };
  runAtOnce(work);
  EXPECT_NE(bundles[0], bundles[1]);
  for (size_t id = 0; id < 2; ++id) {
    EXPECT_EQ(bundles[id], compileFor(id));
    EXPECT_EQ(bundles[id], bundles[id + 2]);
  }
}

} // namespace
} // namespace raddle
