// Syntax, verifiers and folders of the tile ops.

#include "raddle/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace raddle::tile;

#define GET_OP_CLASSES
#include "raddle/Dialect/Tile/IR/TileOps.cpp.inc"

ParseResult GridOp::parse(OpAsmParser &parser, OperationState &result) {
  SmallVector<OpAsmParser::Argument> offsets;
  SmallVector<OpAsmParser::UnresolvedOperand> extents;
  Type index = parser.getBuilder().getIndexType();
  if (parser.parseArgumentList(offsets, AsmParser::Delimiter::Paren) || parser.parseKeyword("in") ||
      parser.parseOperandList(extents, AsmParser::Delimiter::Paren) ||
      parser.resolveOperands(extents, index, result.operands) || parser.parseKeyword("step") ||
      parser.parseCustomAttributeWithFallback(result.getOrAddProperties<Properties>().steps) ||
      parser.parseOptionalAttrDictWithKeyword(result.attributes))
    return failure();
  for (OpAsmParser::Argument &offset : offsets)
    offset.type = index;
  return parser.parseRegion(*result.addRegion(), offsets);
}

void GridOp::print(OpAsmPrinter &printer) {
  printer << " (" << getBody()->getArguments() << ") in (" << getExtents() << ") step ";
  printer.printStrippedAttrOrType(getStepsAttr());
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), {getStepsAttrName()});
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult GridOp::verify() {
  size_t rank = getExtents().size();
  if (rank == 0 || getSteps().size() != rank || getBody()->getNumArguments() != rank)
    return emitOpError("needs at least one axis, and an offset, an extent and a step for each");
  if (!llvm::all_of(getBody()->getArgumentTypes(), llvm::IsaPred<IndexType>))
    return emitOpError("needs offsets of type index");
  if (llvm::any_of(getSteps(), [](int64_t step) { return step <= 0 || step > kMaxAlignedExtent; }))
    return emitOpError("needs steps from 1 to ") << kMaxAlignedExtent;
  return success();
}

LogicalResult DotOp::verify() {
  RankedTensorType a = getA().getType(), b = getB().getType(), acc = getType();
  if (a.getRank() != 2 || b.getRank() != 2 || acc.getRank() != 2)
    return emitOpError("needs tiles of rank 2");
  if (a.getDimSize(1) != b.getDimSize(0))
    return emitOpError("cannot multiply ") << a << " by " << b << ": " << a.getDimSize(1)
                                           << " columns meet " << b.getDimSize(0) << " rows";
  if (acc.getDimSize(0) != a.getDimSize(0) || acc.getDimSize(1) != b.getDimSize(1))
    return emitOpError("needs an accumulator of ") << a.getDimSize(0) << "x" << b.getDimSize(1);
  if (a.getElementType() != b.getElementType() ||
      !isa<Float16Type, BFloat16Type>(a.getElementType()) || !acc.getElementType().isF32())
    return emitOpError("needs operands that are both f16 or both bf16, and an f32 accumulator");
  return success();
}

LogicalResult ReduceOp::verify() {
  SmallVector<int64_t> shape(getSource().getType().getShape());
  if (getAxis() >= shape.size())
    return emitOpError("has no axis ") << getAxisAttr().getInt() << " to reduce";
  shape.erase(shape.begin() + getAxis());
  if (getType().getShape() != ArrayRef(shape))
    return emitOpError("needs a result of shape [") << shape << "]";
  return success();
}

LogicalResult BroadcastOp::verify() {
  if (getElementTypeOrSelf(getSource()) != getType().getElementType())
    return emitOpError("cannot change the element type");
  auto source = dyn_cast<RankedTensorType>(getSource().getType());
  if (!source)
    return getAlong().empty() ? success() : emitOpError("takes no 'along' with a scalar");

  SmallVector<int64_t> added, kept;
  for (auto [axis, extent] : llvm::enumerate(getType().getShape())) {
    if (llvm::is_contained(getAlong(), static_cast<int64_t>(axis)))
      added.push_back(static_cast<int64_t>(axis));
    else
      kept.push_back(extent);
  }
  if (getAlong() != ArrayRef(added))
    return emitOpError("needs 'along' to list axes of the result in increasing order");
  if (source.getShape() != ArrayRef(kept))
    return emitOpError("needs a source of shape [") << kept << "], the result without 'along'";
  return success();
}

LogicalResult TransposeOp::verify() {
  ArrayRef<int64_t> shape = getSource().getType().getShape();
  auto axes = llvm::to_vector(llvm::seq(getSource().getType().getRank()));
  if (!std::ranges::is_permutation(getPermutation(), axes))
    return emitOpError("needs a permutation of the source's ") << shape.size() << " axes";
  SmallVector<int64_t> expected = applyPermutation(shape, getPermutation());
  if (getType().getShape() != ArrayRef(expected))
    return emitOpError("needs a result of shape [") << expected << "]";
  return success();
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  Value origin = getSource();
  SmallVector<int64_t> total(getPermutation());
  if (auto inner = origin.getDefiningOp<TransposeOp>()) {
    total = applyPermutation(inner.getPermutation(), getPermutation());
    origin = inner.getSource();
  }
  return isIdentityPermutation(total) && origin.getType() == getType() ? origin : OpFoldResult();
}

LogicalResult IotaOp::verify() {
  if (getType().getRank() != 1 || !getType().getElementType().isIntOrIndex())
    return emitOpError("needs a result of rank 1 with integer elements");
  return success();
}
