// The tile dialect's registration, and the rules for arrays and elements.

#include "raddle/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <array>

using namespace mlir;
using namespace raddle;
using namespace raddle::tile;

#include "raddle/Dialect/Tile/IR/TileDialect.cpp.inc"
#include "raddle/Dialect/Tile/IR/TileEnums.cpp.inc"
#include "raddle/Dialect/Tile/IR/TileInterfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "raddle/Dialect/Tile/IR/TileAttrs.cpp.inc"

void TileDialect::initialize() {
  addAttributes<OnChipAttr, UnalignedAttr>();
  addOperations<
#define GET_OP_LIST
#include "raddle/Dialect/Tile/IR/TileOps.cpp.inc"
      >();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                            Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

LogicalResult TileDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() != kPolynomialAttr)
    return op->emitError("unknown attribute ") << attribute.getName();
  if (double share = getPolynomialShare(op);
      op->getName().getStringRef() == "math.exp2" && isa<FloatAttr>(attribute.getValue()) &&
      getElementTypeOrSelf(op->getResult(0)).isF32() && share >= 0 && share <= 1)
    return success();
  return op->emitError() << kPolynomialAttr << " is a float from 0 to 1, on a math.exp2 of f32";
}

LogicalResult TileDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned index,
                                                    NamedAttribute attribute) {
  if ((attribute.getName() == kNameAttr && isa<StringAttr>(attribute.getValue())) ||
      (attribute.getName() == kUnsignedAttr && isa<UnitAttr>(attribute.getValue())))
    return success();
  return op->emitError("parameter ") << index << " can have a string " << kNameAttr
                                     << " and a unit " << kUnsignedAttr << ", and no other";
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

bool tile::isOnChip(MemRefType array) {
  return isa_and_present<OnChipAttr>(array.getMemorySpace());
}

Value tile::getRoot(Value array) {
  while (auto view = array.getDefiningOp<ViewOp>())
    array = view.getSource();
  return array;
}

bool tile::isElement(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1U, 8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth());
  return isFloat8(type) ||
         isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

bool tile::isFloat8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type, Float8E4M3FNUZType, Float8E5M2FNUZType>(type);
}

Type tile::withElement(Type type, Type element) {
  auto tile = dyn_cast<ShapedType>(type);
  return tile ? tile.clone(element) : element;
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

Value tile::combine(ImplicitLocOpBuilder &builder, Reduction kind, Value a, Value b) {
  using Kind = arith::AtomicRMWKind;
  // By reduction: for floats, for integers, for i1.
  static constexpr std::array<std::array<Kind, 3>, 3> kKinds = {
      {{Kind::addf, Kind::addi, Kind::addi},
       {Kind::maximumf, Kind::maxs, Kind::maxu},
       {Kind::minimumf, Kind::mins, Kind::minu}}};
  Type element = getElementTypeOrSelf(a);
  size_t column = isa<FloatType>(element) ? 0 : 1 + element.isInteger(1);
  return arith::getReductionOp(kKinds[llvm::to_underlying(kind)][column], builder, builder.getLoc(),
                               a, b);
}
