// The first half of -aref-specialize: the ops by which roles will wait for each other.

#ifndef RADDLE_LIB_DIALECT_AREF_TRANSFORMS_RINGS_H
#define RADDLE_LIB_DIALECT_AREF_TRANSFORMS_RINGS_H

#include "raddle/Dialect/Aref/Transforms/Schedule.h"

namespace raddle::aref {

/// Adds to a scheduled kernel, still one sequential program, its rings and turns. The ops that
/// create them come first in the kernel, and all others have a role and a time.
mlir::LogicalResult insertRings(mlir::func::FuncOp kernel);

/// The slots that the mapping's `stages` give the ring of a load. Registers that the tile passes
/// through count as one.
std::optional<unsigned> getMappedSlots(mlir::Operation *fill);

} // namespace raddle::aref

#endif // RADDLE_LIB_DIALECT_AREF_TRANSFORMS_RINGS_H
