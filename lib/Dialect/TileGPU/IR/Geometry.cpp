// The pieces that single instructions handle.

#include "raddle/Dialect/TileGPU/IR/Geometry.h"

#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

MatrixTiling MatrixTiling::get(const Target &target, ShapedType acc, int64_t groups) {
  const MatrixUnit &unit = target.matrix;
  ArrayRef<int64_t> shape = acc.getShape();
  int64_t step = acc.getElementType().isInteger() ? unit.nStepInteger : unit.nStep;
  int64_t blocksM = llvm::divideCeilSigned(shape[0], unit.m);
  int64_t groupsM = std::gcd(blocksM, groups);
  int64_t groupsN = groups / groupsM;
  int64_t repeatsN = llvm::divideCeilSigned(shape[1], groupsN * unit.nMax);
  int64_t n = llvm::divideCeilSigned(shape[1], groupsN * repeatsN * step) * step;
  return {&target, groupsM, groupsN, blocksM / groupsM, repeatsN, n};
}

/// Fragments side by side for `columns`, under each warp of each group.
static RegisterLayout repeatFragment(const MatrixTiling &tiling, int64_t columns, int groupAxis) {
  const Target &target = *tiling.target;
  SmallVector<Digit> digits(target.matrix.fragment);
  digits.append({{Hardware::Register, columns / target.matrix.nStep, 1},
                 {Hardware::Warp, target.warpsPerGroup * tiling.groupsM, 0},
                 {Hardware::Warp, tiling.groupsN, groupAxis},
                 {Hardware::Register, tiling.repeatsM, 0}});
  return {2, digits};
}

RegisterLayout MatrixTiling::getAccumulatorLayout() const {
  return repeatFragment(*this, n * repeatsN, /*groupAxis=*/1);
}

RegisterLayout MatrixTiling::getOperandLayout(int64_t k) const {
  if (!target->hasTensorMemory())
    return repeatFragment(*this, k, kReplicated);
  // There the matrix unit reads what all groups have written, so each writes a part.
  int64_t step = target->matrix.nStep;
  return repeatFragment(*this, llvm::divideCeilSigned(k, groupsN * step) * step, /*groupAxis=*/1);
}

int64_t tilegpu::getBlockColumns(RankedTensorType tile) {
  return getLayout(tile).getExtent(1) * tile::getElementBytes(tile.getElementType()) / kColumnBytes;
}

RegisterLayout tilegpu::getScaleLayout(const Target &target, ShapedType scales, int64_t groups) {
  int64_t rows = llvm::divideCeilSigned(scales.getDimSize(0), target.matrix.m) * target.matrix.m;
  SmallVector<Digit> digits = {
      {Hardware::Register, kColumnBytes, 1},
      {Hardware::Lane, target.lanes, 0},
      {Hardware::Register, rows / target.lanes, 0},
      {Hardware::Register, llvm::divideCeilSigned(scales.getDimSize(1), kColumnBytes), 1},
      {Hardware::Warp, groups * target.warpsPerGroup, kReplicated}};
  return {2, digits};
}

bool tilegpu::takesScales(const Target &target, Type element, int64_t depth, int64_t columns,
                          ShapedType scales) {
  const MatrixUnit &unit = target.matrix;
  bool isPacked = element.isInteger(8);
  int64_t block = depth / scales.getDimSize(1) * (isPacked ? 2 : 1);
  if (!unit.scaleBlock || depth % unit.kBytes || columns > unit.nMax ||
      !hasMatrixInstruction(target, element, /*isUnsigned=*/false))
    return false;
  return (block == unit.scaleBlock && scales.getElementType().isInteger()) ||
         (isPacked && block == unit.scaleBlock / 2);
}

RegisterLayout tilegpu::getOperandLayout(Operation *op, const RegisterLayout &result) {
  if (auto transpose = dyn_cast<tile::TransposeOp>(op))
    return result.transpose(invertPermutationVector(transpose.getPermutation()));
  if (isa<tile::BoxOpInterface>(op))
    return result.drop(1);
  RegisterLayout layout = result;
  if (auto broadcast = dyn_cast<tile::BroadcastOp>(op))
    for (int64_t axis : llvm::reverse(broadcast.getAlong()))
      layout = layout.drop(static_cast<int>(axis));
  return layout;
}

