// Matrix descriptors, fragment layouts and the product, from the ISA's definitions.

#include "Instructions/WgmmaMath.h"

#include "Machine/Memory.h"

#include "llvm/ADT/STLExtras.h"

#include <cstring>

namespace raddle::emulator {

/// Matrices are made of core matrices: 8 chunks, one for each row.
constexpr unsigned coreRows = 8;
/// The 32 bytes of K take two core matrices, whichever way they lie.
constexpr unsigned chunksPerEight = 2 * coreRows;

std::vector<uint32_t> SharedOperand::findChunks(uint64_t descriptor) const {
  auto field = [&](unsigned position) -> uint32_t {
    return (descriptor >> position & 0x3fff) << 4;
  };
  uint32_t start = field(0), leading = field(16), stride = field(32);
  uint32_t firstRow = descriptor >> 49 & 7;
  uint32_t width = std::array<uint32_t, 4>{chunkBytes, 128, 64, 32}[descriptor >> 62];
  uint32_t chunksPerRow = width / chunkBytes;

  std::vector<uint32_t> chunks;
  chunks.reserve(size_t{extent} / coreRows * chunksPerEight);
  for (uint32_t eight = 0; eight < extent / coreRows; ++eight) {
    for (uint32_t half = 0; half < 2; ++half) {
      // The ISA's canonical layouts, as the position of a core matrix.
      uint32_t core = 0;
      if (width == chunkBytes)
        core = eight * stride + half * leading;
      else if (!isTransposed)
        core = eight * stride + half * chunkBytes;
      else
        core = eight % chunksPerRow * chunkBytes + eight / chunksPerRow * leading + half * stride;
      for (uint32_t row = 0; row < coreRows; ++row)
        chunks.push_back(swizzle(start + core + row * width, width, firstRow));
    }
  }
  return chunks;
}

template <typename Raw, typename Decode>
static Panel unpack(llvm::ArrayRef<uint32_t> chunks, const uint8_t *shared, bool isTransposed,
                    Decode decode) {
  constexpr size_t perChunk = chunkBytes / sizeof(Raw);
  size_t extent = chunks.size() / chunksPerEight * coreRows;
  Panel panel(2 * perChunk * extent);
  for (size_t index = 0; index < chunks.size(); ++index) {
    std::array<Raw, perChunk> raw;
    std::memcpy(raw.data(), shared + chunks[index], chunkBytes);
    size_t row = index % coreRows, half = index / coreRows % 2, eight = index / chunksPerEight;
    float *first = &panel[half * perChunk * extent + eight * coreRows];
    if (isTransposed)
      for (size_t i = 0; i < perChunk; ++i)
        first[row * extent + i] = decode(raw[i]);
    else
      for (size_t i = 0; i < perChunk; ++i)
        first[i * extent + row] = decode(raw[i]);
  }
  return panel;
}

Panel readSharedOperand(const SharedOperand &operand, llvm::ArrayRef<uint32_t> chunks,
                        const uint8_t *shared) {
  auto decode = [type = operand.type](uint32_t raw) { return decodeNarrowFloat(raw, type); };
  if (operand.type.kind == Type::TF32)
    return unpack<uint32_t>(chunks, shared, operand.isTransposed, decode);
  if (operand.type.kind == Type::F16)
    return unpack<uint16_t>(chunks, shared, operand.isTransposed, decode);
  return unpack<uint16_t>(chunks, shared, operand.isTransposed,
                          [](uint32_t raw) { return std::bit_cast<float>(raw << 16); });
}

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
            decodeFloat(warp[slot][lane] >> i * type.bits, type);
    }
  }
  return panel;
}

void multiply(const WgmmaForm &form, Warp &warp, const Panel &a, const Panel &b,
              LaneMask accumulating) {
  using Eight = float __attribute__((vector_size(8 * sizeof(float))));
  constexpr unsigned rows = WgmmaForm::rowsPerWarp, rowsAtOnce = 4;
  unsigned columns = form.b.extent, depth = form.getDepth();
  float sign = form.negates ? -1 : 1;

  for (unsigned column = 0; column < columns; column += 8) {
    std::array<Eight, rows> tile;
    for (unsigned row = 0; row < rows; row += rowsAtOnce) {
      std::array<Eight, rowsAtOnce> sums = {};
      for (unsigned k = 0; k < depth; ++k) {
        Eight right;
        std::memcpy(&right, &b[k * columns + column], sizeof right);
        for (unsigned i = 0; i < rowsAtOnce; ++i)
          sums[i] += a[k * rows + row + i] * right;
      }
      for (unsigned i = 0; i < rowsAtOnce; ++i)
        tile[row + i] = sums[i] * sign;
    }

    // Of each 8 columns a lane holds two neighbours in row lane/4, then the two 8 rows down.
    for (unsigned value = 0; value < 4; ++value) {
      auto product = [&](unsigned lane) {
        return tile[lane / 4 + value / 2 * 8][lane % 4 * 2 + value % 2];
      };
      if (form.accumulatorType.kind == Type::F32) {
        uint64_t *held = warp[form.accumulators[column / 2 + value]];
        for (unsigned lane = 0; lane < warpSize; ++lane) {
          uint32_t old = accumulating >> lane & 1 ? held[lane] : 0;
          held[lane] = std::bit_cast<uint32_t>(std::bit_cast<float>(old) + product(lane));
        }
        continue;
      }
      uint64_t *held = warp[form.accumulators[column / 4 + value / 2]];
      unsigned shift = value % 2 * 16;
      for (unsigned lane = 0; lane < warpSize; ++lane) {
        Type type = form.accumulatorType;
        double old = accumulating >> lane & 1 ? decodeFloat(held[lane] >> shift, type) : 0;
        held[lane] &= ~(lowBits(16) << shift);
        held[lane] |= encodeFloat(old + product(lane), type) << shift;
      }
    }
  }
}

} // namespace raddle::emulator
