// Runs fragments of PTX through the emulated driver.

#ifndef RADDLE_TEST_UNIT_EMULATOR_HARNESS_H
#define RADDLE_TEST_UNIT_EMULATOR_HARNESS_H

#include "raddle/Emulator/CudaDriver.h"

#include <gtest/gtest.h>

#include <array>
#include <string>
#include <vector>

namespace raddle::emulator::test {

/// Calls an entry point. The arguments must have the sizes that cuda.h gives them.
template <typename... Arguments>
int call(const char *name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(getCudaProcAddress(name))(arguments...);
}

/// Makes the context current, with default options.
void start();

using Words = std::vector<uint32_t>;
/// `count` words, where word i is `function(i)`.
template <typename Function>
Words tabulate(uint32_t count, Function function) {
  Words words;
  for (uint32_t index = 0; index < count; ++index)
    words.push_back(function(index));
  return words;
}

/// The arguments of cuTensorMapEncodeTiled. By default, 16 rows of 32 words in boxes of 8 by 8.
struct MapArguments {
  uint32_t dataType = 2;
  std::vector<uint64_t> extents = {32, 16}, strides = {128};
  std::vector<uint32_t> box = {8, 8}, elementStrides = {1, 1};
  uint32_t swizzle = 0, fill = 0;

  int encode(void *map, void *data) const;
};

struct LaunchConfig {
  struct Attribute {
    uint64_t id = 4; // the cluster's dimensions
    std::array<uint32_t, 16> value = {};
  };
  std::array<uint32_t, 3> grid = {1, 1, 1}, block = {32, 1, 1};
  uint32_t sharedBytes = 0;
  void *stream = nullptr;
  Attribute *attributes = nullptr;
  uint32_t attributeCount = 0;
};

constexpr unsigned memoryWords = 1024;

/// A kernel body. It finds these registers set:
///   data    a pointer to `memoryWords` words, where word i holds i
///   own     a pointer to this thread's word there, counted over the whole grid
///   map     the address of a tensor map of that memory
///   tid, rank, leader (tid == 0)
///   smem    the address of 32 KB of shared memory, and `mbar` that of 16 further bytes
/// It may use p0-p7, h0-h7, r0-r31 and d0-d7.
struct Fragment {
  std::string body;
  uint32_t threads = 32, blocks = 1, cluster = 1;
  std::string directives = "";
  MapArguments map = {};
  bool sanitize = true;
  int sms = 132;
  unsigned waivers = 0;
  std::string chip = "sm_90a";
};

struct Outcome {
  /// Empty if the kernel ran to its end.
  std::string report;
  Words memory;

  Words first(unsigned count) const { return {memory.begin(), memory.begin() + count}; }
};

Outcome run(const Fragment &fragment, uint64_t seed = 0);

testing::AssertionResult contains(const std::string &text, const std::string &part);
/// Under each of several seeds, the fragment leaves memory starting with `expected`.
testing::AssertionResult gives(const Fragment &fragment, const Words &expected);
/// Under each of several seeds, the fragment fails with `part` in its report.
testing::AssertionResult reports(const Fragment &fragment, const std::string &part);
/// Without the sanitizer, some seed runs to the end and leaves something other than `expected`.
testing::AssertionResult mayDiffer(Fragment fragment, const Words &expected);

/// Has the leader initialise `mbar` for `count` arrivals, and the block wait for that.
std::string initBarrier(unsigned count);
/// Waits for the phase of `mbar` with the given parity.
std::string awaitPhase(unsigned parity);

} // namespace raddle::emulator::test

#endif // RADDLE_TEST_UNIT_EMULATOR_HARNESS_H
