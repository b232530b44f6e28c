// The pieces of dots and copies on chips with one role.

#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <numeric>

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

bool tilegpu::needsWholeRows(Operation *kernel) {
  SetVector<Value> results;
  kernel->walk([&](tile::DotOp dot) { results.insert(dot); });
  for (size_t next = 0; next < results.size(); ++next) {
    for (OpOperand &use : results[next].getUses()) {
      Operation *user = use.getOwner();
      auto reduce = dyn_cast<tile::ReduceOp>(user);
      if ((reduce && reduce.getAxis() == 1) ||
          (isa<tile::DotOp>(user) && use.getOperandNumber() == 0))
        return true;
      if (user->hasTrait<OpTrait::Elementwise>())
        results.insert_range(user->getResults());
      else if (isa<scf::YieldOp>(user))
        results.insert(user->getParentOp()->getResult(use.getOperandNumber()));
    }
  }
  return false;
}

WarpTiling WarpTiling::get(const Target &target, tile::DotOp dot, int64_t groups) {
  const MatrixUnit &unit = target.matrix;
  ArrayRef<int64_t> shape = dot.getType().getShape();
  bool wholeRows = needsWholeRows(dot->getParentOfType<func::FuncOp>());
  int64_t warps = groups * target.warpsPerGroup;
  SmallVector<WarpTiling, 4> tilings;
  for (int64_t alongM = warps; alongM > 0; --alongM)
    for (int64_t alongN = warps / alongM; alongN > 0; --alongN)
      if (warps % (alongM * alongN) == 0 && alongM / 2 * unit.m < shape[0] &&
          alongN / 2 * unit.nStep < shape[1])
        tilings.push_back({&target,
                           {alongM, alongN},
                           {llvm::divideCeilSigned(shape[0], unit.m * alongM),
                            llvm::divideCeilSigned(shape[1], unit.nStep * alongN)},
                           warps / (alongM * alongN)});
  auto getCost = [&](const WarpTiling &tiling) {
    const Coordinate &repeats = tiling.repeats;
    return std::tuple(wholeRows ? -tiling.warps[0] : 0, repeats[0] * repeats[1],
                      repeats[0] * unit.m + repeats[1] * unit.nStep, -tiling.copies);
  };
  return *std::ranges::min_element(tilings, {}, getCost);
}

WarpTiling WarpTiling::get(const Target &target, const RegisterLayout &acc) {
  Coordinate warps = {acc.count(Hardware::Warp, 0), acc.count(Hardware::Warp, 1)};
  return {&target,
          warps,
          {llvm::divideCeilSigned(acc.getExtent(0), warps[0] * target.matrix.m),
           llvm::divideCeilSigned(acc.getExtent(1), warps[1] * target.matrix.nStep)},
          acc.count(Hardware::Warp) / warps[0] / warps[1]};
}

RegisterLayout WarpTiling::getAccumulatorLayout() const {
  SmallVector<Digit> digits(target->matrix.fragment);
  digits.append({{Hardware::Warp, copies, kReplicated},
                 {Hardware::Warp, warps[1], 1},
                 {Hardware::Warp, warps[0], 0},
                 {Hardware::Register, repeats[1], 1},
                 {Hardware::Register, repeats[0], 0}});
  return {2, digits};
}

static int64_t countLanesAlongK(const Target &target) {
  return RegisterLayout(2, target.matrix.fragment).count(Hardware::Lane, 1);
}

/// An operand's fragment is like the accumulator's, with K in the place of N. B has no more of N
/// than its lanes cover.
RegisterLayout WarpTiling::getOperandLayout(unsigned index, int64_t k, int64_t run) const {
  SmallVector<Digit> digits = {{Hardware::Register, run, 1}};
  for (Digit digit : target->matrix.fragment)
    if (digit.hardware == Hardware::Lane || (digit.axis == 0 && index == 0))
      digits.push_back(digit);
  digits.append({{Hardware::Register, k / run / countLanesAlongK(*target), 1},
                 {Hardware::Warp, copies, kReplicated},
                 {Hardware::Warp, warps[1], index == 1 ? 0 : kReplicated},
                 {Hardware::Warp, warps[0], index == 0 ? 0 : kReplicated},
                 {Hardware::Register, repeats[index], 0}});
  RegisterLayout layout(2, digits);
  return index == 0 ? layout : layout.transpose({1, 0});
}

int64_t WarpTiling::getStepK(Type element, int64_t run) const {
  return std::max(target->matrix.kBytes / tile::getElementBytes(element),
                  run * countLanesAlongK(*target));
}

/// The first three digits of `operand` are one matrix. Lane `8 i + r` addresses row `r` of the
/// matrix that fills word `i`, for up to four words.
static OperandRead readMatrices(const RegisterLayout &operand, int kAxis, int innerAxis,
                                int64_t elementBytes) {
  constexpr int64_t kRows = 8, kWords = 4;
  int64_t width = kChunkBytes / elementBytes, words = 1;
  SmallVector<Digit> digits = {{Hardware::Register, width, innerAxis},
                               {Hardware::Lane, kRows, 1 - innerAxis}};
  bool open = true;
  int64_t lanesLeft = 32;
  for (Digit digit : operand.getDigits()) {
    if (lanesLeft > 1) {
      lanesLeft /= digit.hardware == Hardware::Lane ? digit.size : 1;
      continue;
    }
    if (digit.hardware == Hardware::Register && open) {
      int64_t taken = std::gcd(digit.size, kWords / words);
      digits.push_back({Hardware::Lane, taken, digit.axis});
      words *= taken;
      digit.size /= taken;
      open = digit.size == 1;
    }
    digits.push_back(digit);
  }
  digits.push_back({Hardware::Lane, kWords / words, kReplicated});
  return {{2, digits}, width, words * 4 / elementBytes, innerAxis != kAxis};
}

