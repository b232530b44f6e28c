// How the matrix unit finds an operand in shared memory.

#ifndef RADDLE_LIB_CONVERSION_TILEGPUTONVVM_DESCRIPTORS_H
#define RADDLE_LIB_CONVERSION_TILEGPUTONVVM_DESCRIPTORS_H

#include "raddle/Conversion/TileGPUToLLVM/Emitter.h"

namespace raddle::nvvm {

/// The matrix descriptors of one operand in shared memory.
class Descriptors {
public:
  /// `first` is where this group's part starts along the axis that is not K.
  Descriptors(Emitter &e, tilegpu::SharedType type, mlir::Value tile, int kAxis, Int first);

  /// The descriptor of the instruction that starts `index` further on, and at `k`.
  mlir::Value get(int64_t index, int64_t k) const;
  /// Makes the descriptors seem to change whenever those of `other` do.
  void tieTo(const Descriptors &other);
  bool isKMajor() const { return layout.innerAxis == kAxis; }

private:
  int64_t getOffset(int64_t index, int64_t k) const {
    return layout.getUnswizzledOffset(kAxis ? Coordinate{index, k} : Coordinate{k, index});
  }

  Emitter &e;
  SharedLayout layout;
  int kAxis;
  mlir::Value low, high;
};

} // namespace raddle::nvvm

#endif // RADDLE_LIB_CONVERSION_TILEGPUTONVVM_DESCRIPTORS_H
