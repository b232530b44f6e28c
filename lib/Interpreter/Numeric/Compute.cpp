// The loops of dots, reductions, scans and sorts.

#include "Compute.h"

#include "llvm/ADT/STLExtras.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

using namespace raddle;
using namespace raddle::interpreter;
using llvm::ArrayRef;

//===--- Dots ---------------------------------------------------------------------------------===//

template <typename Number, typename Decode>
static std::vector<Number> decode(const Tile &tile, const Decode &decodeOne) {
  std::vector<Number> numbers(tile.bits.size());
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = static_cast<Number>(decodeOne(tile.bits[i]));
  return numbers;
}

template <typename Factor, typename Sum>
static void multiply(const std::vector<Factor> &left, const std::vector<Factor> &right,
                     std::vector<Sum> &sums, ArrayRef<int64_t> shape, int64_t depth) {
  int64_t rows = shape[0], columns = shape[1];
  for (int64_t m = 0; m < rows; ++m) {
    for (int64_t k = 0; k < depth; ++k) {
      Factor factor = left[m * depth + k];
      for (int64_t n = 0; n < columns; ++n)
        sums[m * columns + n] =
            static_cast<Sum>(sums[m * columns + n] + factor * right[k * columns + n]);
    }
  }
}

/// `Factor` is wide enough that products are exact, if any type is.
template <typename Factor, typename Sum>
static Tile dotFloats(const Tile &a, const Tile &b, Tile acc, Bits kept = ~Bits{0}) {
  auto read = [kept](const Tile &tile) {
    return decode<Factor>(tile, [&](Bits bits) { return tile.element.toReal(bits & kept); });
  };
  std::vector<Sum> sums = decode<Sum>(acc, [&](Bits bits) { return acc.element.toReal(bits); });
  multiply(read(a), read(b), sums, acc.shape, a.shape[1]);
  std::ranges::transform(sums, acc.bits.begin(),
                         [&](Sum sum) { return acc.element.fromReal(sum); });
  return acc;
}

static Tile dotIntegers(const Tile &a, const Tile &b, Tile acc, DotOptions options) {
  auto read = [](const Tile &tile, bool isUnsigned) {
    return decode<Bits>(tile,
                        [&](Bits bits) { return isUnsigned ? bits : tile.element.toSigned(bits); });
  };
  multiply(read(a, options.unsignedA), read(b, options.unsignedB), acc.bits, acc.shape, a.shape[1]);
  for (Bits &bits : acc.bits)
    bits &= acc.element.getMask();
  return acc;
}

