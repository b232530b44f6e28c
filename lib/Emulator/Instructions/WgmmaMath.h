// What one wgmma computes: its operands' layouts in registers, and their product.

#ifndef RADDLE_LIB_EMULATOR_INSTRUCTIONS_WGMMAMATH_H
#define RADDLE_LIB_EMULATOR_INSTRUCTIONS_WGMMAMATH_H

#include "Instructions/Matrices.h"

namespace raddle::emulator {

struct WgmmaForm {
  static constexpr unsigned rowsPerWarp = tileRows, maxColumns = 256;

  SharedOperand a, b;
  /// Empty if A is in shared memory.
  Slots aRegisters;
  Slots accumulators;
  Type accumulatorType;
  bool negates = false, saturates = false;

  unsigned getDepth() const { return depthBytes / a.type.bytes(); }
};

Panel readRegisterOperand(const WgmmaForm &form, Warp &warp);

/// Computes a warp's 16 rows. Lanes outside `accumulating` start from zero.
void multiply(const WgmmaForm &form, Warp &warp, const Panel &a, const Panel &b,
              LaneMask accumulating);

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_INSTRUCTIONS_WGMMAMATH_H
