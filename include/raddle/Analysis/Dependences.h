// The orderings among the ops of one block that any schedule must keep.

#ifndef RADDLE_ANALYSIS_DEPENDENCES_H
#define RADDLE_ANALYSIS_DEPENDENCES_H

#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

namespace raddle {

/// `to` must follow the run of `from` that is `distance` iterations earlier.
struct Dependence {
  mlir::Operation *from, *to;
  unsigned distance;
};

/// The dependences through values and through arrays. An op with regions is one step, and the
/// terminator is none.
llvm::SmallVector<Dependence> getDependences(mlir::Block &block);

/// The dot of the next iteration that accumulates onto the result of `wait`, if that is the
/// result's only use in the loop and `wait` waits for the same accumulator. It can take the future
/// instead, and depends only on the dot that `wait` waits for.
tilegpu::MmaOp getChainedDot(tilegpu::WaitOp wait);

} // namespace raddle

#endif // RADDLE_ANALYSIS_DEPENDENCES_H
