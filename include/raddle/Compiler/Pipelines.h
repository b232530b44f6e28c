// The order of the passes, in the stretches between the levels at which the IR is worth reading.

#ifndef RADDLE_COMPILER_PIPELINES_H
#define RADDLE_COMPILER_PIPELINES_H

#include "raddle/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace raddle {

namespace aref {
struct Solving;
} // namespace aref

// Each takes a pass manager on modules.

/// From a configured kernel to one with layouts.
void addSplitPasses(mlir::OpPassManager &passes);
/// From there to a complete schedule. What the solver finds is added to `solving`.
void addSchedulePasses(mlir::OpPassManager &passes, aref::Solving &solving);
/// From there to roles and rings, each role still in the program's order.
void addSpecializePasses(mlir::OpPassManager &passes);
/// From there to rings of their final depth.
void addRingPasses(mlir::OpPassManager &passes);
/// Proves the protocol at that level, and changes nothing.
void addProofPasses(mlir::OpPassManager &passes);
/// From there to the last level that the interpreter runs, with the roles pipelined.
void addPipelinePasses(mlir::OpPassManager &passes);
/// From there to buffers and barriers at their offsets.
void addMemoryPasses(mlir::OpPassManager &passes);
/// From there to the LLVM dialect, and NVVM or ROCDL.
void addCodePasses(mlir::OpPassManager &passes, Isa isa);

/// Is shown the IR after a pass, with that pass's name, and may fail to end the compile.
using PassObserver = std::function<mlir::LogicalResult(llvm::StringRef pass, mlir::ModuleOp)>;

/// Runs the passes that `add` adds. `observer` may be empty.
mlir::LogicalResult runPasses(mlir::ModuleOp module,
                              llvm::function_ref<void(mlir::OpPassManager &)> add,
                              const PassObserver &observer = {});

/// Registers -raddle-to-tilegpu, -raddle-to-aref, -raddle-to-nvvm and -raddle-to-rocdl, which start
/// from tile IR.
void registerPipelines();

} // namespace raddle

#endif // RADDLE_COMPILER_PIPELINES_H
