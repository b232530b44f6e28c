// The choice of a cluster, and what a block of one does when it has no tile.

#ifndef RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_CLUSTERS_H
#define RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_CLUSTERS_H

#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

namespace raddle::tilegpu {

/// The blocks of a cluster take neighbouring tiles along `axis` of a grid.
struct Cluster {
  int64_t size = 1;
  size_t axis = 0;
};

/// The cluster for a grid that holds no other.
mlir::FailureOr<Cluster> chooseCluster(tile::GridOp grid, const Target &target);

/// Makes every access to a written parameter in `body` happen only if `active`.
void guardWrittenArrays(mlir::Block *body, mlir::Value active);

/// The scalars that may differ between the blocks of a cluster.
llvm::SmallVector<mlir::Value> getBlockScalars(mlir::Operation *kernel);

/// In a kernel that is split, has the two blocks of a cluster multiply as one, if they share the B
/// of every dot.
void pairDots(mlir::Operation *kernel, const Target &target);

} // namespace raddle::tilegpu

#endif // RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_CLUSTERS_H
