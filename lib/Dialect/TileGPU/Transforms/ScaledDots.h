// Dots with block scales, for a matrix unit that cannot apply them.

#ifndef RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_SCALEDDOTS_H
#define RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_SCALEDDOTS_H

#include "raddle/Dialect/TileGPU/IR/Geometry.h"

namespace raddle::tilegpu {

/// The result of `dot`, by plain dots unless the target takes it as it is.
mlir::Value expandScales(tile::DotOp dot, const Target &target,
                         mlir::ImplicitLocOpBuilder &builder);

} // namespace raddle::tilegpu

#endif // RADDLE_LIB_DIALECT_TILEGPU_TRANSFORMS_SCALEDDOTS_H
