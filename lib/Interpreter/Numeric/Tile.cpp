// The loops of loads, stores, shape changes, dots and reductions.

#include "Tile.h"

#include "llvm/ADT/STLExtras.h"

#include <algorithm>
#include <bit>
#include <cstring>

using namespace raddle;
using namespace raddle::interpreter;
using llvm::ArrayRef;

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of Bits");

/// An index plus an offset, which may not fit 64 bits.
using Wide = __int128;

Tile::Tile(Element element, ArrayRef<int64_t> shape, Bits fill)
    : element(element), shape(shape), bits(llvm::product_of(shape), fill) {}

static Shape getStrides(ArrayRef<int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

/// Visits a box of `shape` with each element's offsets under two sets of strides.
template <typename Visitor>
static void walk(ArrayRef<int64_t> shape, const int64_t *leftStrides, const int64_t *rightStrides,
                 int64_t left, int64_t right, const Visitor &visit) {
  if (shape.empty())
    return visit(left, right);
  for (int64_t i = 0; i < shape[0]; ++i, left += *leftStrides, right += *rightStrides) {
    if (shape.size() == 1)
      visit(left, right);
    else
      walk(shape.drop_front(), leftStrides + 1, rightStrides + 1, left, right, visit);
  }
}

/// Visits the index in the tile, and the address, of each element that is inside the array.
template <typename Visitor>
static void walkInside(const Window &window, const Tile &tile, const Visitor &visit) {
  Shape tileStrides = getStrides(tile.shape), inside(tile.shape), arrayStrides(tile.shape);
  int64_t tileStart = 0, arrayStart = 0;
  for (auto [axis, offset] : llvm::enumerate(window.offsets)) {
    size_t tileAxis = llvm::find(window.axes, static_cast<int64_t>(axis)) - window.axes.begin();
    bool spanned = tileAxis < window.axes.size();
    int64_t first = std::max<int64_t>(offset, 0);
    Wide end =
        std::min<Wide>(Wide{offset} + (spanned ? tile.shape[tileAxis] : 1), window.extents[axis]);
    if (end <= first)
      return;
    arrayStart += first * window.strides[axis];
    if (spanned) {
      tileStart += (first - offset) * tileStrides[tileAxis];
      inside[tileAxis] = static_cast<int64_t>(end - first);
      arrayStrides[tileAxis] = window.strides[axis];
    }
  }
  int64_t bytes = tile.element.getBytes();
  walk(inside, tileStrides.data(), arrayStrides.data(), tileStart, arrayStart,
       [&](int64_t index, int64_t offset) {
         visit(index, static_cast<char *>(window.data) + offset * bytes, bytes);
       });
}

void interpreter::load(const Window &window, Tile &tile) {
  bool isBoolean = tile.element.width == 1;
  walkInside(window, tile, [&](int64_t index, const char *address, int64_t bytes) {
    Bits bits = 0;
    std::memcpy(&bits, address, bytes);
    tile.bits[index] = isBoolean ? bits != 0 : bits;
  });
}

void interpreter::store(const Window &window, const Tile &tile) {
  walkInside(window, tile, [&](int64_t index, char *address, int64_t bytes) {
    std::memcpy(address, &tile.bits[index], bytes);
  });
}

Tile interpreter::iota(Element element, int64_t length) {
  Tile result(element, length);
  for (auto [index, bits] : llvm::enumerate(result.bits))
    bits = index & element.getMask();
  return result;
}

/// The tile of `shape` that steps through `source` by `strides`.
static Tile gather(const Tile &source, ArrayRef<int64_t> shape, ArrayRef<int64_t> strides) {
  Tile result(source.element, shape);
  walk(shape, getStrides(shape).data(), strides.data(), 0, 0,
       [&](int64_t to, int64_t from) { result.bits[to] = source.bits[from]; });
  return result;
}

Tile interpreter::broadcast(const Tile &source, ArrayRef<int64_t> shape, ArrayRef<int64_t> along) {
  if (source.shape.empty())
    return {source.element, shape, source.bits[0]};
  Shape strides = getStrides(source.shape);
  for (int64_t axis : along)
    strides.insert(strides.begin() + axis, 0);
  return gather(source, shape, strides);
}

Tile interpreter::transpose(const Tile &source, ArrayRef<int64_t> permutation) {
  Shape sourceStrides = getStrides(source.shape), shape, strides;
  for (int64_t axis : permutation) {
    shape.push_back(source.shape[axis]);
    strides.push_back(sourceStrides[axis]);
  }
  return gather(source, shape, strides);
}

static std::vector<float> toFloats(const Tile &tile) {
  std::vector<float> floats(tile.bits.size());
  for (size_t i = 0; i < floats.size(); ++i)
    floats[i] = static_cast<float>(tile.element.toReal(tile.bits[i]));
  return floats;
}

Tile interpreter::dot(const Tile &a, const Tile &b, const Tile &acc) {
  int64_t rows = a.shape[0], depth = a.shape[1], columns = b.shape[1];
  std::vector<float> left = toFloats(a), right = toFloats(b), sums = toFloats(acc);
  for (int64_t m = 0; m < rows; ++m) {
    for (int64_t k = 0; k < depth; ++k) {
      float factor = left[m * depth + k];
      for (int64_t n = 0; n < columns; ++n)
        sums[m * columns + n] += factor * right[k * columns + n];
    }
  }
  Tile result(acc.element, acc.shape);
  std::ranges::transform(sums, result.bits.begin(),
                         [](float sum) { return std::bit_cast<uint32_t>(sum); });
  return result;
}

namespace {

/// The elements of one reduction.
struct Line {
  const Bits *first;
  int64_t length, stride;
};

} // namespace

static Bits reduceFloats(Line line, Element element, Combiner combiner, Bits identity) {
  double total = element.toReal(identity);
  for (int64_t i = 0; i < line.length; ++i) {
    double x = element.toReal(line.first[i * line.stride]);
    if (combiner == Combiner::Sum)
      total = element.kind == Element::F64 ? total + x : static_cast<float>(total + x);
    else
      total = combiner == Combiner::Max ? maximum(total, x) : minimum(total, x);
  }
  return element.fromReal(total);
}

static Bits reduceIntegers(Line line, Element element, Combiner combiner, Bits identity) {
  // An i1 orders as 0 or 1, and not as a signed number.
  Element order = element.width == 1 ? Element() : element;
  Bits total = identity;
  for (int64_t i = 0; i < line.length; ++i) {
    Bits x = line.first[i * line.stride];
    if (combiner == Combiner::Sum)
      total += x;
    else if ((order.toSigned(x) > order.toSigned(total)) == (combiner == Combiner::Max))
      total = x;
  }
  return total & element.getMask();
}

Tile interpreter::reduce(const Tile &source, size_t axis, int64_t parts, Combiner combiner,
                         Bits identity) {
  Shape shape = source.shape;
  int64_t length = std::exchange(shape[axis], parts);
  int64_t outer = llvm::product_of(ArrayRef(shape).take_front(axis));
  int64_t inner = llvm::product_of(ArrayRef(shape).drop_front(axis + 1));
  auto *reduceLine = source.element.isFloat() ? reduceFloats : reduceIntegers;
  Tile result(source.element, shape, identity);
  if (length == 0)
    return result;
  for (int64_t i = 0; i < outer; ++i)
    for (int64_t j = 0; j < inner; ++j)
      result.bits[(i * parts + parts - 1) * inner + j] =
          reduceLine({&source.bits[i * length * inner + j], length, inner}, source.element,
                     combiner, identity);
  return result;
}
