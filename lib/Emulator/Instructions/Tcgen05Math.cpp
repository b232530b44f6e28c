// The instruction descriptor is from the ISA, and the layouts from CuTe's description of them.
//
// A block computes its part in bands of 16 lanes:
//   128 rows            each band has 16 rows, and all columns
//   64 rows             every other band has 16 rows, and all columns
//   64 rows, in a pair  four bands have the first half of the columns, and four the second

#include "Instructions/Tcgen05Math.h"

#include "Machine/Cluster.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace raddle::emulator {

constexpr unsigned cellBytes = 4, quarterLanes = 32;
static_assert(bandLanes == tileRows);

static std::optional<Type> findOperandType(TensorMma::Kind kind, unsigned code) {
  using Names = std::array<llvm::StringRef, 8>;
  constexpr Names narrow{"e4m3", "e5m2", "", "", "", "e2m1"}, nibbles{"", "e2m1"};
  constexpr std::array<Names, 7> names{
      {{"f16", "bf16"}, {"", "", "tf32"}, narrow, {"u8", "s8"}, narrow, nibbles, nibbles}};
  return Type::parse(names[kind][code]);
}

std::string TensorMma::readDescriptor(uint32_t descriptor) {
  auto field = [&](unsigned position, unsigned bits = 1) -> unsigned {
    return descriptor >> position & lowBits(bits);
  };
  bool isPacked = kind >= MxF4;
  uint32_t reserved = isScaled() ? 0x8700004b : kind == I8 ? 0x20806040 : 0x20800048;
  if (field(2))
    return "it says that A is sparse, which needs .sp";
  if (descriptor & reserved)
    return formatv("the bits {0:x8} must be 0", descriptor & reserved);

  for (auto [operand, name, position, transpose] :
       {std::tuple(&a, 'A', 7, 15), {&b, 'B', 10, 16}}) {
    unsigned code = field(position, 3);
    std::optional<Type> type = findOperandType(kind, code);
    if (!type && (kind == F8F6F4 || kind == MxF8F6F4) && (code == 3 || code == 4))
      return "6-bit operands are not emulated";
    if (!type)
      return formatv("this .kind has no type {0} for {1}", code, name);
    *operand = {*type, 0, field(transpose) != 0, type->bits == 4 && !isPacked};
    if (operand->isTransposed && type->bits == 4)
      return "a 4-bit operand must be K-major";
  }
  if (addressOfA && a.isTransposed)
    return "A must be K-major in tensor memory";
  if (addressOfA && a.isPadded)
    return "a 4-bit A in tensor memory is not emulated for this .kind";
  if (kind == F16 && a.type.kind != b.type.kind)
    return "A and B must both be f16 or both bf16";

  unsigned resultCode = isScaled() ? 1 : field(4, 2);
  if (kind == I8
          ? resultCode != 2
          : resultCode > 1 || (resultCode == 0 && kind != F8F6F4 && a.type.kind != Type::F16))
    return formatv("D cannot have the type {0} with these operands", resultCode);
  resultType = std::array{Type{Type::F16, 16}, f32Type, Type{Type::Signed, 32}}[resultCode];
  saturates = field(3);
  negates = field(13) != field(14);

  unsigned rows = field(24, 5) * 16, columns = field(17, 6) * 8;
  bool needsSixteen =
      (b.isTransposed && b.type.bits == 8) || (kind == I8 && (blocks == 2 || columns > 32));
  unsigned step = (needsSixteen ? 16 : 8) * blocks;
  if (rows != 64 * blocks && rows != 128 * blocks)
    return formatv("M must be {0} or {1}, not {2}", 64 * blocks, 128 * blocks, rows);
  if (columns == 0 || columns > 256 || columns % step)
    return formatv("N must be a multiple of {0} up to 256, not {1}", step, columns);
  a.extent = rows / blocks;
  b.extent = columns / blocks;
  if (!isScaled())
    return "";

  scaleType = field(23) ? Type{Type::UE8M0, 8} : Type{Type::E4M3, 8};
  scalesOfA.id = field(29, 2);
  scalesOfB.id = field(4, 2);
  if (!field(23) && scalesPerRow != 4)
    return "ue4m3 scales need .scale_vec::4X";
  if (scalesOfA.id % scalesPerRow || scalesOfB.id % scalesPerRow)
    return formatv("the ids of the scales must be multiples of {0}", scalesPerRow);
  return "";
}

static bool skipsBands(const TensorMma &mma) { return mma.a.extent == 64 && mma.blocks == 1; }
static bool splitsColumns(const TensorMma &mma) { return mma.a.extent == 64 && mma.blocks == 2; }

std::string TensorMma::findAddressError() const {
  uint32_t lane = getTensorLane(result);
  if (lane != 0 && (lane != bandLanes || !skipsBands(*this)))
    return formatv("D must start at lane {0}, not {1}", skipsBands(*this) ? "0 or 16" : "0", lane);
  if (addressOfA && getTensorLane(*addressOfA) != lane)
    return "A and D must start at the same lane";
  return "";
}

