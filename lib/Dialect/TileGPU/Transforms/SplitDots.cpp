// Decides where each dot takes its operands from, and rewrites it.

#include "Splitter.h"

#include "raddle/Dialect/Aref/IR/Aref.h"

#include <numeric>

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// The axis of operand `index` that the dot sums over.
static int getKAxis(unsigned index, bool transposed) { return (index == 0) != transposed; }

Splitter::Operand Splitter::getOperand(tile::DotOp dot, unsigned index) const {
  Value tile = dot->getOperand(index);
  bool transposed = false;
  while (auto transpose = tile.getDefiningOp<tile::TransposeOp>()) {
    transposed ^= transpose.getPermutation()[0] == 1;
    tile = transpose.getSource();
  }
  int k = getKAxis(index, transposed);
  bool anyAxis = !usesMatrixUnit(dot) ||
                 (isFlexibleElement(getElementTypeOrSelf(tile)) && target.banks.transposedBytes) ||
                 (isFetchable(tile) && getInnerAxis(tile.getDefiningOp<tile::LoadOp>()) == k);
  return {{tile, anyAxis ? kAnyAxis : k}, transposed};
}

/// Whether tensor memory has room for the kernel's sums, and for its computed A operands too.
bool Splitter::hasRoomForOperands() {
  int64_t bytes = 0;
  kernel.walk([&](tile::DotOp dot) {
    if (!usesMatrixUnit(dot))
      return;
    MatrixTiling tiling = MatrixTiling::get(target, dot.getType(), groups);
    RankedTensorType a = dot.getA().getType();
    if (!dot.getAcc().getDefiningOp<tile::DotOp>())
      bytes += tiling.getPaddedM() * tiling.getPaddedN() * kColumnBytes;
    if (!isFetchable(getOperand(dot, 0).form.first))
      bytes += tiling.getPaddedM() * a.getDimSize(1) * tile::getElementBytes(a.getElementType());
  });
  return bytes <= target.matrix.columns * target.matrix.m * kColumnBytes;
}

/// The layout in which the dot takes A from registers, if that is the shorter way.
std::optional<RegisterLayout> Splitter::getRegisterOperand(tile::DotOp dot) {
  Value a = dot.getA();
  int64_t k = dot.getA().getType().getDimSize(1);
  if (!getMapping(dot).getRegisterOperands().value_or(!target.hasTensorMemory() ||
                                                      hasRoomForOperands()) ||
      !isFlexibleElement(getElementTypeOrSelf(a)) || isFetchable(getOperand(dot, 0).form.first) ||
      k % getInstructionK(target, a))
    return std::nullopt;
  RegisterLayout layout = MatrixTiling::get(target, dot.getType(), groups).getOperandLayout(k);
  if (layouts.isGenerated(a) || convertsInWarp(layouts.get(a), layout))
    return layout;
  return std::nullopt;
}

void Splitter::addNeeds(tile::DotOp dot, unsigned index, int64_t padded, int64_t granule) {
  auto [form, transposed] = getOperand(dot, index);
  auto type = cast<ShapedType>(form.first.getType());
  if (form.second != kAnyAxis && isFetchable(form.first))
    reportFallback(form.first.getDefiningOp(),
                   "this tile is transposed on the chip, because the matrix unit reads its type "
                   "only from an array that is contiguous along K");
  SharedNeeds &all = needs.try_emplace(form, type).first->second;
  int kAxis = getKAxis(index, transposed);
  int64_t k = type.getDimSize(kAxis), step = getInstructionK(target, form.first);
  all.zeroPadding |= k % step != 0;
  all.extents[kAxis] = std::max(all.extents[kAxis], llvm::divideCeilSigned(k, step) * step);
  all.extents[1 - kAxis] = std::max(all.extents[1 - kAxis], padded);
  all.granules[1 - kAxis] = std::gcd(all.granules[1 - kAxis], granule);
}

void Splitter::planDot(tile::DotOp dot) {
  if (!usesMatrixUnit(dot)) {
    for (unsigned index : {0, 1}) {
      SharedForm form = getOperand(dot, index).form;
      needs.try_emplace(form, cast<ShapedType>(form.first.getType()));
    }
    return;
  }
  if (target.matrix.perWarp)
    return planWarpDot(dot);
  MatrixTiling tiling = MatrixTiling::get(target, dot.getType(), groups);
  if (std::optional<RegisterLayout> layout = getRegisterOperand(dot))
    registerOperands.try_emplace(dot, *layout);
  else
    addNeeds(dot, 0, tiling.getPaddedM(), target.matrix.m);
  addNeeds(dot, 1, tiling.getPaddedN(), tiling.n);
}

void Splitter::rewriteDot(tile::DotOp dot) {
  Operand a = getOperand(dot, 0), b = getOperand(dot, 1);
  if (!usesMatrixUnit(dot)) {
    Value x = inShared(a.form), y = inShared(b.form);
    auto product = FmaDotOp::create(builder, dot.getLoc(), x, y,
                                    as(dot.getAcc(), getAccumulatorLayout(target, dot, groups)),
                                    a.transposed, b.transposed);
    aref::setPlace(product, aref::getPlace(dot));
    primary[dot] = convert(product, layouts.get(dot));
    return;
  }

  if (target.matrix.perWarp)
    return rewriteWarpDot(dot);
  if (target.hasTensorMemory())
    return rewriteTensorDot(dot);

  auto inRegisters = registerOperands.find(dot);
  bool sharedA = inRegisters == registerOperands.end();
  SmallVector<Value> reading = {sharedA ? inShared(a.form) : as(dot.getA(), inRegisters->second),
                                inShared(b.form)};
  Value acc = as(dot.getAcc(), getAccumulatorLayout(target, dot, groups));
  auto future = FutureType::get(dot.getContext(), cast<RankedTensorType>(acc.getType()));

  // A dot that only feeds this one needs no wait of its own.
  auto earlier = dot.getAcc().getDefiningOp<tile::DotOp>();
  WaitOp skipped;
  if (earlier && acc.getDefiningOp<WaitOp>() && earlier->hasOneUse() &&
      earlier->getBlock() == dot->getBlock() &&
      aref::getPlace(earlier).role == aref::getPlace(dot).role &&
      aref::getPlace(earlier).stage == aref::getPlace(dot).stage) {
    skipped = acc.getDefiningOp<WaitOp>();
    acc = skipped.getFuture();
    llvm::append_range(reading, skipped.getReading());
    skipped.erase();
  }
  auto mma =
      MmaOp::create(builder, dot.getLoc(), future, reading[0], reading[1], acc,
                    sharedA && a.transposed, b.transposed, dot.getUnsignedA(), dot.getUnsignedB());
  aref::setPlace(mma, aref::getPlace(dot));
  primary[dot] = convert(WaitOp::create(builder, dot.getLoc(), future.getValue(), mma, reading),
                         layouts.get(dot));
}
