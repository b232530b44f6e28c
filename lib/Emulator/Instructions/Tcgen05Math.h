// What one tcgen05.mma computes: its instruction descriptor, and its layouts in tensor memory.

#ifndef RADDLE_LIB_EMULATOR_INSTRUCTIONS_TCGEN05MATH_H
#define RADDLE_LIB_EMULATOR_INSTRUCTIONS_TCGEN05MATH_H

#include "Instructions/Matrices.h"
#include "Machine/TensorMemory.h"

namespace raddle::emulator {

struct TensorMma {
  enum Kind : uint8_t { F16, TF32, F8F6F4, I8, MxF8F6F4, MxF4, MxF4NvF4 };
  struct Scales {
    uint32_t address = 0;
    /// The byte of a cell at which they start.
    unsigned id = 0;
  };

  bool isScaled() const { return kind >= MxF8F6F4; }
  /// Fills in what the instruction descriptor says. Gives what is wrong with it, if anything.
  std::string readDescriptor(uint32_t descriptor);
  /// What is wrong with the addresses in tensor memory, if anything.
  std::string findAddressError() const;

  /// These are the same in each block.
  TensorRegion getResult() const;
  TensorRegion getOperandA() const;
  std::array<TensorRegion, 2> getScales() const;

  /// Computes the part of the block that is number `rank` in its group. `right` has all of B.
  void multiply(Block &block, unsigned rank, llvm::ArrayRef<uint32_t> chunksOfA,
                const Panel &right) const;

  /// From the opcode.
  Kind kind = F16;
  unsigned blocks = 1, scalesPerRow = 0;
  /// D counts as this many times smaller.
  float divisor = 1;

  /// From the instruction descriptor. The extents are those of one block's shared memory.
  SharedOperand a, b;
  Type resultType, scaleType;
  bool negates = false, saturates = false;

  uint32_t result = 0;
  /// Empty if A is in shared memory.
  std::optional<uint32_t> addressOfA;
  Scales scalesOfA, scalesOfB;
  bool accumulates = false;
  /// One bit for each lane of each block.
  std::array<uint32_t, 2 * tensorLanes / 32> disabledLanes = {};
};

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_INSTRUCTIONS_TCGEN05MATH_H
