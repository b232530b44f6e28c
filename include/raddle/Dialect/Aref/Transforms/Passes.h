// The passes of the aref dialect.

#ifndef RADDLE_DIALECT_AREF_TRANSFORMS_PASSES_H
#define RADDLE_DIALECT_AREF_TRANSFORMS_PASSES_H

#include "raddle/Dialect/Aref/IR/Aref.h"
#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/Pass.h"

namespace raddle::aref {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Dialect/Aref/Transforms/ArefPasses.h.inc"

} // namespace raddle::aref

#endif // RADDLE_DIALECT_AREF_TRANSFORMS_PASSES_H
