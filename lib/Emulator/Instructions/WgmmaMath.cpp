// Fragment layouts and the product, from the ISA's definitions.

#include "Instructions/WgmmaMath.h"

#include "llvm/ADT/STLExtras.h"

#include <cstring>

namespace raddle::emulator {

// A quad of lanes shares a row. Odd registers lie 8 rows down, and the last two half of K on.
Panel readRegisterOperand(const WgmmaForm &form, Warp &warp) {
  Type type = form.a.type;
  unsigned perRegister = 32 / type.bits;
  Panel panel(size_t{form.getDepth()} * WgmmaForm::rowsPerWarp);
  for (auto [index, slot] : llvm::enumerate(form.aRegisters)) {
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      size_t row = lane / 4 + index % 2 * 8, k = (index / 2 * 4 + lane % 4) * perRegister;
      for (unsigned i = 0; i < perRegister; ++i)
        panel[(k + i) * WgmmaForm::rowsPerWarp + row] =
            decodeElement(warp[slot][lane] >> i * type.bits, type);
    }
  }
  return panel;
}

namespace {
using EightWords = int32_t __attribute__((vector_size(sizeof(Eight))));
} // namespace

/// Calls `visit(register, shift, lane, row, column in the tile)` for the tile at `column`.
/// A lane holds two neighbours in row lane/4, and then the two 8 rows down.
template <typename Visit>
static void forEachAccumulator(const WgmmaForm &form, Warp &warp, unsigned column, Visit visit) {
  unsigned bits = form.accumulatorType.bits;
  for (unsigned value = 0; value < 4; ++value) {
    unsigned position = (column / 2 + value) * bits;
    uint64_t *held = warp[form.accumulators[position / 32]];
    for (unsigned lane = 0; lane < warpSize; ++lane)
      visit(held[lane], position % 32, lane, lane / 4 + value / 2 * 8, lane % 4 * 2 + value % 2);
  }
}

/// Hopper sums fp8 products in about 14 bits, though the ISA promises float32. The model: the
/// products and the accumulator are cut to the 14 bits of the largest, and so is their sum.
static void addShortProducts(const WgmmaForm &form, const Panel &a, const float *b, Tile &tile) {
  constexpr int32_t fractionBits = 13, exponentMask = 0x7f800000, exponentUnit = 1 << 23;
  constexpr int32_t smallestExponent = (fractionBits + 1) * exponentUnit;
  constexpr size_t depth = depthBytes;
  for (size_t row = 0; row < tile.size(); ++row) {
    std::array<Eight, depth + 1> terms;
    for (size_t k = 0; k < depth; ++k) {
      std::memcpy(&terms[k], b + k * form.b.extent, sizeof(Eight));
      terms[k] *= form.negates ? -a[k * tile.size() + row] : a[k * tile.size() + row];
    }
    terms.back() = tile[row];
    Eight plain = {};
    EightWords largest = EightWords{} + smallestExponent, units = {};
    for (const Eight &term : terms) {
      EightWords exponent = (EightWords)term & exponentMask;
      largest = exponent > largest ? exponent : largest;
      plain += term;
    }
    EightWords isFinite = largest != exponentMask;
    auto unit = (Eight)(largest - fractionBits * exponentUnit);
    Eight inverse = 1 / unit;
    for (const Eight &term : terms)
      units +=
          __builtin_convertvector((Eight)((EightWords)(term * inverse) & isFinite), EightWords);
    auto sum = (EightWords)(__builtin_convertvector(units, Eight) * unit);
    tile[row] = isFinite ? (Eight)(sum & -(exponentUnit >> fractionBits)) : plain;
  }
}

void multiply(const WgmmaForm &form, Warp &warp, const Panel &a, const Panel &b,
              LaneMask accumulating) {
  Type type = form.accumulatorType;
  bool isShort = form.a.type.isFloat() && form.a.type.bits == 8;
  for (unsigned column = 0; column < form.b.extent; column += 8) {
    Tile tile;
    // Replaces each accumulator by `function(its old bits, its element of the tile)`.
    auto update = [&](auto function) {
      forEachAccumulator(
          form, warp, column,
          [&](uint64_t &held, unsigned shift, unsigned lane, unsigned i, unsigned j) {
            uint32_t old = accumulating >> lane & 1 ? held >> shift : 0;
            uint64_t fresh = function(old, tile[i][j]);
            held = type.bits == 32 ? fresh : (held & ~(lowBits(16) << shift)) | fresh << shift;
          });
    };
    if (isShort) {
      forEachAccumulator(form, warp, column,
                         [&](uint64_t held, unsigned shift, unsigned lane, unsigned i, unsigned j) {
                           tile[i][j] =
                               accumulating >> lane & 1 ? decodeFloat(held >> shift, type) : 0;
                         });
      addShortProducts(form, a, &b[column], tile);
      update([&](uint32_t, float sum) { return encodeFloat(sum, type); });
      continue;
    }
    sumProducts(a.data(), &b[column], form.b.extent, form.getDepth(), tile);
    if (form.negates)
      for (Eight &row : tile)
        row = -row;
    if (type.kind == Type::F32)
      update([](uint32_t old, float sum) {
        return std::bit_cast<uint32_t>(std::bit_cast<float>(old) + sum);
      });
    else if (type.isFloat())
      update(
          [&](uint32_t old, float sum) { return encodeFloat(decodeFloat(old, type) + sum, type); });
    else
      update([&](int32_t old, float sum) -> uint32_t {
        int64_t total = old + static_cast<int64_t>(sum);
        return form.saturates ? std::clamp<int64_t>(total, INT32_MIN, INT32_MAX) : total;
      });
  }
}

} // namespace raddle::emulator
