// The ranges of host memory that count as the device's global memory.

#ifndef RADDLE_LIB_EMULATOR_MACHINE_DEVICEMEMORY_H
#define RADDLE_LIB_EMULATOR_MACHINE_DEVICEMEMORY_H

#include <cstdint>
#include <map>

namespace raddle::emulator {

/// A NaN in every float format. Memory and registers hold it until they are written.
constexpr uint64_t poison = 0x7fff7fff7fff7fff;
void fillWithPoison(uint8_t *data, uint64_t size);

/// A device address is the host address of the same byte.
class DeviceMemory {
public:
  struct Range {
    uint8_t *data = nullptr;
    uint64_t size = 0;
    bool owned = false;

    uint64_t start() const { return reinterpret_cast<uintptr_t>(data); }
    bool contains(uint64_t address, uint64_t bytes) const {
      return address - start() < size && bytes <= size - (address - start());
    }
  };

  DeviceMemory() = default;
  DeviceMemory(const DeviceMemory &) = delete;
  DeviceMemory &operator=(const DeviceMemory &) = delete;
  ~DeviceMemory();

  /// Null if the host has no room.
  uint8_t *allocate(uint64_t size, uint64_t alignment);
  /// Adds memory that the caller owns. False if it overlaps a known range.
  bool borrow(uint8_t *data, uint64_t size);
  /// Forgets the owned or borrowed range that starts at `address`. False if there is none.
  bool release(uint64_t address, bool owned);

  /// Null unless one range holds all `size` bytes.
  uint8_t *find(uint64_t address, uint64_t size) {
    if (!recent.contains(address, size))
      recent = findBelow(address);
    return recent.contains(address, size) ? recent.data + (address - recent.start()) : nullptr;
  }
  /// The last range that starts at or before `address`, or an empty one.
  Range findBelow(uint64_t address) const;

private:
  std::map<uint64_t, Range> ranges;
  Range recent;
};

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_MACHINE_DEVICEMEMORY_H
