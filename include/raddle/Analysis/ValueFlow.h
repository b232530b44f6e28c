// How values flow through structured control flow, and which arrays a kernel writes.

#ifndef RADDLE_ANALYSIS_VALUEFLOW_H
#define RADDLE_ANALYSIS_VALUEFLOW_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace raddle {

/// Visits every result and block argument under `root`, in program order.
void forEachValue(mlir::Operation *root, llvm::function_ref<void(mlir::Value)> visit);

/// The values that a loop's variable or result, or the result of an `if`, may take on; the one
/// yielded comes first. Empty for any other value.
llvm::SmallVector<mlir::Value> getMergedValues(mlir::Value value);

/// The loop variable or `if` result that `use` gives a value to, or null.
mlir::Value getMergeTarget(mlir::OpOperand &use);

/// Whether `loop` is one over a block's share of the grid.
bool isGridLoop(mlir::scf::ForOp loop);
/// The innermost loop around `op` that the program wrote, or null.
mlir::scf::ForOp getInnerLoop(mlir::Operation *op);

/// Whether `root` is, or holds, an op of one of the types.
template <typename... Ops>
bool contains(mlir::Operation *root) {
  return root
      ->walk([](mlir::Operation *op) {
        return mlir::isa<Ops...>(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

/// Visits the ops that use `array`, or any view of its root, other than to make a view.
void forEachArrayUser(mlir::Value array, llvm::function_ref<void(mlir::Operation *)> visit);
/// Whether the kernel writes the array that `array` is, or is a view of.
bool isWritten(mlir::Value array);
/// Whether `op` is an atomic that releases and acquires for its iteration of the grid.
bool isFence(mlir::Operation *op);
/// Whether two accesses of one iteration of the grid must stay in order.
bool mayConflict(mlir::Operation *a, mlir::Operation *b);

/// The scalars under `root` that come from tiles, and so exist in one role of one block only.
llvm::SmallVector<mlir::Value> getItems(mlir::Operation *root);

/// Whether `value` is a tile computed only from scalars, constants and `tile.iota`. Such a tile
/// is made afresh in whatever layout or role needs it. `known` memoizes the answers.
bool isGenerated(mlir::Value value, llvm::DenseMap<mlir::Value, bool> &known);

/// What differs between two runs of a kernel that differ in some of its values.
class Variance {
public:
  explicit Variance(mlir::ValueRange seeds);

  /// Whether the two runs reach `op` equally often.
  bool isReachedEqually(mlir::Operation *op) const;
  /// Whether they do so with the same operands.
  bool isUniform(mlir::Operation *op) const;

private:
  bool isSame(mlir::ValueRange values) const;

  llvm::DenseSet<mlir::Value> varying;
};

} // namespace raddle

#endif // RADDLE_ANALYSIS_VALUEFLOW_H
