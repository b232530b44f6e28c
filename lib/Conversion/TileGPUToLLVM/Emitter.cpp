// Thread coordinates, shared addresses, and the packing of elements.

#include "raddle/Conversion/TileGPUToLLVM/Vendor.h"
#include "raddle/Dialect/Aref/IR/Aref.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace raddle;

Point raddle::operator+(const Point &point, ArrayRef<int64_t> shift) {
  Point sum;
  for (auto [a, b] : llvm::zip_equal(point, shift))
    sum.push_back(a + b);
  return sum;
}

Point raddle::operator+(const Point &a, const Point &b) {
  Point sum;
  for (auto [x, y] : llvm::zip_equal(a, b))
    sum.push_back(x + y);
  return sum;
}

bool raddle::isPacked(Type element, int64_t count) {
  return isa<Float16Type, BFloat16Type>(element) && count % 2 == 0;
}

Type raddle::lowerElement(Type type) {
  if (tile::isFloat8(type))
    return IntegerType::get(type.getContext(), 8);
  return type.isIndex() ? IntegerType::get(type.getContext(), 64) : type;
}

Emitter::Emitter(const KernelState &kernel, Operation *op, const OpBuilder &builder)
    : ImplicitLocOpBuilder(op->getLoc(), builder), kernel(kernel), target(kernel.target),
      vendor(kernel.vendor) {
  if (std::optional<unsigned> role = aref::getEnclosingRole(op)) {
    auto parallel = op->getParentOfType<aref::ParallelOp>();
    firstWarp = parallel.getGroupsBefore(*role) * target.warpsPerGroup;
    warps = parallel.getRole(*role).getGroups() * target.warpsPerGroup;
  }
}

Value Emitter::getZero(Type type) {
  return arith::ConstantOp::create(*this, getZeroAttr(lowerElement(type)));
}

void Emitter::when(Value condition, function_ref<void()> body) {
  auto branch = scf::IfOp::create(*this, condition);
  InsertionGuard guard(*this);
  setInsertionPoint(branch.thenYield());
  body();
}

