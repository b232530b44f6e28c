// Matrix descriptors and the product, from the ISA's definitions.

#include "Instructions/Matrices.h"

#include "Machine/Cluster.h"

#include "llvm/Support/FormatVariadic.h"

#include <cstring>

namespace raddle::emulator {

/// The 32 bytes of K take two chunks for each of M or N, whichever way they lie.
constexpr unsigned chunksPerIndex = depthBytes / chunkBytes;

// These are the ISA's canonical layouts.
std::vector<uint32_t> SharedOperand::findChunks(uint64_t descriptor) const {
  auto field = [&](unsigned position) -> uint32_t {
    return (descriptor >> position & 0x3fff) << 4;
  };
  uint32_t start = field(0), leading = field(16), stride = field(32);
  uint32_t firstRow = descriptor >> 49 & 7;
  // Transposed words have a swizzle of their own, of 32-byte pieces in four rows of 128.
  bool hasWideAtoms = isTransposed && type.bits == 32;
  uint32_t width =
      std::array<uint32_t, 4>{chunkBytes, 128, 64, 32}[hasWideAtoms ? 1 : descriptor >> 62];
  uint32_t chunksPerRow = width / chunkBytes, rows = hasWideAtoms ? 4 : coreRows;
  uint32_t coresDeep = isTransposed ? depthBytes / type.bytes() / rows : chunksPerIndex;

  std::vector<uint32_t> chunks;
  chunks.reserve(size_t{extent} * chunksPerIndex);
  for (uint32_t across = 0; across < extent * chunksPerIndex / (coresDeep * rows); ++across) {
    for (uint32_t down = 0; down < coresDeep; ++down) {
      uint32_t core = 0;
      if (width == chunkBytes)
        core = across * stride + down * leading;
      else if (!isTransposed)
        core = across * stride + down * chunkBytes;
      else
        core = across % chunksPerRow * chunkBytes + across / chunksPerRow * leading + down * stride;
      for (uint32_t row = 0; row < rows; ++row) {
        uint32_t address = start + core + row * width;
        chunks.push_back(hasWideAtoms ? address ^ (address / 128 - firstRow) % rows * 32
                                      : swizzle(address, width, firstRow));
      }
    }
  }
  return chunks;
}

void checkBaseOffset(Warp &warp, uint64_t descriptor, const AsyncUse &use) {
  unsigned offset = descriptor >> 49 & 7, mode = descriptor >> 62;
  if (!mode || offset % (16 >> mode) == 0 || use.getChunks().empty())
    return;
  use.getBlock().shadow.forEachLastWrite(
      use.getChunks().front(), chunkBytes, [&](const Event &write, LaneMask) {
        if (write.instruction->opcode.starts_with("cp.async.bulk.tensor"))
          warp.fault(
              llvm::formatv("a matrix descriptor has the base offset {0}, but it must be 0 for "
                            "the pattern written by {1}",
                            offset, write.describe(warp.launch.kernel)));
      });
}

/// `decode(chunk, i)` gives element `i` of a chunk.
template <size_t PerChunk, typename Decode>
static Panel unpack(llvm::ArrayRef<uint32_t> chunks, const uint8_t *shared, bool isTransposed,
                    Decode decode) {
  constexpr size_t depth = chunksPerIndex * PerChunk;
  size_t extent = chunks.size() / chunksPerIndex;
  Panel panel(depth * extent);
  for (size_t index = 0; index < chunks.size(); ++index) {
    std::array<uint8_t, chunkBytes> chunk;
    std::memcpy(chunk.data(), shared + chunks[index], chunkBytes);
    if (isTransposed) {
      float *first = &panel[index % depth * extent + index / depth * PerChunk];
      for (size_t i = 0; i < PerChunk; ++i)
        first[i] = decode(chunk.data(), i);
      continue;
    }
    size_t core = index / coreRows, row = core / chunksPerIndex * coreRows + index % coreRows;
    float *first = &panel[core % chunksPerIndex * PerChunk * extent + row];
    for (size_t i = 0; i < PerChunk; ++i)
      first[i * extent] = decode(chunk.data(), i);
  }
  return panel;
}

template <typename Raw>
static uint32_t getElement(const uint8_t *chunk, size_t index) {
  Raw raw;
  std::memcpy(&raw, chunk + index * sizeof raw, sizeof raw);
  return raw;
}

Panel readSharedOperand(const SharedOperand &operand, llvm::ArrayRef<uint32_t> chunks,
                        const uint8_t *shared) {
  Type type = operand.type;
  auto read = [&]<typename Raw>(Raw, auto decode) {
    return unpack<chunkBytes / sizeof(Raw)>(
        chunks, shared, operand.isTransposed,
        [=](const uint8_t *chunk, size_t i) { return decode(getElement<Raw>(chunk, i)); });
  };
  auto decode = [=](uint32_t raw) { return decodeElement(raw, type); };
  auto nibble = [=](const uint8_t *chunk, size_t i) { return decode(chunk[i / 2] >> i % 2 * 4); };
  if (type.bits == 4)
    return operand.isPadded
               ? unpack<chunkBytes>(chunks, shared, /*isTransposed=*/false, nibble)
               : unpack<2 * chunkBytes>(chunks, shared, /*isTransposed=*/false, nibble);
  if (type.bits == 8)
    return read(uint8_t(), decode);
  if (type.kind == Type::TF32)
    return read(uint32_t(), decode);
  if (type.kind == Type::F16)
    return read(uint16_t(), decode);
  return read(uint16_t(), [](uint32_t raw) { return std::bit_cast<float>(raw << 16); });
}

void sumProducts(const float *a, const float *b, size_t columns, size_t depth, Tile &tile) {
  constexpr unsigned rowsAtOnce = 4;
  for (unsigned row = 0; row < tileRows; row += rowsAtOnce) {
    std::array<Eight, rowsAtOnce> sums = {};
    for (size_t k = 0; k < depth; ++k) {
      Eight right;
      std::memcpy(&right, b + k * columns, sizeof right);
      for (unsigned i = 0; i < rowsAtOnce; ++i)
        sums[i] += a[k * tileRows + row + i] * right;
    }
    std::ranges::copy(sums, &tile[row]);
  }
}

} // namespace raddle::emulator
