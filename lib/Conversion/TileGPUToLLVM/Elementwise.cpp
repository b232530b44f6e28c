// Lowers the ops of arith and math, on tiles and on scalars, to ops on single elements.

#include "Parts.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <map>

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

static int64_t countRegisters(Type type) {
  return hasLayout(type) ? getLayout(type).count(Hardware::Register) : 1;
}

/// Truncates and saturates, NaN giving zero, where LLVM's plain casts would give poison.
static Value toInteger(Value x, Type type, bool isSigned, Emitter &e) {
  // NVPTX gets casts to i1 backwards.
  if (type.isInteger(1))
    return arith::CmpFOp::create(
        e, isSigned ? arith::CmpFPredicate::OLE : arith::CmpFPredicate::OGE, x,
        arith::ConstantOp::create(e, e.getFloatAttr(x.getType(), isSigned ? -1 : 1)));
  if (x.getType().getIntOrFloatBitWidth() < 32)
    x = arith::ExtFOp::create(e, e.getF32Type(), x);
  StringRef name = isSigned ? "llvm.fptosi.sat" : "llvm.fptoui.sat";
  return LLVM::CallIntrinsicOp::create(e, type, e.getStringAttr(name), x).getResult(0);
}

/// One op on scalars, like `op`.
static SmallVector<Value> applyOnce(Operation *op, ValueRange operands, Emitter &e) {
  auto types = llvm::map_to_vector(
      op->getResultTypes(), [](Type type) { return lowerElement(getElementTypeOrSelf(type)); });
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op)) {
    bool widens = operands[0].getType().getIntOrFloatBitWidth() < types[0].getIntOrFloatBitWidth();
    if (widens && isa<arith::IndexCastOp>(op))
      return {arith::ExtSIOp::create(e, types[0], operands[0])};
    return {e(operands[0]).to(types[0])};
  }
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return {toInteger(operands[0], types[0], isa<arith::FPToSIOp>(op), e)};

  OperationState state(e.getLoc(), op->getName(), operands, types);
  state.propertiesAttr = op->getPropertiesAsAttribute();
  if (!isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::FloorDivSIOp,
           arith::CeilDivSIOp, arith::CeilDivUIOp>(op))
    return e.OpBuilder::create(state)->getResults();
  // A zero divisor gives zero. To LLVM it would mean that this code never runs.
  Int byZero = e(operands[1]).equals(0);
  state.operands[1] = byZero.select(Int::constant(e, types[0], 1), operands[1]);
  return {byZero.select(e(e.getZero(types[0])), Value(e.OpBuilder::create(state)->getResult(0)))};
}

static Results lowerElementwise(Operation *op, ArrayRef<ValueRange> operands, Emitter &e) {
  auto inputs = llvm::map_to_vector(operands, [&](ValueRange tile) { return e.unpack(tile); });
  SmallVector<SmallVector<Value>> outputs(op->getNumResults());
  // Broadcasts leave the same values in many registers.
  std::map<SmallVector<void *>, SmallVector<Value>> known;
  for (int64_t reg : llvm::seq(countRegisters(op->getResultTypes()[0]))) {
    auto scalars = llvm::map_to_vector(
        inputs, [&](ArrayRef<Value> input) { return input[input.size() == 1 ? 0 : reg]; });
    SmallVector<Value> &results =
        known[llvm::map_to_vector<6>(scalars, [](Value v) { return v.getAsOpaquePointer(); })];
    if (results.empty())
      results = applyOnce(op, scalars, e);
    for (auto [output, result] : llvm::zip(outputs, results))
      output.push_back(result);
  }
  Results results;
  for (ArrayRef<Value> output : outputs)
    results.append(e.pack(output));
  return results;
}

/// Floats of 16 bits lie two to a register, and one instruction computes both.
static Results lowerPaired(Operation *op, ArrayRef<ValueRange> operands, Emitter &e) {
  if (!isa<VectorType>(operands[0].front().getType()))
    return lowerElementwise(op, operands, e);
  Results pairs;
  for (size_t reg : llvm::seq(operands[0].size())) {
    auto inputs = llvm::map_to_vector(operands, [&](ValueRange tile) { return tile[reg]; });
    OperationState state(e.getLoc(), op->getName(), inputs, inputs[0].getType());
    state.propertiesAttr = op->getPropertiesAsAttribute();
    pairs.push_back(e.OpBuilder::create(state)->getResult(0));
  }
  return pairs;
}

/// The elements that take the polynomial are spread evenly, so that both units stay busy.
static Results lowerExp2(math::Exp2Op op, Operands<math::Exp2Op> in, Emitter &e) {
  Results results = lowerElementwise(op, in.getOperand(), e);
  auto countMoved = [share = tile::getPolynomialShare(op)](size_t elements) {
    return static_cast<int64_t>(static_cast<double>(elements) * share);
  };
  for (auto [reg, result] : llvm::enumerate(results))
    if (countMoved(reg + 1) > countMoved(reg))
      result = exp2ByPolynomial(e, in.getOperand()[reg]);
  return results;
}

