// Verifiers and value ranges of the tilegpu ops.

#include "raddle/Dialect/TileGPU/IR/Geometry.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

static ParseResult parseBufferType(OpAsmParser &parser, Type &type) {
  type = MemoryType::get(parser.getContext());
  return failure(succeeded(parser.parseOptionalLParen()) &&
                 (parser.parseType(type) || parser.parseRParen()));
}

static void printBufferType(OpAsmPrinter &printer, Operation *, Type type) {
  if (isa<SharedType>(type))
    printer << '(' << type << ')';
}

#define GET_OP_CLASSES
#include "raddle/Dialect/TileGPU/IR/TileGPUOps.cpp.inc"

static ConstantIntRanges getIndexRange(int64_t least, int64_t greatest) {
  constexpr unsigned kBits = IndexType::kInternalStorageBitWidth;
  return ConstantIntRanges::fromSigned(APInt(kBits, least), APInt(kBits, greatest));
}

void GridStrideOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn setRange) {
  setRange(getFirst(), getIndexRange(0, INT32_MAX));
  setRange(getStride(), getIndexRange(1, INT32_MAX));
}

void ClusterRankOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn setRange) {
  setRange(getResult(), getIndexRange(0, getClusterSize(*this) - 1));
}

template <typename Op>
static LogicalResult verifyCopy(Op op) {
  if (op.getPath() != CopyPath::Engine)
    return op.getMulticast() ? op.emitOpError("can multicast only by the engine") : success();
  SharedLayout layout = cast<SharedType>(op.getTileType()).getLayout();
  if (!op.getRows().empty())
    return op.emitOpError("cannot pick rows by the engine");
  if (op.getPad())
    return op.emitOpError("cannot pad by the engine, which fills with zeros");
  bool isLine = layout.getRank() == 1 && layout.width == layout.extents.front() &&
                layout.getBytes() % kChunkBytes == 0 && !layout.getSwizzleBytes() &&
                !op.getMulticast();
  if (!tile::isAligned(op.getArray().getType()) || (layout.getRank() != 2 && !isLine) ||
      getContiguousAxis(op) != layout.innerAxis)
    return op.emitOpError("needs, for the engine, an aligned array and a tile of rank 2 whose "
                          "inner axis has unit stride");
  if (isLine)
    return success();
  bool wholeLines = layout.getSwizzleBytes() || layout.getLineBytes() == kChunkBytes;
  if (!wholeLines || layout.extents[1 - layout.innerAxis] % kSwizzleLines)
    return op.emitOpError(
        "needs, for the engine, a multiple of 8 lines of 16, 32, 64 or 128 bytes");
  return success();
}

LogicalResult FetchOp::verify() { return verifyCopy(*this); }

int64_t CopyOp::countSharers() {
  return getMulticast() && !getDestination().getType().getHalved() ? getClusterSize(*this) : 1;
}

LogicalResult CopyOp::verify() {
  if (!getBarriers() != !getIndex())
    return emitOpError("needs both barriers and an index, or neither");
  if (getInFlight() && getPath() != CopyPath::Threads)
    return emitOpError("can be in flight only as a copy by threads");
  return verifyCopy(*this);
}

int64_t BufferedStoreOp::getBufferBytes() {
  if (auto tile = dyn_cast<SharedType>(getBuffer().getType()))
    return tile.getLayout().getBytes();
  auto alloc = getBuffer().getDefiningOp<AllocOp>();
  return alloc ? alloc.getBytesAttr().getInt() : 0;
}

LogicalResult BufferedStoreOp::verify() {
  if (!getStoreBox(getValue().getType(), getInnerAxis(*this)))
    return emitOpError("needs a layout in which each warp holds whole boxes");
  if (getPath() == CopyPath::Stream)
    return emitOpError("cannot be a stream");
  if (isAddingStore(*this) &&
      (getPath() != CopyPath::Engine || !canEngineAdd(getValue().getType().getElementType())))
    return emitOpError("can add only f16, bf16 or f32, and only by the engine");
  if (getPath() == CopyPath::Engine &&
      !(tile::isAligned(getArray().getType()) && getContiguousAxis(*this)))
    return emitOpError("needs, for the engine, an aligned array with unit stride along the tile");
  return success();
}

LogicalResult ConvertOp::verify() {
  const RegisterLayout &from = getLayout(getSource().getType()), &to = getLayout(getType());
  for (Hardware hardware : {Hardware::Lane, Hardware::Warp})
    if (from.count(hardware) != to.count(hardware))
      return emitOpError("needs two layouts of the same lanes and warps");
  if (classifyConversion(from, to) == Conversion::SharedMemory)
    return emitOpError("cannot move elements between warps; use tilegpu.stage and tilegpu.read");
  return success();
}