TensorRegion TensorMma::getResult() const {
  return {skipsBands(*this) ? 0x55U << getTensorLane(result) / bandLanes : allBands,
          getTensorColumn(result), splitsColumns(*this) ? b.extent : b.extent * blocks};
}

TensorRegion TensorMma::getOperandA() const {
  return {getResult().bands, getTensorColumn(addressOfA.value_or(0)), depthBytes / cellBytes};
}

// Each quarter of the lanes reads its own copy of the scales, where a column serves 32 rows.
std::array<TensorRegion, 2> TensorMma::getScales() const {
  return {{{allBands, getTensorColumn(scalesOfA.address), a.extent / quarterLanes},
           {allBands, getTensorColumn(scalesOfB.address),
            llvm::divideCeil(getResult().columns, quarterLanes)}}};
}

static Panel readTensorOperand(TensorMemory &memory, unsigned firstLane, uint32_t column,
                               Type type) {
  unsigned perCell = 32 / type.bits, depth = depthBytes * 8 / type.bits;
  Panel panel(size_t{depth} * tileRows);
  for (unsigned row = 0; row < tileRows; ++row)
    for (unsigned k = 0; k < depth; ++k)
      panel[k * tileRows + row] = decodeElement(
          memory.getLane(firstLane + row)[column + k / perCell] >> k % perCell * type.bits, type);
  return panel;
}

static uint32_t accumulate(const TensorMma &mma, uint32_t old, float sum) {
  if (mma.resultType.kind == Type::F32)
    return std::bit_cast<uint32_t>(std::bit_cast<float>(old) / mma.divisor + sum);
  if (mma.resultType.isFloat())
    return encodeFloat(decodeFloat(old, mma.resultType) / mma.divisor + sum, mma.resultType);
  int64_t total = static_cast<int32_t>(old) + static_cast<int64_t>(sum);
  return mma.saturates ? std::clamp<int64_t>(total, INT32_MIN, INT32_MAX) : total;
}

void TensorMma::multiply(Block &block, unsigned rank, llvm::ArrayRef<uint32_t> chunksOfA,
                         const Panel &right) const {
  TensorMemory &memory = TensorMemory::get(block);
  TensorRegion region = getResult();
  size_t columns = size_t{b.extent} * blocks, depth = right.size() / columns;
  for (unsigned band : Lanes{region.bands}) {
    unsigned firstLane = band * bandLanes;
    unsigned firstRow = skipsBands(*this) ? band / 2 * bandLanes : firstLane % a.extent;
    size_t share = chunksOfA.size() / a.extent;
    Panel left = addressOfA
                     ? readTensorOperand(memory, firstLane, getTensorColumn(*addressOfA), a.type)
                     : readSharedOperand(a, chunksOfA.slice(firstRow * share, tileRows * share),
                                         block.shared.data());
    const float *first = &right[splitsColumns(*this) ? firstLane / a.extent * b.extent : 0];
    auto getScale = [&](const Scales &scales, unsigned index, unsigned part) {
      const uint32_t *lane =
          memory.getLane(firstLane / quarterLanes * quarterLanes + index % quarterLanes);
      uint32_t raw =
          lane[getTensorColumn(scales.address) + index / quarterLanes] >> 8 * (scales.id + part);
      return std::fabs(decodeFloat(raw, scaleType));
    };

    for (unsigned column = 0; column < region.columns; column += 8) {
      Tile tile = {}, unscaled;
      if (!isScaled())
        sumProducts(left.data(), first + column, columns, depth, tile);
      for (size_t part = 0; part < scalesPerRow; ++part) {
        size_t length = depth / scalesPerRow, k = part * length;
        sumProducts(&left[k * tileRows], first + k * columns + column, columns, length, unscaled);
        std::array<double, 8> across;
        for (unsigned j = 0; j < 8; ++j)
          across[j] = getScale(scalesOfB, column + j, part);
        for (unsigned i = 0; i < tileRows; ++i) {
          double down = getScale(scalesOfA, firstRow + i, part);
          for (unsigned j = 0; j < 8; ++j)
            tile[i][j] += static_cast<float>(unscaled[i][j] * down * across[j]);
        }
      }
      for (unsigned i = 0; i < tileRows; ++i) {
        if (unsigned bit = rank * tensorLanes + firstLane + i;
            disabledLanes[bit / 32] >> bit % 32 & 1)
          continue;
        uint32_t *cells = memory.getLane(firstLane + i) + region.column + column;
        for (unsigned j = 0; j < 8; ++j)
          cells[j] =
              accumulate(*this, accumulates ? cells[j] : 0, negates ? -tile[i][j] : tile[i][j]);
      }
    }
  }
}

} // namespace raddle::emulator
