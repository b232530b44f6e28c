// The count of global bytes.

#include "raddle/Emulator/Traffic.h"

#include <algorithm>

namespace raddle::emulator {

TrafficCounter *&TrafficCounter::current() {
  static thread_local TrafficCounter *counter = nullptr;
  return counter;
}

void TrafficCounter::noteLane(uint64_t address, uint64_t size, bool reads, bool writes) {
  if (reads)
    reading.emplace_back(address, size);
  if (writes)
    writing.emplace_back(address, size);
}

void TrafficCounter::finishInstruction() {
  auto charge = [](Lanes &lanes, uint64_t &total) {
    std::ranges::sort(lanes);
    lanes.erase(std::ranges::unique(lanes).begin(), lanes.end());
    for (auto [address, size] : lanes)
      total += size;
    lanes.clear();
  };
  charge(reading, read);
  charge(writing, written);
}

} // namespace raddle::emulator
