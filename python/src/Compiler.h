// The functions of libraddle, which is opened when one is first needed.

#ifndef RADDLE_PYTHON_COMPILER_H
#define RADDLE_PYTHON_COMPILER_H

#include "raddle-c/Compiler.h"

namespace raddle::python {

#define RADDLE_COMPILER_FUNCTIONS(X)                                                               \
  X(raddleCompile)                                                                                 \
  X(raddleCompilerCreate)                                                                          \
  X(raddleCompilerDestroy)                                                                         \
  X(raddleCompilerGetAssemblerVersion)                                                             \
  X(raddleEmulatorCountGlobalBytes)                                                                \
  X(raddleEmulatorCreate)                                                                          \
  X(raddleEmulatorDestroy)                                                                         \
  X(raddleEmulatorGetDevice)                                                                       \
  X(raddleEmulatorRun)                                                                             \
  X(raddleEmulatorTakeSharedAccesses)                                                              \
  X(raddleExportC)                                                                                 \
  X(raddleGetTargetName)                                                                           \
  X(raddleDescribeTarget)                                                                          \
  X(raddleCountWork)                                                                               \
  X(raddleGetVersion)                                                                              \
  X(raddleInterpret)                                                                               \
  X(raddleInterpretCheck)                                                                          \
  X(raddleLink)                                                                                    \
  X(raddleResultDestroy)                                                                           \
  X(raddleResultGetArtifact)                                                                       \
  X(raddleResultGetArtifactName)                                                                   \
  X(raddleResultGetDiagnostics)

struct CompilerLibrary {
  /// Needs the GIL, and raises ImportError if the library cannot be opened.
  static const CompilerLibrary &get();

#define RADDLE_DECLARE(name) decltype(&::name) name;
  RADDLE_COMPILER_FUNCTIONS(RADDLE_DECLARE)
#undef RADDLE_DECLARE
};

} // namespace raddle::python

#endif // RADDLE_PYTHON_COMPILER_H