SmallVector<Value> Emitter::when(Value condition, ValueRange otherwise,
                                 function_ref<SmallVector<Value>()> body) {
  auto branch = scf::IfOp::create(*this, otherwise.getTypes(), condition, /*addThenBlock=*/true,
                                  /*addElseBlock=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(*this, otherwise);
  setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(*this, body());
  return llvm::to_vector_of<Value>(branch.getResults());
}

Point Emitter::getPoint(const RegisterLayout &layout, Hardware hardware) {
  Int index = hardware == Hardware::Lane ? getLane() : getWarp();
  Point point(layout.getRank(), i32(0));
  for (PlacedDigit d : layout.getPlacedDigits())
    if (d.hardware == hardware && d.axis != kReplicated)
      point[d.axis] = point[d.axis] + index / d.hardwareStride % d.size * d.axisStride;
  return point;
}

Point Emitter::getOrigin(const RegisterLayout &layout) {
  return getPoint(layout, Hardware::Warp) + getPoint(layout, Hardware::Lane);
}

Int Emitter::isOwner(const RegisterLayout &layout) {
  Int owner = getTrue();
  for (PlacedDigit d : layout.getPlacedDigits()) {
    if (d.axis == kReplicated) {
      Int index = d.hardware == Hardware::Lane ? getLane() : getWarp();
      owner = (index / d.hardwareStride % d.size).equals(0) & owner;
    }
  }
  return owner;
}

Int Emitter::isInside(const RegisterLayout &layout, ArrayRef<int64_t> shape, const Point &point) {
  Int inside = getTrue();
  for (int axis = 0; axis < layout.getRank(); ++axis)
    if (layout.getExtent(axis) > shape[axis])
      inside = point[axis].below(shape[axis]) & inside;
  return inside;
}

Value Emitter::getSharedPointer(Value offset) {
  return LLVM::GEPOp::create(*this, kernel.sharedBase.getType(), getI8Type(), kernel.sharedBase,
                             ValueRange(offset));
}

Int Emitter::permute(const SharedLayout &layout, Int offset) {
  if (int64_t mask = layout.getSwizzleMask())
    return offset ^ ((offset >> SharedLayout::kSwizzleShift) & mask);
  Int result = offset;
  for (auto [bit, mask] : llvm::enumerate(layout.swizzle))
    result = result ^ offset / (kBankLineBytes << bit) % 2 * mask;
  return result;
}

Int Emitter::getSharedOffset(const SharedLayout &layout, const Point &point) {
  Int offset = i32(0);
  for (StridedDigit d : layout.getDigits()) {
    Int digit = point[d.axis] / d.axisStride;
    if (d.axisStride * d.size < layout.extents[d.axis])
      digit = digit % d.size;
    offset = offset + digit * d.byteStride;
  }
  return permute(layout, offset);
}

Value Emitter::getSharedPointer(Value tile, const SharedLayout &layout, const Point &point) {
  return getSharedPointer(getSharedOffset(layout, point) + tile);
}

SmallVector<Value> Emitter::unpack(ValueRange registers) {
  SmallVector<Value> elements;
  for (Value reg : registers) {
    if (auto pair = dyn_cast<VectorType>(reg.getType()))
      llvm::append_range(elements, fromVector(reg, pair.getElementType()));
    else
      elements.push_back(reg);
  }
  return elements;
}

SmallVector<Value> Emitter::pack(ValueRange elements) {
  if (!isPacked(elements.front().getType(), static_cast<int64_t>(elements.size())))
    return elements;
  SmallVector<Value> pairs;
  for (size_t first = 0; first < elements.size(); first += 2)
    pairs.push_back(toVector(elements.slice(first, 2)));
  return pairs;
}

Value Emitter::toVector(ValueRange elements) {
  Type type = elements.front().getType();
  bool isBit = type.isInteger(1);
  Value vector = LLVM::PoisonOp::create(
      *this, VectorType::get(static_cast<int64_t>(elements.size()), isBit ? getI8Type() : type));
  for (auto [index, element] : llvm::enumerate(elements))
    vector = LLVM::InsertElementOp::create(
        *this, vector, isBit ? Value((*this)(element).to(getI8Type())) : element,
        i32(static_cast<int64_t>(index)));
  return vector;
}

SmallVector<Value> Emitter::fromVector(Value vector, Type element) {
  SmallVector<Value> elements;
  for (int64_t index : llvm::seq(cast<VectorType>(vector.getType()).getNumElements())) {
    Value value = LLVM::ExtractElementOp::create(*this, vector, i32(index));
    elements.push_back(element.isInteger(1) ? Value((*this)(value).equals(0) ^ getTrue()) : value);
  }
  return elements;
}

SmallVector<Value> Emitter::toWords(ValueRange registers) {
  size_t perWord = registers.front().getType().isInteger(8) ? 4 : 1;
  SmallVector<Value> words;
  for (; !registers.empty(); registers = registers.drop_front(perWord))
    words.push_back(bitcast(
        perWord == 1 ? registers.front() : toVector(registers.take_front(perWord)), getI32Type()));
  return words;
}

Value Emitter::bitcast(Value value, Type type) {
  return value.getType() == type ? value : LLVM::BitcastOp::create(*this, type, value);
}

Value Emitter::shuffle(Value value, Value lane) {
  Type type = value.getType(), word = getI32Type();
  unsigned bits = type.getIntOrFloatBitWidth();
  if (bits <= 32) {
    Type integer = getIntegerType(bits);
    Value moved = vendor.shuffle(*this, (*this)(bitcast(value, integer)).to(word), lane);
    return bitcast((*this)(moved).to(integer), type);
  }
  SmallVector<Value> words = fromVector(bitcast(value, VectorType::get(bits / 32, word)), word);
  for (Value &part : words)
    part = vendor.shuffle(*this, part, lane);
  return bitcast(toVector(words), type);
}
