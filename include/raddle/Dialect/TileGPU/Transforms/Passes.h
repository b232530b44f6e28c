// The passes of the tilegpu dialect.

#ifndef RADDLE_DIALECT_TILEGPU_TRANSFORMS_PASSES_H
#define RADDLE_DIALECT_TILEGPU_TRANSFORMS_PASSES_H

#include "raddle/Dialect/Aref/IR/Aref.h"
#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/Pass.h"

namespace raddle::tilegpu {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Dialect/TileGPU/Transforms/TileGPUPasses.h.inc"

/// Checks that `kernel` has only the parameters, types and ops that a kernel may have.
mlir::LogicalResult checkKernel(mlir::func::FuncOp kernel);

} // namespace raddle::tilegpu

#endif // RADDLE_DIALECT_TILEGPU_TRANSFORMS_PASSES_H
