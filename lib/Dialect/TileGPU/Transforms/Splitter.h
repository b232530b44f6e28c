// Rewrites a kernel with layouts, and with an op for each move between layouts or memories.

#ifndef RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_SPLITTER_H
#define RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_SPLITTER_H

#include "CopySelection.h"
#include "LayoutInference.h"

#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::tilegpu {

/// Old values stay, as keys, until the end: `as` gives their forms with layouts.
class Splitter {
public:
  Splitter(mlir::func::FuncOp kernel, const Target &target, int64_t groups)
      : kernel(kernel), target(target), groups(groups), layouts(kernel, target, groups),
        copies(kernel, target), builder(kernel.getContext()) {}

  void run();

private:
  using Value = mlir::Value;
  /// An old tile, and the inner axis that it must have in shared memory, or `kAnyAxis`.
  using SharedForm = std::pair<Value, int>;
  static constexpr int kAnyAxis = -1;

  /// An operand of a dot, seen through transposes.
  struct Operand {
    SharedForm form;
    bool transposed;
  };

  // Dots.
  Operand getOperand(tile::DotOp dot, unsigned index) const;
  std::optional<RegisterLayout> getRegisterOperand(tile::DotOp dot);
  void addNeeds(tile::DotOp dot, unsigned index, int64_t padded, int64_t granule);
  void planDot(tile::DotOp dot);
  void rewriteDot(tile::DotOp dot);

  // Dots whose sums are in tensor memory.
  bool hasRoomForOperands();
  Value inTensorMemory(Value tile, const RegisterLayout &layout);
  void rewriteTensorDot(tile::DotOp dot);
  /// Keeps there the sums that only the dots of a loop add to.
  void carrySums();

  // Dots of which each warp does its part by itself, cut along K into pieces.
  struct WarpPlan {
    WarpTiling tiling;
    /// The elements along K: that a lane holds together, of a piece, and of all with the padding.
    int64_t run, piece, length;
    /// Whether A is there from the start, and for each operand the loop, if any, before which it is
    /// read once.
    bool inRegisters;
    std::array<mlir::Operation *, 2> readBefore;
  };
  void planWarpDot(tile::DotOp dot);
  void rewriteWarpDot(tile::DotOp dot);

  // The forms of tiles.
  static bool isFetchable(Value tile);
  static bool convertsInWarp(const RegisterLayout &from, const RegisterLayout &to);
  SharedNeeds getNeeds(SharedForm form) const;
  Value as(Value tile, const RegisterLayout &layout);
  Value inShared(SharedForm form);
  Value convert(Value value, const RegisterLayout &layout);
  mlir::Operation *cloneAs(mlir::Operation *op, const RegisterLayout &layout);
  /// The layout of a tile that an op takes in any.
  RegisterLayout getOwnLayout(Value tile);

  // The other ops.
  void rewrite(mlir::Operation *op);
  void rewriteLoad(tile::LoadOp load);
  void rewriteStore(tile::StoreOp store);
  void rewriteScatter(tile::ScatterOp scatter);
  void rewriteAtomic(tile::AtomicAddOp atomic);
  void rewriteLocal(tile::LocalOp local);
  void rewriteReduce(tile::ReduceOp reduce);
  void rewriteRemap(tile::RemapOp remap);
  /// Replaces `op`, which rearranges its first operand, by reads from that in shared memory.
  void pick(mlir::Operation *op, llvm::function_ref<Value(int64_t sourceAxis)> getIndices);

  mlir::func::FuncOp kernel;
  const Target &target;
  int64_t groups;
  LayoutInference layouts;
  CopySelection copies;
  mlir::OpBuilder builder;

  llvm::DenseMap<SharedForm, SharedNeeds> needs;
  llvm::DenseSet<mlir::Operation *> fetched;
  llvm::DenseMap<mlir::Operation *, RegisterLayout> registerOperands;
  llvm::DenseMap<mlir::Operation *, WarpPlan> warpPlans;
  /// For each old tile: its first form in registers, its other forms, and its shared forms.
  llvm::DenseMap<Value, Value> primary;
  llvm::DenseMap<std::pair<Value, mlir::Type>, Value> forms;
  llvm::DenseMap<SharedForm, Value> shared;
  /// The old ops that have side effects, and so would outlive their replacements.
  llvm::SmallVector<mlir::Operation *> replaced;
};

} // namespace raddle::tilegpu

#endif // RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_SPLITTER_H
