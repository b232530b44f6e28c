// What the files that define Blackwell's tcgen05 instructions share.

#ifndef RADDLE_LIB_EMULATOR_INSTRUCTIONS_TCGEN05_H
#define RADDLE_LIB_EMULATOR_INSTRUCTIONS_TCGEN05_H

#include "Instructions/Instructions.h"
#include "Machine/TensorMemory.h"

namespace raddle::emulator {

/// Takes `.cta_group`, and gives the number of blocks that work together.
unsigned takeTensorGroup(Decoder &d);
/// Those blocks, the even one first. Empty after a fault.
llvm::SmallVector<Block *, 2> findTensorGroup(Warp &warp);

/// The value of a 32-bit operand on which all lanes of the warp must agree.
uint32_t readUniform(Warp &warp, Slot slot, llvm::StringRef what);

void decodeTensorTransfer(Decoder &d, TensorStep::Kind kind);
void decodeTensorWait(Decoder &d, TensorStep::Kind kind);
void decodeTensorMma(Decoder &d);
void decodeTensorCopy(Decoder &d);

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_INSTRUCTIONS_TCGEN05_H