LogicalResult PartialReduceOp::verify() {
  SmallVector<int64_t> shape(getSource().getType().getShape());
  if (getAxis() >= shape.size())
    return emitOpError("has no axis ") << getAxisAttr().getInt() << " to reduce";
  auto axis = static_cast<int>(getAxis());
  RegisterLayout layout = getLayout(getSource().getType()).reduceInWarps(axis);
  shape[axis] = layout.getExtent(axis);
  Type expected = withLayout(RankedTensorType::get(shape, getType().getElementType()), layout);
  return getType() == expected ? success() : emitOpError("needs the result type ") << expected;
}

template <typename Op>
static LogicalResult verifyOperands(Op op, ShapedType acc, TypeRange scales = {}) {
  auto get = [](Value operand, bool transposed) {
    auto type = cast<ShapedType>(operand.getType());
    SmallVector<int64_t> shape(type.getShape());
    if (transposed)
      std::ranges::reverse(shape);
    return RankedTensorType::get(shape, type.getElementType());
  };
  return tile::verifyDot(op, get(op.getA(), op.getTransposeA()), get(op.getB(), op.getTransposeB()),
                         acc, scales);
}

LogicalResult MmaOp::verify() {
  RankedTensorType acc = getAccumulatorType();
  if (getAcc().getType() != acc && getAcc().getType() != getType())
    return emitOpError("needs an accumulator of the result's type");
  if (failed(verifyOperands(*this, acc)))
    return failure();
  if (!isMatrixElement(getB().getType().getElementType()))
    return emitOpError("needs operands of i8, or of floats of up to 32 bits");
  if (getTransposeA() && !isa<SharedType>(getA().getType()))
    return emitOpError("can transpose only an operand in shared memory");
  return success();
}

LogicalResult TensorDotOp::verify() {
  if (failed(verifyOperands(*this, getAccumulatorType(), getScales().getTypes())))
    return failure();
  if (!isMatrixElement(getB().getType().getElementType()))
    return emitOpError("needs operands of i8, or of floats of up to 32 bits");
  if (getTransposeA() && !isa<SharedType>(getA().getType()))
    return emitOpError("can transpose only an operand in shared memory");
  return success();
}

/// A tile in tensor memory has one layout, in which it is written, summed and read.
static LogicalResult verifyTmem(Operation *op, Value stored, Type tile) {
  auto type = dyn_cast_if_present<TmemType>(stored ? stored.getType() : Type());
  if (!type || type.getValue() == tile)
    return success();
  return op->emitOpError("needs ") << type.getValue() << ", which is what that tensor memory holds";
}

LogicalResult OpenOp::verify() { return verifyTmem(*this, getPlace(), getType().getValue()); }
LogicalResult StageOp::verify() { return verifyTmem(*this, getResult(), getSource().getType()); }
LogicalResult ReadOp::verify() { return verifyTmem(*this, getSource(), getType()); }
LogicalResult WriteOp::verify() {
  return verifyTmem(*this, getDestination(), getSource().getType());
}

LogicalResult OperandOp::verify() {
  auto source = cast<ShapedType>(getSource().getType());
  int64_t other = 1 - getAxisAttr().getInt();
  if (source.getRank() != 2 || getType().getRank() != 2 ||
      source.getDimSize(other ^ int{getTransposed()}) != getType().getDimSize(other))
    return emitOpError("needs tiles of rank 2 that agree on the axis that is not cut");
  return success();
}

LogicalResult WarpDotOp::verify() {
  if (!isMatrixElement(getB().getType().getElementType()))
    return emitOpError("needs operands of i8, or of floats of up to 32 bits");
  return tile::verifyDot(*this, getA().getType(), getB().getType(), getType());
}

LogicalResult FmaDotOp::verify() { return verifyOperands(*this, getType()); }

LogicalResult PeekOp::verify() {
  if (std::cmp_not_equal(getOffsets().size(), getArray().getType().getRank()))
    return emitOpError("needs one offset for each axis of the array");
  return success();
}

LogicalResult PickOp::verify() {
  auto fits = [&](Type type) {
    Type element = getElementTypeOrSelf(type);
    return (element.isIndex() || element.isInteger(32)) && type == getType().clone(element);
  };
  if (getIndices().size() != getSource().getType().getShape().size() ||
      !llvm::all_of(getIndices().getTypes(), fits))
    return emitOpError("needs, for each axis of the source, a tile of i32 or index with the "
                       "result's shape and layout");
  return success();
}

LogicalResult ArrayOp::verify() { return tile::verifyOnChip(*this, getType()); }

LogicalResult FillOp::verify() { return tile::verifyOnChip(*this, getArray().getType()); }
