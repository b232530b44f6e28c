// Syntax and verifiers of the grid and of the tile ops that compute.

#include "raddle/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace raddle;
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

static LogicalResult verifyScales(Operation *op, ShapedType a, ShapedType acc, TypeRange scales) {
  auto ofA = cast<ShapedType>(scales.front()), ofB = cast<ShapedType>(scales.back());
  if (scales.size() != 2 || ofA.getRank() != 2 || ofA.getDimSize(0) != acc.getDimSize(0) ||
      ofB.getShape() != ArrayRef({acc.getDimSize(1), ofA.getDimSize(1)}) ||
      a.getDimSize(1) % ofA.getDimSize(1))
    return op->emitOpError("needs scales of ")
           << acc.getDimSize(0) << "xS and " << acc.getDimSize(1) << "xS, where S divides "
           << a.getDimSize(1);
  if (Type scale = ofA.getElementType();
      scale != ofB.getElementType() || !(scale.isInteger(8) || isa<Float8E4M3FNType>(scale)))
    return op->emitOpError("needs scales that are both i8 or both f8E4M3FN");
  if (getElementBytes(a.getElementType()) != 1 || !acc.getElementType().isF32())
    return op->emitOpError("needs, with scales, operands of 8 bits and an accumulator of f32");
  return success();
}

LogicalResult tile::verifyDot(Operation *op, ShapedType a, ShapedType b, ShapedType acc,
                              TypeRange scales) {
  if (a.getRank() != 2 || b.getRank() != 2 || acc.getRank() != 2)
    return op->emitOpError("needs tiles of rank 2");
  if (a.getDimSize(1) != b.getDimSize(0))
    return op->emitOpError("cannot multiply ") << a << " by " << b << ": " << a.getDimSize(1)
                                               << " columns meet " << b.getDimSize(0) << " rows";
  if (acc.getDimSize(0) != a.getDimSize(0) || acc.getDimSize(1) != b.getDimSize(1))
    return op->emitOpError("needs an accumulator of ") << a.getDimSize(0) << "x" << b.getDimSize(1);

  Type element = a.getElementType(), sum = element;
  if (element.isIndex() || element.isInteger(1) ||
      (element != b.getElementType() && !(isFloat8(element) && isFloat8(b.getElementType()))))
    return op->emitOpError("needs operands of one float or integer type, or two floats of 8 bits");
  if (!scales.empty())
    return verifyScales(op, a, acc, scales);
  if (Builder builder(op->getContext()); getElementBytes(element) < 4)
    sum = isa<FloatType>(element) ? Type(builder.getF32Type()) : builder.getI32Type();
  if (acc.getElementType() != sum)
    return op->emitOpError("needs an accumulator of ") << sum << " for operands of " << element;
  return success();
}

LogicalResult DotOp::verify() {
  if ((getUnsignedA() || getUnsignedB()) &&
      (!getA().getType().getElementType().isInteger(8) || !getScales().empty()))
    return emitOpError("can read only i8 as unsigned");
  return verifyDot(*this, getA().getType(), getB().getType(), getType(), getScales().getTypes());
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

LogicalResult ScanOp::verify() {
  if (std::cmp_greater_equal(getAxis(), getType().getRank()))
    return emitOpError("has no axis ") << getAxisAttr().getInt() << " to scan";
  return success();
}

LogicalResult SortOp::verify() {
  SmallVector<int64_t> shape(getSource().getType().getShape());
  if (getAxis() >= shape.size())
    return emitOpError("has no axis ") << getAxisAttr().getInt() << " to sort";
  ArrayRef<int64_t> kept = getValues().getType().getShape();
  if (kept.size() == shape.size())
    shape[getAxis()] = std::min(shape[getAxis()], kept[getAxis()]);
  if (kept != ArrayRef(shape))
    return emitOpError("needs a result of the source's shape, or shorter along the axis");
  return success();
}