/// Sixteen lanes address a block of 4 along K by 16, in rows, and each gets a column of it.
static OperandRead readColumns(const RegisterLayout &operand, int kAxis) {
  constexpr int64_t kSide = 4;
  ArrayRef<Digit> own = operand.getDigits();
  SmallVector<Digit> digits = {{Hardware::Register, kSide, 1 - kAxis},
                               {Hardware::Lane, kSide, 1 - kAxis},
                               {Hardware::Lane, kSide, kAxis},
                               {Hardware::Register, own[0].size / kSide, kAxis},
                               {Hardware::Lane, own[1].size / (kSide * kSide), 1 - kAxis}};
  llvm::append_range(digits, own.drop_front(2));
  return {{2, digits}, kSide, kSide, true};
}

std::optional<OperandRead> tilegpu::getOperandRead(const Target &target,
                                                   const RegisterLayout &operand, int kAxis,
                                                   int innerAxis, int64_t elementBytes) {
  if (innerAxis != kAxis && (elementBytes != 2 || !target.banks.transposedBytes))
    return std::nullopt;
  if (target.banks.readsMatrices)
    return readMatrices(operand, kAxis, innerAxis, elementBytes);
  if (innerAxis != kAxis)
    return readColumns(operand, kAxis);
  int64_t run = operand.getThreadRun(kAxis);
  return OperandRead{operand, run, run, false};
}

/// To transpose, a thread loads a few rows and stores their columns. Eight lanes cover a line of
/// the array, and the next eight complete the chunks that those store.
RegisterLayout tilegpu::getTransitLayout(const Target &target, ShapedType tile, int contiguousAxis,
                                         int innerAxis, int64_t groups) {
  int64_t elementBytes = tile::getElementBytes(tile.getElementType());
  int64_t chunk = kChunkBytes / elementBytes, warps = groups * target.warpsPerGroup;
  if (contiguousAxis == innerAxis)
    return RegisterLayout::blocked(tile.getShape(), innerAxis, chunk, target.lanes, warps);

  constexpr int64_t kAlong = 8, kAcross = 2;
  int64_t rows = chunk / kAcross;
  auto share = static_cast<uint64_t>(tile.getNumElements() / (rows * warps * target.lanes));
  int64_t columns = std::clamp<int64_t>(llvm::bit_floor(share), chunk / 4, chunk);
  SmallVector<Digit> digits = {{Hardware::Register, columns, contiguousAxis},
                               {Hardware::Register, rows, innerAxis},
                               {Hardware::Lane, kAlong, contiguousAxis},
                               {Hardware::Lane, kAcross, innerAxis}};
  Coordinate rest(2);
  rest[contiguousAxis] = llvm::divideCeilSigned(tile.getDimSize(contiguousAxis), columns * kAlong);
  rest[innerAxis] = llvm::divideCeilSigned(tile.getDimSize(innerAxis), chunk);
  RegisterLayout blocks = RegisterLayout::blocked(rest, contiguousAxis, /*vector=*/1,
                                                  target.lanes / (kAlong * kAcross), warps);
  llvm::append_range(digits, blocks.getDigits());
  return {2, digits};
}

std::optional<std::string> tilegpu::findClassObstacle(MemRefType array) {
  if (tile::isOnChip(array))
    return "the array is on the chip";
  if (!tile::getUnitAxis(array))
    return "the array has no axis of unit stride";
  if (!tile::isAligned(array))
    return "the array is empty or not aligned to 16 bytes";
  return std::nullopt;
}

std::optional<std::string> tilegpu::findStreamObstacle(tile::BoxOpInterface access) {
  MemRefType array = access.getArray().getType();
  ShapedType tile = access.getTileType();
  std::optional<int> unit = tile::getUnitAxis(array), axis = getContiguousAxis(access);
  if (std::optional<std::string> obstacle = findClassObstacle(array))
    return obstacle;
  if (!access.getRows().empty() && (!isa<tile::LoadOp>(*access) || axis == 0))
    return "its rows are picked by indices";
  if (tile.getRank() != 2)
    return "the tile's rank is not 2";
  if (!axis)
    return "the tile does not run along the array's axis of unit stride";
  if (tile.getDimSize(*axis) * tile::getElementBytes(tile.getElementType()) % kChunkBytes)
    return "the tile's lines are not a multiple of 16 bytes";
  for (tile::ViewOp view : getViews(access.getArray()))
    if (view.getAxisAttr().getInt() == unit)
      return "the array is sliced on its axis of unit stride";
  return std::nullopt;
}

int64_t tilegpu::countStreamCopies(const Target &target, SharedType tile, int64_t threads) {
  return target.copies.countsInstructions ? tile.getLayout().getBytes() / kChunkBytes / threads : 1;
}
