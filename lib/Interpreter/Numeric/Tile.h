// Tiles as plain vectors, and the operations that work along their axes.

#ifndef RADDLE_LIB_INTERPRETER_NUMERIC_TILE_H
#define RADDLE_LIB_INTERPRETER_NUMERIC_TILE_H

#include "Element.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <vector>

namespace raddle::interpreter {

using Shape = llvm::SmallVector<int64_t, 4>;

/// A tile with its last axis varying fastest. A scalar is a tile of rank 0.
struct Tile {
  Tile(Element element, llvm::ArrayRef<int64_t> shape, Bits fill = 0);

  Element element;
  Shape shape;
  std::vector<Bits> bits;
};

/// Where a tile lies in an array. It may reach past any side.
struct Window {
  void *data;
  /// One for each axis of the array; strides are in elements.
  llvm::ArrayRef<int64_t> extents, strides;
  Shape offsets;
  /// For each axis of the tile, the axis of the array that it runs along.
  Shape axes;
};

/// Overwrites the elements of `tile` that are inside the array.
void load(const Window &window, Tile &tile);
/// Writes the elements of `tile` that are inside the array.
void store(const Window &window, const Tile &tile);

Tile iota(Element element, int64_t length);
/// `along` lists the axes of `shape` that `source` lacks; a scalar needs no list.
Tile broadcast(const Tile &source, llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> along);
Tile transpose(const Tile &source, llvm::ArrayRef<int64_t> permutation);
/// `acc + a @ b`, summed in f32 by increasing k.
Tile dot(const Tile &a, const Tile &b, const Tile &acc);

enum class Combiner : uint8_t { Sum, Max, Min };

/// Reduces `axis` to `parts` elements: the last is the reduction, and the others are `identity`.
Tile reduce(const Tile &source, size_t axis, int64_t parts, Combiner combiner, Bits identity);

} // namespace raddle::interpreter

#endif // RADDLE_LIB_INTERPRETER_NUMERIC_TILE_H