/// Cast together, the two halves of a word are seen by LLVM to be that word.
static Results lowerBitcast(arith::BitcastOp op, Operands<arith::BitcastOp> in, Emitter &e) {
  Type element = getElementTypeOrSelf(op.getType());
  ValueRange halves = in.getIn();
  if (!halves.front().getType().isInteger(16) || !isPacked(element, std::ssize(halves)))
    return lowerElementwise(op, halves, e);
  Results pairs;
  for (size_t first = 0; first < halves.size(); first += 2)
    pairs.push_back(e.bitcast(e.toVector(halves.slice(first, 2)), VectorType::get(2, element)));
  return pairs;
}

/// Converts two elements at a time. An odd one out is paired with itself.
static Results convertPairs(ArrayRef<Value> elements, Type result,
                            function_ref<Value(Value, Value)> convert, Emitter &e) {
  Results results;
  for (ArrayRef<Value> rest = elements; !rest.empty();
       rest = rest.drop_front(std::min<size_t>(2, rest.size())))
    results.append(e.fromVector(convert(rest[0], rest[rest.size() > 1]), result));
  results.truncate(elements.size());
  return results;
}

static Results extend(Results elements, Type type, Emitter &e) {
  for (Value &element : elements)
    if (element.getType() != type)
      element = arith::ExtFOp::create(e, type, element);
  return elements;
}

/// Every 8-bit float is an f16, and every f16 an f32, so the way through them rounds nothing.
static Results lowerWidening(arith::ExtFOp op, Operands<arith::ExtFOp> in, Emitter &e) {
  Type from = getElementTypeOrSelf(op.getIn()), to = getElementTypeOrSelf(op.getType());
  if (!tile::isFloat8(from))
    return lowerElementwise(op, in.getIn(), e);
  Results elements = e.unpack(in.getIn());
  if (getFloat8Family(from) == e.target.matrix.float8) {
    elements = convertPairs(
        elements, e.getF16Type(),
        [&](Value low, Value high) { return e.vendor.widenPair(e, e.toVector({low, high}), from); },
        e);
  } else if (getFloat8Family(from) != Float8::FNUZ) {
    elements = convertPairs(
        elements, e.getF16Type(),
        [&](Value low, Value high) { return widenFloat8Pair(e, low, high, from); }, e);
  } else {
    for (Value &element : elements)
      element = widenFloat8(e, element, from);
  }
  if (to.getIntOrFloatBitWidth() > 16 || to == elements.front().getType())
    return e.pack(extend(elements, to, e));
  return e.pack(convertPairs(
      extend(elements, e.getF32Type(), e), to,
      [&](Value low, Value high) { return e.vendor.narrowPair(e, low, high, to); }, e));
}

/// Rounding in pairs takes half the instructions, and LLVM cannot then part the two halves.
static Results lowerNarrowing(arith::TruncFOp op, Operands<arith::TruncFOp> in, Emitter &e) {
  Type element = getElementTypeOrSelf(op.getType());
  ValueRange wide = in.getIn();
  if (tile::isFloat8(element) && getFloat8Family(element) != e.target.matrix.float8)
    return llvm::map_to_vector(extend(e.unpack(wide), e.getF32Type(), e),
                               [&](Value x) { return narrowToFloat8(e, x, element); });
  if (tile::isFloat8(element))
    return convertPairs(
        extend(e.unpack(wide), e.getF32Type(), e), element,
        [&](Value low, Value high) { return e.vendor.narrowPair(e, low, high, element); }, e);
  if (!wide.front().getType().isF32() || !isPacked(element, std::ssize(wide)))
    return lowerElementwise(op, wide, e);
  Results pairs;
  for (size_t first = 0; first < wide.size(); first += 2)
    pairs.push_back(e.vendor.narrowPair(e, wide[first], wide[first + 1], element));
  return pairs;
}

static Results lowerConstant(arith::ConstantOp op, Operands<arith::ConstantOp>, Emitter &e) {
  TypedAttr value = op.getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    value = splat.getSplatValue<TypedAttr>();
  if (value.getType().isIndex())
    value = e.getI64IntegerAttr(cast<IntegerAttr>(value).getInt());
  if (tile::isFloat8(value.getType()))
    value = e.getIntegerAttr(e.getI8Type(), cast<FloatAttr>(value).getValue().bitcastToAPInt());
  return e.pack(Results(countRegisters(op.getType()), arith::ConstantOp::create(e, value)));
}

void raddle::addElementwiseLowerings(Lowerings &lowerings, MLIRContext *context) {
  for (RegisteredOperationName name : context->getRegisteredOperations())
    if (isa<arith::ArithDialect, math::MathDialect>(name.getDialect()))
      lowerings.add(name.getStringRef(), lowerElementwise);
  for (StringRef name : {arith::AddFOp::getOperationName(), arith::SubFOp::getOperationName(),
                         arith::MulFOp::getOperationName(), math::FmaOp::getOperationName()})
    lowerings.add(name, lowerPaired);
  lowerings.add(lowerExp2);
  lowerings.add(lowerBitcast);
  lowerings.add(lowerWidening);
  lowerings.add(lowerNarrowing);
  lowerings.add(lowerConstant);
}
