// Records which tensor, copy, barrier and descriptor forms a kernel executes.

#ifndef RADDLE_LIB_EMULATOR_PTX_FORMS_H
#define RADDLE_LIB_EMULATOR_PTX_FORMS_H

#include "PTX/Operands.h"

#include "llvm/ADT/ArrayRef.h"

#include <set>

namespace raddle::emulator {

using FormSet = std::set<std::string>;

/// Has an instruction that decoded without error add its forms to `executed` when it runs.
void recordForms(Instruction &instruction, llvm::ArrayRef<Operand> operands, FormSet &executed);

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_PTX_FORMS_H
