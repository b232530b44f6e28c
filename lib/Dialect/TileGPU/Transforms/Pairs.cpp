// Dots of two blocks. Each block then stores half of B, and its matrix unit reads only that much.
//
// A pair has one multiplier, the first block's, so whatever a dot reads is announced there alone.

#include "Clusters.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/IR/Aref.h"
#include "raddle/Dialect/TileGPU/IR/Geometry.h"
#include "raddle/Dialect/TileGPU/IR/TensorDots.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// Whether the second block need not learn when `operand` is there, and can tell the first.
static bool canAnnounce(Value operand) {
  auto fetch = operand.getDefiningOp<FetchOp>();
  return llvm::all_of(operand.getUsers(), llvm::IsaPred<TensorDotOp>) &&
         (!fetch || fetch.getRows().empty());
}

/// The type that the dot's B has in a pair, or null if it cannot be halved.
static SharedType halve(TensorDotOp dot, const Target &target) {
  SharedType whole = dot.getB().getType();
  auto fetch = dot.getB().getDefiningOp<FetchOp>();
  int axis = !dot.getTransposeB();
  if (!fetch || !fetch.getMulticast() || !canHalve(dot, target))
    return {};
  SharedLayout half = whole.getLayout();
  half.extents[axis] /= 2;
  half = SharedLayout::get(half.extents, half.innerAxis, /*granule=*/0,
                           tile::getElementBytes(whole.getElementType()));
  return SharedType::get(dot.getContext(), whole.getShape(), whole.getElementType(), half.innerAxis,
                         half.width, whole.getExtents(), half.swizzle, axis);
}

void tilegpu::pairDots(Operation *kernel, const Target &target) {
  if (getClusterSize(kernel) != 2 || !getMapping(kernel).getSpecialize().value_or(true) ||
      !aref::getRoles(kernel).empty())
    return;
  Variance acrossPair(getBlockScalars(kernel));
  DenseMap<Value, SharedType> halves;
  WalkResult result = kernel->walk([&](Operation *op) -> WalkResult {
    auto dot = dyn_cast<TensorDotOp>(op);
    if (!dot)
      return failure(aref::getPlace(op).role.has_value());
    // An A that both blocks share is multicast, as is a tile that is also some dot's B.
    auto left = dot.getA().getDefiningOp<FetchOp>();
    SharedType half = halve(dot, target);
    return success(half && halves.try_emplace(dot.getB(), half).first->second == half &&
                   !(left && left.getMulticast()) && !aref::getPlace(dot).role &&
                   acrossPair.isReachedEqually(dot) && canAnnounce(dot.getA()) &&
                   canAnnounce(dot.getB()));
  });
  if (result.wasInterrupted() || halves.empty())
    return;
  for (auto &[tile, type] : halves)
    Value(tile).setType(type);
  kernel->setAttr(kPairedAttr, UnitAttr::get(kernel->getContext()));
}