std::optional<SmallVector<RegisterMove>>
tilegpu::planRemap(tile::RemapOp remap, const RegisterLayout &from, const RegisterLayout &to) {
  ArrayRef<int64_t> shape = remap.getType().getShape();
  SmallVector<SourceIndices> sources;
  for (auto [expr, extent] :
       llvm::zip(remap.getMap().getResults(), remap.getSource().getType().getShape())) {
    // The table has only the axes that this index depends on.
    SourceIndices &source = sources.emplace_back();
    int64_t entries = 1;
    for (auto [axis, length] : llvm::enumerate(shape)) {
      bool matters = expr.isFunctionOfDim(axis);
      source.strides.push_back(matters ? entries : 0);
      entries *= matters ? length : 1;
    }
    Coordinate at(shape.size());
    for (int64_t entry = 0; entry < entries; ++entry) {
      for (size_t axis = 0; axis < shape.size(); ++axis)
        at[axis] = source.strides[axis] ? entry / source.strides[axis] % shape[axis] : 0;
      int64_t index = tile::evaluate(expr, at);
      source.indices.push_back(index < extent ? index : -1);
    }
  }
  return planMoves(from, to, shape, sources);
}

bool tilegpu::isMatrixElement(Type element) {
  return element.isInteger(8) || (isa<FloatType>(element) && !element.isF64());
}

bool tilegpu::isFlexibleElement(Type element) { return isa<Float16Type, BFloat16Type>(element); }

Float8 tilegpu::getFloat8Family(Type element) {
  if (!tile::isFloat8(element))
    return Float8::None;
  return isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(element) ? Float8::FNUZ : Float8::OCP;
}

bool tilegpu::hasMatrixInstruction(const Target &target, Type element, bool isUnsigned) {
  if (tile::isFloat8(element))
    return getFloat8Family(element) == target.matrix.float8;
  return isMatrixElement(element) && (!isUnsigned || target.matrix.takesUnsigned);
}

bool tilegpu::usesMatrixUnit(tile::DotOp dot) {
  Type element = dot.getA().getType().getElementType();
  return isMatrixElement(element) && (dot.getFast() || !element.isF32());
}

/// Each thread's part is near a square, which needs the fewest operands.
static RegisterLayout getFmaLayout(const Target &target, ArrayRef<int64_t> shape, int64_t groups) {
  constexpr int64_t kVector = 4;
  Coordinate left(shape);
  SmallVector<Digit> threads;
  for (auto [hardware, count] : {std::pair(Hardware::Lane, target.lanes),
                                 std::pair(Hardware::Warp, groups * target.warpsPerGroup)}) {
    Coordinate sizes(2, 1);
    for (int64_t factor = 2; count > 1 && left != Coordinate(2, 1);) {
      if (count % factor) {
        ++factor;
        continue;
      }
      int axis = left[1] >= left[0];
      left[axis] = llvm::divideCeilSigned(left[axis], factor);
      sizes[axis] *= factor;
      count /= factor;
    }
    threads.append(
        {{hardware, sizes[1], 1}, {hardware, sizes[0], 0}, {hardware, count, kReplicated}});
  }
  int64_t vector = std::gcd(kVector, left[1]);
  threads.insert(threads.begin(), {Hardware::Register, vector, 1});
  threads.append({{Hardware::Register, left[1] / vector, 1}, {Hardware::Register, left[0], 0}});
  return {2, threads};
}

RegisterLayout tilegpu::getAccumulatorLayout(const Target &target, tile::DotOp dot,
                                             int64_t groups) {
  if (!usesMatrixUnit(dot))
    return getFmaLayout(target, dot.getType().getShape(), groups);
  return target.matrix.perWarp
             ? WarpTiling::get(target, dot, groups).getAccumulatorLayout()
             : MatrixTiling::get(target, dot.getType(), groups).getAccumulatorLayout();
}

int64_t tilegpu::getInstructionK(const Target &target, Value operand) {
  return target.matrix.kBytes / tile::getElementBytes(getElementTypeOrSelf(operand));
}

SharedType tilegpu::getStagingType(RankedTensorType tile) {
  return SharedType::get(tile, SharedLayout::get(tile.getShape(), getLayout(tile).getFastestAxis(),
                                                 /*granule=*/0,
                                                 tile::getElementBytes(tile.getElementType())));
}

/// The largest multiple of `step` that divides `length` and passes `accept`, or 0.
static int64_t findDivisor(int64_t length, int64_t step, function_ref<bool(int64_t)> accept) {
  for (int64_t divisor = length / step * step; divisor > 0; divisor -= step)
    if (length % divisor == 0 && accept(divisor))
      return divisor;
  return 0;
}

