// Derives from a kernel what the runtime needs to launch it.

#ifndef RADDLE_LIB_COMPILER_LAUNCHPLAN_H
#define RADDLE_LIB_COMPILER_LAUNCHPLAN_H

#include "raddle/Bundle/Bundle.h"
#include "raddle/Target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle {

/// The parameters of a function that has passed `checkKernel`.
std::vector<bundle::Parameter> getParameters(mlir::func::FuncOp kernel);

/// The conditions, grid and arguments of a kernel whose memory is allocated. The name and the
/// module are left to the caller.
bundle::Variant planLaunch(mlir::func::FuncOp kernel, const Target &target);

} // namespace raddle

#endif // RADDLE_LIB_COMPILER_LAUNCHPLAN_H
