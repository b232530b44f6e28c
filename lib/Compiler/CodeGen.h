// From the LLVM dialect to assembly text.

#ifndef RADDLE_LIB_COMPILER_CODEGEN_H
#define RADDLE_LIB_COMPILER_CODEGEN_H

#include "raddle/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle {

struct Code {
  /// After optimization.
  std::string llvmIR;
  std::string assembly;
};

mlir::FailureOr<Code> generateCode(mlir::ModuleOp module, const Target &target);

} // namespace raddle

#endif // RADDLE_LIB_COMPILER_CODEGEN_H
