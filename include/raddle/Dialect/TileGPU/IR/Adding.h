// Stores that add to an array, by threads or by the copy engine.

#ifndef RADDLE_DIALECT_TILEGPU_IR_ADDING_H
#define RADDLE_DIALECT_TILEGPU_IR_ADDING_H

#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

namespace raddle::tilegpu {

/// On a `tilegpu.buffered_store` by the engine: it adds to each element atomically.
constexpr llvm::StringLiteral kAddAttr = "add";

inline bool isAddingStore(mlir::Operation *op) {
  auto store = mlir::dyn_cast<tile::StoreOp>(op);
  return store ? store.getAdd() : mlir::isa<BufferedStoreOp>(op) && op->hasAttr(kAddAttr);
}

inline bool canEngineAdd(mlir::Type element) {
  return element.isF32() || element.isF16() || element.isBF16();
}

} // namespace raddle::tilegpu

#endif // RADDLE_DIALECT_TILEGPU_IR_ADDING_H
