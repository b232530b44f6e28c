// The emulator's own 128-byte encoding of a tiled tensor map, and the limits on one.

#ifndef RADDLE_LIB_EMULATOR_MACHINE_TENSORMAP_H
#define RADDLE_LIB_EMULATOR_MACHINE_TENSORMAP_H

#include <array>
#include <cstdint>
#include <string>

namespace raddle::emulator {

/// All zero is a blank map that `tensormap.replace` can fill in, so the fields
/// hold what that instruction is given, and every use checks them again.
struct TensorMap {
  static constexpr unsigned maxRank = 5;
  static constexpr unsigned alignment = 64;
  /// The numbering of `tensormap.replace`, which is not that of the driver.
  enum Element : uint32_t {
    U8,
    U16,
    U32,
    S32,
    U64,
    S64,
    F16,
    F32,
    F32Ftz,
    F64,
    BF16,
    TF32,
    TF32Ftz
  };

  uint64_t address;
  /// In bytes, for every axis but the first.
  std::array<uint64_t, maxRank - 1> strides;
  /// One less than each extent, which may be 2^32.
  std::array<uint32_t, maxRank> lastIndices;
  std::array<uint32_t, maxRank> box, elementStrides;
  uint32_t lastAxis, element, interleave, swizzleMode, fillsWithNaN;
  uint64_t unused;

  unsigned getRank() const { return lastAxis + 1; }
  unsigned getElementBytes() const;
  /// 16 if there is no swizzle.
  uint32_t getSwizzleBytes() const { return 16U << swizzleMode; }
  /// Which limit the map breaks, or an empty string.
  std::string findError() const;
};
static_assert(sizeof(TensorMap) == 128);

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_MACHINE_TENSORMAP_H
