// The three parts of -aref-schedule: who does each op, when, and with how many registers.

#ifndef RADDLE_LIB_DIALECT_AREF_TRANSFORMS_PARTITION_H
#define RADDLE_LIB_DIALECT_AREF_TRANSFORMS_PARTITION_H

#include "raddle/Dialect/Aref/Transforms/Schedule.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::aref {

/// Gives the kernel its roles and each op that needs one a role, and routes through shared memory
/// the tiles that then pass between roles.
mlir::LogicalResult assignRoles(mlir::func::FuncOp kernel, int64_t groups);

/// Gives each op a stage, and an order that no other op of its block has.
mlir::LogicalResult assignTimes(mlir::func::FuncOp kernel, const Target &target);

/// Fills in the register budgets that the roles leave open.
void assignRegisters(mlir::func::FuncOp kernel, const Target &target);

} // namespace raddle::aref

#endif // RADDLE_LIB_DIALECT_AREF_TRANSFORMS_PARTITION_H
