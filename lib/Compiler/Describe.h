// Fills a report from the IR, at the levels where each fact can be read.

#ifndef RADDLE_LIB_COMPILER_DESCRIBE_H
#define RADDLE_LIB_COMPILER_DESCRIBE_H

#include "raddle/Compiler/Report.h"
#include "raddle/Dialect/Aref/Transforms/Solve.h"
#include "raddle/Target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle {

/// The line of the user's source that `loc` comes from.
Report::Line getLine(mlir::Location loc);

/// Adds the name and the lines of a kernel as it was written.
void describeSource(mlir::func::FuncOp kernel, Report &report);

/// Adds the loops of a scheduled kernel, and gives the place among them of each that is `solved`.
std::vector<size_t> describeLoops(mlir::func::FuncOp kernel, const Target &target,
                                  llvm::ArrayRef<aref::SolvedLoop> solved, Report &report);

/// Adds the roles and rings of a specialized kernel, and the choices made for it.
void describeRoles(mlir::func::FuncOp kernel, const Target &target, Report &report);

} // namespace raddle

#endif // RADDLE_LIB_COMPILER_DESCRIBE_H
