// The tile dialect's registration, and the rules for arrays and elements.

#include "raddle/Dialect/Tile/IR/Tile.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tile;

#include "raddle/Dialect/Tile/IR/TileDialect.cpp.inc"
#include "raddle/Dialect/Tile/IR/TileEnums.cpp.inc"
#include "raddle/Dialect/Tile/IR/TileInterfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "raddle/Dialect/Tile/IR/TileAttrs.cpp.inc"

void TileDialect::initialize() {
  addAttributes<UnalignedAttr>();
  addOperations<
#define GET_OP_LIST
#include "raddle/Dialect/Tile/IR/TileOps.cpp.inc"
      >();
}

std::optional<int> tile::getUnitAxis(MemRefType array) {
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  if (failed(array.getStridesAndOffset(strides, offset)))
    return std::nullopt;
  for (int axis = static_cast<int>(strides.size()) - 1; axis >= 0; --axis)
    if (strides[axis] == 1)
      return axis;
  return std::nullopt;
}

bool tile::isAligned(MemRefType array) {
  return getUnitAxis(array) && !isa_and_present<UnalignedAttr>(array.getMemorySpace());
}

bool tile::isElement(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1U, 8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth());
  return isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

int64_t tile::getElementBytes(Type element) {
  unsigned bits =
      element.isIndex() ? IndexType::kInternalStorageBitWidth : element.getIntOrFloatBitWidth();
  return llvm::divideCeil(bits, 8);
}

TypedAttr tile::getIdentity(Reduction kind, Type element) {
  if (auto type = dyn_cast<FloatType>(element)) {
    const llvm::fltSemantics &semantics = type.getFloatSemantics();
    return FloatAttr::get(type, kind == Reduction::Sum
                                    ? APFloat::getZero(semantics, /*Negative=*/true)
                                    : APFloat::getInf(semantics, kind == Reduction::Max));
  }
  if (element.isInteger(1))
    return IntegerAttr::get(element, APInt(1, kind == Reduction::Min));
  unsigned bits = 8 * getElementBytes(element);
  if (kind == Reduction::Sum)
    return IntegerAttr::get(element, 0);
  return IntegerAttr::get(element, kind == Reduction::Max ? APInt::getSignedMinValue(bits)
                                                          : APInt::getSignedMaxValue(bits));
}

SmallVector<int64_t> AccessOpInterface::getArrayAxes() {
  if (DenseI64ArrayAttr axes = getAxesAttr())
    return llvm::to_vector(axes.asArrayRef());
  int64_t rank = getArray().getType().getRank();
  return llvm::to_vector(llvm::seq(rank - getTileType().getRank(), rank));
}

LogicalResult tile::verifyAccess(Operation *op) {
  auto access = cast<AccessOpInterface>(op);
  MemRefType array = access.getArray().getType();
  ShapedType tile = access.getTileType();
  if (std::cmp_not_equal(access.getOffsets().size(), array.getRank()))
    return op->emitOpError("needs one offset for each of the array's ")
           << array.getRank() << " axes, but has " << access.getOffsets().size();
  if (tile.getElementType() != array.getElementType())
    return op->emitOpError("has a tile of ")
           << tile.getElementType() << " for an array of " << array.getElementType()
           << "; convert the tile with an arith op";
  if (tile.getRank() > array.getRank())
    return op->emitOpError("has a tile with more axes than the array");

  SmallVector<int64_t> axes = access.getArrayAxes();
  bool valid = llvm::all_of(axes, [&](int64_t axis) {
    return axis >= 0 && axis < array.getRank() && llvm::count(axes, axis) == 1;
  });
  if (!valid || std::cmp_not_equal(axes.size(), tile.getRank()))
    return op->emitOpError("needs 'axes' to name a different axis of the array for each axis of "
                           "the tile");
  return success();
}
