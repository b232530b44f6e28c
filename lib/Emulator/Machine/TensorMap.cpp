// The limits that cuTensorMapEncodeTiled documents.

#include "Machine/TensorMap.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace raddle::emulator {

unsigned TensorMap::getElementBytes() const {
  constexpr std::array<uint8_t, TF32Ftz + 1> sizes{1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4};
  return sizes[element];
}

std::string TensorMap::findError() const {
  if (lastAxis >= maxRank)
    return formatv("the rank must be from 1 to 5, not {0}", getRank());
  if (element > TF32Ftz)
    return formatv("the element type {0} is not emulated", element);
  if (interleave)
    return "interleaved layouts are not emulated";
  if (swizzleMode > 3)
    return formatv("the swizzle mode {0} is not emulated", swizzleMode);
  if (fillsWithNaN > 1)
    return formatv("there is no fill mode {0}", fillsWithNaN);
  if (fillsWithNaN && element < F16)
    return "only a float tensor can be padded with NaN";
  if (!address || address % 16)
    return formatv("the address {0:x} must be a non-null multiple of 16", address);
  for (unsigned axis = 0; axis <= lastAxis; ++axis) {
    if (axis > 0 && (strides[axis - 1] % 16 || strides[axis - 1] >> 40))
      return formatv("the stride {0} of axis {1} must be a multiple of 16 below 2^40",
                     strides[axis - 1], axis);
    if (box[axis] < 1 || box[axis] > 256)
      return formatv("the box extent {0} of axis {1} must be from 1 to 256", box[axis], axis);
    if (elementStrides[axis] < 1 || elementStrides[axis] > 8)
      return formatv("the element stride {0} of axis {1} must be from 1 to 8", elementStrides[axis],
                     axis);
  }
  uint32_t rowBytes = box[0] * getElementBytes();
  if (rowBytes % 16)
    return formatv("the box's rows of {0} bytes must be a multiple of 16", rowBytes);
  if (swizzleMode && rowBytes > getSwizzleBytes())
    return formatv("the box's rows of {0} bytes are wider than the swizzle of {1}", rowBytes,
                   getSwizzleBytes());
  return "";
}

} // namespace raddle::emulator
