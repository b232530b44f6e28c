// What wgmma and tcgen05 share: operands that a descriptor finds in shared memory, and products.

#ifndef RADDLE_LIB_EMULATOR_INSTRUCTIONS_MATRICES_H
#define RADDLE_LIB_EMULATOR_INSTRUCTIONS_MATRICES_H

#include "Machine/Memory.h"

namespace raddle::emulator {

/// Every instruction takes this much of K.
constexpr unsigned depthBytes = 32;
/// Matrices are made of core matrices: 8 chunks, one for each row.
constexpr unsigned coreRows = 8;

/// An operand in shared memory: `extent` (M or N) by 32 bytes of K.
struct SharedOperand {
  Type type;
  unsigned extent = 0;
  /// Whether M or N, and not K, is the axis along which elements are adjacent.
  bool isTransposed = false;
  /// Whether 4-bit elements fill only the first half of each chunk.
  bool isPadded = false;

  /// The offsets of its 16-byte chunks. Each 16 of M or N own 32 consecutive entries. Unless it is
  /// transposed, these go through 8 rows, then through the halves of K, and then on to further
  /// rows.
  std::vector<uint32_t> findChunks(uint64_t descriptor) const;
};

/// TMA starts a swizzle's pattern at a multiple of its size. Where threads do is not known.
void checkBaseOffset(Warp &warp, uint64_t descriptor, const AsyncUse &use);

/// A matrix of floats, which also hold 8-bit integers exactly, with K as its outer axis.
using Panel = std::vector<float>;
using Eight = float __attribute__((vector_size(8 * sizeof(float))));
constexpr unsigned tileRows = 16;
/// Eight columns of a product.
using Tile = std::array<Eight, tileRows>;

inline float decodeElement(uint64_t raw, Type type) {
  return type.isFloat() ? decodeFloat(raw, type) : static_cast<int64_t>(type.extend(raw));
}

Panel readSharedOperand(const SharedOperand &operand, llvm::ArrayRef<uint32_t> chunks,
                        const uint8_t *shared);

/// Sums in order of K. `a` is in a panel of `tileRows`, and `b` in one of `columns`.
void sumProducts(const float *a, const float *b, size_t columns, size_t depth, Tile &tile);

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_INSTRUCTIONS_MATRICES_H