/// `scales` has a row for each line of `tile` along `kAxis`. A byte that is an integer holds two
/// E2M1 floats in `tile`, and an exponent in `scales`.
static Tile applyScales(const Tile &tile, const Tile &scales, size_t kAxis) {
  constexpr std::array kE2M1 = {0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
  int64_t perByte = tile.element.isFloat() ? 1 : 2;
  Shape shape = tile.shape;
  shape[kAxis] *= perByte;
  Tile result({Element::F64, 64}, shape);
  Shape from = getStrides(tile.shape), to = getStrides(shape);
  for (int64_t line = 0; line < shape[1 - kAxis]; ++line) {
    for (int64_t k = 0; k < shape[kAxis]; ++k) {
      Bits bits = tile.bits[line * from[1 - kAxis] + k / perByte * from[kAxis]] >> k % perByte * 4;
      double value =
          perByte == 1 ? tile.element.toReal(bits) : kE2M1[bits & 7] * (bits & 8 ? -1 : 1);
      Bits scale = scales.bits[line * scales.shape[1] + k * scales.shape[1] / shape[kAxis]];
      if (scales.element.isFloat())
        value *= std::fabs(scales.element.toReal(scale));
      else
        value = scale == 255 ? NAN : std::ldexp(value, static_cast<int>(scale) - 127);
      result.bits[line * to[1 - kAxis] + k * to[kAxis]] = result.element.fromReal(value);
    }
  }
  return result;
}

Tile interpreter::dot(const Tile &a, const Tile &b, const Tile &acc, DotOptions options) {
  constexpr Bits kTensorFloatBits = 0xFFFFE000;
  if (options.scalesOfA)
    return dotFloats<double, float>(applyScales(a, *options.scalesOfA, 1),
                                    applyScales(b, *options.scalesOfB, 0), acc);
  switch (a.element.kind) {
  case Element::Integer:
    return dotIntegers(a, b, acc, options);
  case Element::F64:
    return dotFloats<double, double>(a, b, acc);
  case Element::F32:
    return options.fast ? dotFloats<float, float>(a, b, acc, kTensorFloatBits)
                        : dotFloats<double, float>(a, b, acc);
  default:
    return dotFloats<float, float>(a, b, acc);
  }
}

//===--- Lines --------------------------------------------------------------------------------===//

/// Visits each line of `source` along `axis`, with the line of `result` that is in its place.
template <typename Visitor>
static void mapLines(const Tile &source, Tile &result, size_t axis, const Visitor &visit) {
  int64_t outer = llvm::product_of(ArrayRef(source.shape).take_front(axis));
  int64_t inner = llvm::product_of(ArrayRef(source.shape).drop_front(axis + 1));
  std::vector<Bits> from(source.shape[axis]), to(result.shape[axis]);
  for (int64_t i = 0; i < outer; ++i) {
    for (int64_t j = 0; j < inner; ++j) {
      for (size_t k = 0; k < from.size(); ++k)
        from[k] = source.bits[(i * from.size() + k) * inner + j];
      visit(from, to);
      for (size_t k = 0; k < to.size(); ++k)
        result.bits[(i * to.size() + k) * inner + j] = to[k];
    }
  }
}

static Tile withExtent(Element element, Shape shape, size_t axis, int64_t extent) {
  shape[axis] = extent;
  return {element, shape};
}

/// An i1 orders as 0 or 1, and not as a signed number.
static int64_t getIntegerRank(Element element, Bits bits) {
  return element.width == 1 ? static_cast<int64_t>(bits) : element.toSigned(bits);
}

static double addFloats(Element element, double x, double y) {
  return element.kind == Element::F64 ? x + y : static_cast<float>(x + y);
}

/// Adding by halves keeps the error of a long sum near that of a GPU, which also adds in a tree.
static double sumFloats(Element element, ArrayRef<Bits> line) {
  if (line.size() == 1)
    return element.toReal(line.front());
  size_t half = line.size() / 2;
  return addFloats(element, sumFloats(element, line.drop_back(half)),
                   sumFloats(element, line.take_back(half)));
}

namespace {

/// A reduction under way.
class Total {
public:
  Total(Element element, Combiner combiner, Bits identity)
      : element(element), combiner(combiner), integer(identity),
        real(element.isFloat() ? element.toReal(identity) : 0) {}

  void add(Bits bits) { element.isFloat() ? addReal(element.toReal(bits)) : addInteger(bits); }
  Bits get() const {
    return element.isFloat() ? element.fromReal(real) : integer & element.getMask();
  }

private:
  void addReal(double x) {
    if (combiner == Combiner::Sum)
      real = addFloats(element, real, x);
    else
      real = combiner == Combiner::Max ? maximum(real, x) : minimum(real, x);
  }

  void addInteger(Bits x) {
    if (combiner == Combiner::Sum)
      integer += x;
    else if ((getIntegerRank(element, x) > getIntegerRank(element, integer)) ==
             (combiner == Combiner::Max))
      integer = x;
  }

  Element element;
  Combiner combiner;
  Bits integer;
  double real;
};

} // namespace

Tile interpreter::reduce(const Tile &source, size_t axis, int64_t parts, Combiner combiner,
                         Bits identity) {
  Tile result = withExtent(source.element, source.shape, axis, parts);
  mapLines(source, result, axis, [&](ArrayRef<Bits> from, std::vector<Bits> &to) {
    std::ranges::fill(to, identity);
    if (combiner == Combiner::Sum && source.element.isFloat() && !from.empty()) {
      to.back() = source.element.fromReal(sumFloats(source.element, from));
      return;
    }
    Total total(source.element, combiner, identity);
    for (Bits bits : from)
      total.add(bits);
    to.back() = total.get();
  });
  return result;
}

Tile interpreter::scan(const Tile &source, size_t axis, Combiner combiner, Bits identity) {
  Tile result(source.element, source.shape);
  mapLines(source, result, axis, [&](ArrayRef<Bits> from, std::vector<Bits> &to) {
    Total total(source.element, combiner, identity);
    std::ranges::transform(from, to.begin(), [&](Bits bits) {
      total.add(bits);
      return total.get();
    });
  });
  return result;
}

static bool ranksBelow(Element element, Bits left, Bits right) {
  if (!element.isFloat())
    return getIntegerRank(element, left) < getIntegerRank(element, right);
  double x = element.toReal(left), y = element.toReal(right);
  return x < y || (std::isnan(y) && !std::isnan(x));
}

Tile interpreter::getSortOrder(const Tile &source, size_t axis, int64_t count, bool descending) {
  Tile result = withExtent({Element::Integer, 32}, source.shape, axis, count);
  std::vector<Bits> order(source.shape[axis]);
  mapLines(source, result, axis, [&](ArrayRef<Bits> from, std::vector<Bits> &to) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](Bits i, Bits j) {
      return ranksBelow(source.element, from[descending ? j : i], from[descending ? i : j]);
    });
    std::copy_n(order.begin(), count, to.begin());
  });
  return result;
}
