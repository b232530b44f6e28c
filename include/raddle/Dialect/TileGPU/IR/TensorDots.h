// Rules of the dots whose sums are in tensor memory.

#ifndef RADDLE_DIALECT_TILEGPU_IR_TENSORDOTS_H
#define RADDLE_DIALECT_TILEGPU_IR_TENSORDOTS_H

#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/IR/TypeUtilities.h"

namespace raddle::tilegpu {

/// Whether two dots may add to one sum. The matrix unit keeps instructions in order only if they
/// have one shape.
template <typename Dot>
bool canShareSum(Dot first, Dot second) {
  auto getForm = [](Dot dot) {
    mlir::Type element = mlir::getElementTypeOrSelf(dot.getB());
    return std::tuple(tile::getElementBytes(element), element.isInteger(), dot.getScales().size());
  };
  return getForm(first) == getForm(second);
}

/// Whether one instruction of a pair takes all of the dot's B, half from each block.
inline bool canHalve(TensorDotOp dot, const Target &target) {
  int64_t columns = getLayout(dot.getAccumulatorType()).getExtent(1);
  return dot.getB().getType().getExtents()[!dot.getTransposeB()] == columns &&
         columns <= target.matrix.nMax && columns % (2 * target.matrix.nStep) == 0;
}

} // namespace raddle::tilegpu

#endif // RADDLE_DIALECT_TILEGPU_IR_TENSORDOTS_H
