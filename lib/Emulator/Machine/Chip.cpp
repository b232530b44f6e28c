// The table of chips.

#include "Machine/Chip.h"

#include "raddle/Emulator/CudaDriver.h"

namespace raddle::emulator {

const Chip *Chip::find(llvm::StringRef name) {
  constexpr uint32_t kib = 1024;
  static constexpr Chip chips[] = {{"sm_80", 80, 32, 48 * kib, 163 * kib, 164 * kib, 2048, 32},
                                   {"sm_86", 86, 32, 48 * kib, 99 * kib, 100 * kib, 1536, 16},
                                   {"sm_89", 89, 32, 48 * kib, 99 * kib, 100 * kib, 1536, 24},
                                   {"sm_90a", 90, 32, 48 * kib, 227 * kib, 228 * kib, 2048, 32},
                                   {"sm_100a", 100, 32, 48 * kib, 227 * kib, 228 * kib, 2048, 32},
                                   {"sm_120", 120, 32, 48 * kib, 99 * kib, 100 * kib, 1536, 24},
                                   {"gfx942", 942, 64, 64 * kib, 64 * kib, 64 * kib, 2048, 32},
                                   {"gfx950", 950, 64, 160 * kib, 160 * kib, 160 * kib, 2048, 32}};
  for (const Chip &chip : chips)
    if (chip.name == name)
      return &chip;
  return nullptr;
}

bool isChip(std::string_view name) { return Chip::find(name) != nullptr; }

} // namespace raddle::emulator
