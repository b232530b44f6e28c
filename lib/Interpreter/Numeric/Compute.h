// The operations that combine or compare the elements along an axis.

#ifndef RADDLE_LIB_INTERPRETER_NUMERIC_COMPUTE_H
#define RADDLE_LIB_INTERPRETER_NUMERIC_COMPUTE_H

#include "Tile.h"

namespace raddle::interpreter {

struct DotOptions {
  /// Whether `f32` operands are cut to tf32.
  bool fast = false;
  bool unsignedA = false, unsignedB = false;
  /// Both or neither.
  const Tile *scalesOfA = nullptr, *scalesOfB = nullptr;
};

/// `acc + a @ b`, summed in the accumulator's type by increasing k.
Tile dot(const Tile &a, const Tile &b, const Tile &acc, DotOptions options);

enum class Combiner : uint8_t { Sum, Max, Min };

/// Reduces `axis` to `parts` elements: the last is the reduction, and the others are `identity`.
Tile reduce(const Tile &source, size_t axis, int64_t parts, Combiner combiner, Bits identity);
/// Each element is the reduction of those up to it on `axis`.
Tile scan(const Tile &source, size_t axis, Combiner combiner, Bits identity);
/// The indices, as `i32`, of the first `count` elements of a stable sort along `axis`.
Tile getSortOrder(const Tile &source, size_t axis, int64_t count, bool descending);

} // namespace raddle::interpreter

#endif // RADDLE_LIB_INTERPRETER_NUMERIC_COMPUTE_H
