// Counts the bytes that emulated kernels move to and from global memory.

#ifndef RADDLE_EMULATOR_TRAFFIC_H
#define RADDLE_EMULATOR_TRAFFIC_H

#include <cstdint>
#include <utility>
#include <vector>

namespace raddle::emulator {

/// What kernels ask of global memory, before any cache. The lanes of one instruction that name the
/// same address count once.
class TrafficCounter {
public:
  /// Where the launches of this thread are counted, or null. A launch runs on its caller's thread.
  static TrafficCounter *&current();

  void noteLane(uint64_t address, uint64_t size, bool reads, bool writes);
  /// Charges the lanes noted so far.
  void finishInstruction();

  uint64_t read = 0, written = 0;

private:
  /// Addresses and sizes.
  using Lanes = std::vector<std::pair<uint64_t, uint64_t>>;
  Lanes reading, writing;
};

} // namespace raddle::emulator

#endif // RADDLE_EMULATOR_TRAFFIC_H
