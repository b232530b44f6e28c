// How much work a kernel does for arguments of given sizes, found by running only its scalars.

#ifndef RADDLE_INTERPRETER_CENSUS_H
#define RADDLE_INTERPRETER_CENSUS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/JSON.h"

#include <vector>

namespace raddle::interpreter {

/// `sizes` has the extents of each array, the value of each integer, and nothing for a float. Long
/// loops are sampled, which is exact where the work is linear in their index. docs/embedding.md
/// describes the result.
mlir::FailureOr<llvm::json::Value> countWork(mlir::func::FuncOp kernel,
                                             llvm::ArrayRef<std::vector<int64_t>> sizes);

} // namespace raddle::interpreter

#endif // RADDLE_INTERPRETER_CENSUS_H
