// Allocates and looks up global memory.

#include "Machine/DeviceMemory.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace raddle::emulator {

void fillWithPoison(uint8_t *data, uint64_t size) {
  for (; size >= sizeof poison; size -= sizeof poison, data += sizeof poison)
    std::memcpy(data, &poison, sizeof poison);
  std::memcpy(data, &poison, size);
}

DeviceMemory::~DeviceMemory() {
  for (auto &[start, range] : ranges)
    if (range.owned)
      std::free(range.data);
}

uint8_t *DeviceMemory::allocate(uint64_t size, uint64_t alignment) {
  constexpr uint64_t capacity = uint64_t{80} << 30;
  if (size > capacity)
    return nullptr;
  // The driver aligns to 256 bytes. The gap makes a small overrun miss the next allocation.
  constexpr uint64_t gap = 256;
  alignment = std::max(alignment, gap);
  auto *data =
      static_cast<uint8_t *>(std::aligned_alloc(alignment, llvm::alignTo(size + gap, alignment)));
  if (!data)
    return nullptr;
  fillWithPoison(data, size);
  Range range{data, size, /*owned=*/true};
  ranges[range.start()] = range;
  recent = {};
  return data;
}

bool DeviceMemory::borrow(uint8_t *data, uint64_t size) {
  Range range{data, size, /*owned=*/false};
  Range below = findBelow(range.start() + size - 1);
  if (below.start() + below.size > range.start())
    return false;
  ranges[range.start()] = range;
  return true;
}

bool DeviceMemory::release(uint64_t address, bool owned) {
  auto found = ranges.find(address);
  if (found == ranges.end() || found->second.owned != owned)
    return false;
  if (owned)
    std::free(found->second.data);
  ranges.erase(found);
  recent = {};
  return true;
}

DeviceMemory::Range DeviceMemory::findBelow(uint64_t address) const {
  auto above = ranges.upper_bound(address);
  return above == ranges.begin() ? Range() : std::prev(above)->second;
}

} // namespace raddle::emulator
