// Chooses how each tile travels between an array and the chip.

#ifndef RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_COPYSELECTION_H
#define RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_COPYSELECTION_H

#include "raddle/Analysis/IndexFacts.h"
#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/TileGPU/IR/Geometry.h"

namespace raddle::tilegpu {

/// What the dots that read a tile from shared memory need of its layout.
struct SharedNeeds {
  /// Per axis: the length that instructions read, and a length that divides their offsets.
  Coordinate extents, granules;
  /// Whether some dot sums over padding, which must then be zero.
  bool zeroPadding = false;
  /// The layouts in which warps read it as an operand, each with the axis that it sums over.
  llvm::SmallVector<std::pair<RegisterLayout, int>, 1> readers;

  /// The needs of a tile that no dot reads.
  explicit SharedNeeds(mlir::ShapedType tile)
      : extents(tile.getShape()), granules(tile.getRank(), 0) {}

  /// The tile is filled from registers in `writer`, or else by whole chunks.
  SharedType getType(const Target &target, mlir::ShapedType tile, int innerAxis,
                     const RegisterLayout *writer = nullptr) const;
};

/// The cast to a wider type that is the only use of `load`, in a loop, or else its own result.
mlir::Value skipWidening(tile::LoadOp load);

class CopySelection {
public:
  CopySelection(mlir::Operation *kernel, const Target &target);

  /// Whether a load that feeds no dot should still go through shared memory, to run ahead.
  bool shouldFetch(tile::LoadOp load, const RegisterLayout &layout) const;

  /// Creates, before `load`, the fetch of the same tile. `rows` are the load's, in shared memory.
  FetchOp createFetch(tile::LoadOp load, SharedNeeds needs, mlir::ValueRange rows) const;

  /// Creates, before `load`, `tile` in shared memory with `innerAxis`, on a target with one role of
  /// `groups`. That is the load's result, or a cast of it to a wider type. `cloneAs` gives the load
  /// in a layout. One with rows or a cast must be able to stream.
  mlir::Value
  createStream(tile::LoadOp load, mlir::Value tile, const SharedNeeds &needs, int innerAxis,
               int64_t groups,
               llvm::function_ref<mlir::Operation *(const RegisterLayout &)> cloneAs) const;
  bool canStream(tile::LoadOp load) const;

  /// Whether a tile in `layout` should go to another layout before `store` takes it.
  bool shouldRegroup(tile::StoreOp store, const RegisterLayout &layout) const;

  /// Sets the width of a direct load or store whose tile has its layout.
  void vectorize(tile::BoxOpInterface access) const;

  /// Keeps `store`, whose tile has its layout, or replaces it by a buffered one.
  void selectStore(tile::StoreOp store);

private:
  /// Why the engine, or a stream where there is none, cannot make this access, or nothing if it
  /// can.
  std::optional<std::string> findObstacle(tile::BoxOpInterface access) const;
  std::optional<std::string> findLoadObstacle(tile::LoadOp load) const;
  std::optional<std::string> findStoreObstacle(tile::StoreOp store, const SharedLayout &box) const;
  /// A power of two that divides the access's offset along the unit-stride axis.
  int64_t getOffsetAlignment(tile::BoxOpInterface access) const;

  mlir::Operation *kernel;
  const Target &target;
  IndexFacts facts;
  Variance acrossCluster;
  AllocOp storeBuffer;
};

} // namespace raddle::tilegpu

#endif // RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_COPYSELECTION_H
