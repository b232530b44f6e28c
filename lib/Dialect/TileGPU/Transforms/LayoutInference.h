// Chooses a register layout for each tile of a kernel.

#ifndef RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_LAYOUTINFERENCE_H
#define RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_LAYOUTINFERENCE_H

#include "raddle/Dialect/TileGPU/IR/Geometry.h"

#include "llvm/ADT/EquivalenceClasses.h"

namespace raddle::tilegpu {

/// Tiles that elementwise ops and control flow connect form a class, which has one layout. Dots
/// fix the layouts of their classes; those spread through reductions, broadcasts and transposes;
/// and the classes still open, largest first, get layouts that suit their loads and stores.
/// Generated tiles are in no class, since they can be made in any layout.
class LayoutInference {
public:
  LayoutInference(mlir::Operation *kernel, const Target &target, int64_t groups);

  bool isGenerated(mlir::Value tile);

  /// The layout of a tile that is not generated.
  const RegisterLayout &get(mlir::Value tile) const {
    return layouts.at(classes.getLeaderValue(tile));
  }

  /// The tile's layout or, if it is generated, one that suits memory contiguous along `innerAxis`.
  RegisterLayout getOrBlocked(mlir::Value tile, int innerAxis);

private:
  void joinClasses(mlir::Operation *kernel);
  /// Gives the class of `tile` a layout unless it has one; true if it did.
  bool offer(mlir::Value tile, const RegisterLayout &layout);
  const RegisterLayout *find(mlir::Value tile) const;
  void spread();
  RegisterLayout getBlocked(mlir::Value tile, int innerAxis) const;

  const Target &target;
  int64_t groups;
  llvm::EquivalenceClasses<mlir::Value> classes;
  llvm::DenseMap<mlir::Value, RegisterLayout> layouts;
  llvm::DenseMap<mlir::Value, bool> generated;
  /// The ops that relate the layouts of two classes.
  llvm::SmallVector<mlir::Operation *> links;
};

} // namespace raddle::tilegpu

#endif // RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_LAYOUTINFERENCE_H