Coordinate tilegpu::getFetchBox(const Target &target, const SharedLayout &layout, int64_t sharers) {
  if (layout.getRank() == 1)
    return layout.extents;
  int outer = 1 - layout.innerAxis;
  int64_t lines = layout.extents[outer];
  int64_t panels = layout.extents[layout.innerAxis] / layout.width;
  Coordinate box(2, layout.width);
  // Equal shares are preferred, but the blocks can take boxes in rotation without them.
  for (int64_t shares : {sharers, int64_t{1}}) {
    box[outer] = findDivisor(lines, kSwizzleLines, [&](int64_t length) {
      return length <= target.copies.maxBox && panels * (lines / length) % shares == 0;
    });
    if (box[outer])
      break;
  }
  return box;
}

bool tilegpu::canMulticast(const Target &target, const SharedLayout &layout, int64_t blocks) {
  return llvm::product_of(layout.extents) >=
         blocks * llvm::product_of(getFetchBox(target, layout, blocks));
}

std::optional<SharedLayout> tilegpu::getStoreBox(RankedTensorType tile, int innerAxis) {
  const RegisterLayout &layout = getLayout(tile);
  if (layout.getRank() != 2)
    return std::nullopt;
  // A box must span the lanes, so that the registers alone decide which box an element is in.
  Coordinate laneSpan(2, 1);
  for (PlacedDigit digit : layout.getPlacedDigits()) {
    if (digit.axis == kReplicated)
      return std::nullopt;
    if (digit.hardware == Hardware::Lane)
      laneSpan[digit.axis] = digit.axisStride * digit.size;
  }
  int outer = 1 - innerAxis;
  int64_t elementBytes = tile::getElementBytes(tile.getElementType());
  int64_t lineBytes = std::gcd(layout.getWarpRun(innerAxis) * elementBytes, kBankLineBytes);
  while (lineBytes > kChunkBytes && lineBytes * laneSpan[outer] > kStoreBoxBytes)
    lineBytes /= 2;
  Coordinate box(2, lineBytes / elementBytes);
  box[outer] = findDivisor(layout.getWarpRun(outer), std::lcm(laneSpan[outer], kSwizzleLines),
                           [&](int64_t lines) { return lines * lineBytes <= kStoreBoxBytes; });
  if (lineBytes < kChunkBytes || box[innerAxis] % laneSpan[innerAxis] || !box[outer])
    return std::nullopt;
  return SharedLayout{box, innerAxis, box[innerAxis], elementBytes};
}

int64_t tilegpu::getBytesPerStoreBox(RankedTensorType tile) {
  return getLayout(tile).count(Hardware::Warp) * kStoreBoxBytes;
}

int64_t tilegpu::getLeastBufferBytes(tile::BoxOpInterface store) {
  return std::min<int64_t>(2, countStoreBoxes(store)) *
         getBytesPerStoreBox(cast<RankedTensorType>(store.getTileType()));
}

int64_t tilegpu::countStoreBoxes(tile::BoxOpInterface store) {
  auto tile = cast<RankedTensorType>(store.getTileType());
  const RegisterLayout &layout = getLayout(tile);
  return layout.count(Hardware::Register) * layout.count(Hardware::Lane) /
         llvm::product_of(getStoreBox(tile, getInnerAxis(store))->extents);
}

std::optional<int> tilegpu::getContiguousAxis(tile::BoxOpInterface access) {
  std::optional<int> unitAxis = tile::getUnitAxis(access.getArray().getType());
  for (auto [tileAxis, arrayAxis] : llvm::enumerate(access.getArrayAxes()))
    if (arrayAxis == unitAxis && (tileAxis || access.getRows().empty()))
      return static_cast<int>(tileAxis);
  return std::nullopt;
}

int tilegpu::getInnerAxis(tile::BoxOpInterface access) {
  if (!access.getRows().empty())
    return 1;
  SmallVector<int64_t> axes = access.getArrayAxes();
  auto mark =
      dyn_cast_if_present<tile::UnalignedAttr>(access.getArray().getType().getMemorySpace());
  if (mark && mark.getInner() && !getContiguousAxis(access))
    if (auto *found = llvm::find(axes, *mark.getInner()); found != axes.end())
      return static_cast<int>(found - axes.begin());
  return getContiguousAxis(access).value_or(llvm::max_element(axes) - axes.begin());
}

bool tilegpu::endsOnVector(tile::BoxOpInterface access) {
  MemRefType array = access.getArray().getType();
  int64_t axis = access.getArrayAxes()[getInnerAxis(access)];
  if (!array.isDynamicDim(axis))
    return array.getDimSize(axis) % getVectorWidth(access) == 0;
  return access.isWrite() && array.getRank() > 1 &&
         llvm::none_of(getViews(access.getArray()),
                       [&](tile::ViewOp view) { return std::cmp_equal(view.getAxis(), axis); });
}
