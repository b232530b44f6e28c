// The tile dialect.

#ifndef RADDLE_DIALECT_TILE_IR_TILE_H
#define RADDLE_DIALECT_TILE_IR_TILE_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace raddle::tile {

/// The extents of an aligned array are at most this. What is left of 31 bits is room for offsets
/// inside a tile and for the steps of a loop.
constexpr int64_t kMaxAlignedExtent = (int64_t{1} << 31) - (int64_t{1} << 24);

constexpr llvm::StringLiteral kNameAttr = "tile.name";
constexpr llvm::StringLiteral kUnsignedAttr = "tile.unsigned";
constexpr llvm::StringLiteral kPolynomialAttr = "tile.polynomial";

/// The share of its elements that `op` may compute by a polynomial; 0 for most ops.
inline double getPolynomialShare(mlir::Operation *op) {
  auto share = op->getAttrOfType<mlir::FloatAttr>(kPolynomialAttr);
  return share ? share.getValueAsDouble() : 0;
}

/// The axis that the array's type declares to have unit stride, if any.
std::optional<int> getUnitAxis(mlir::MemRefType array);
/// Whether the array is of an aligned class; see `#tile.unaligned`.
bool isAligned(mlir::MemRefType array);
bool isOnChip(mlir::MemRefType array);
/// The parameter or on-chip array that `array` is, or is a view of.
mlir::Value getRoot(mlir::Value array);

/// Whether scalars and the elements of tiles may have this type.
bool isElement(mlir::Type type);
bool isFloat8(mlir::Type type);
/// The scalar `element`, or if `type` is a tile, the same tile of it.
mlir::Type withElement(mlir::Type type, mlir::Type element);
/// The bytes that an element takes in memory.
int64_t getElementBytes(mlir::Type element);
/// The value that leaves a reduction unchanged.
enum class Reduction : uint32_t;
mlir::TypedAttr getIdentity(Reduction kind, mlir::Type element);
/// One step of a reduction, on scalars or on tiles.
mlir::Value combine(mlir::ImplicitLocOpBuilder &builder, Reduction kind, mlir::Value a,
                    mlir::Value b);
/// One result of a `tile.remap`'s map, at a position.
int32_t evaluate(mlir::AffineExpr expr, llvm::ArrayRef<int64_t> at);

mlir::LogicalResult verifyBox(mlir::Operation *op);
/// Checks the type of a whole on-chip array.
mlir::LogicalResult verifyOnChip(mlir::Operation *op, mlir::MemRefType array);
/// Checks the operands of any kind of dot, given as M x K and K x N.
mlir::LogicalResult verifyDot(mlir::Operation *op, mlir::ShapedType a, mlir::ShapedType b,
                              mlir::ShapedType acc, mlir::TypeRange scales = {});

} // namespace raddle::tile

#include "raddle/Dialect/Tile/IR/TileDialect.h.inc"
#include "raddle/Dialect/Tile/IR/TileEnums.h.inc"
#include "raddle/Dialect/Tile/IR/TileInterfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "raddle/Dialect/Tile/IR/TileAttrs.h.inc"

#define GET_OP_CLASSES
#include "raddle/Dialect/Tile/IR/TileOps.h.inc"

#endif // RADDLE_DIALECT_TILE_IR_TILE_H
