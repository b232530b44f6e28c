// Lowers the ops that work on registers alone: elementwise ops, shapes, reductions, conversions.

#include "Parts.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

#include <array>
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

Results raddle::lowerElementwise(Operation *op, ArrayRef<ValueRange> operands, Emitter &e) {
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

/// Rounding in pairs takes half the instructions, and LLVM cannot then part the two halves.
static Results lowerNarrowing(arith::TruncFOp op, Operands<arith::TruncFOp> in, Emitter &e) {
  Type element = getElementTypeOrSelf(op.getType());
  ValueRange wide = in.getIn();
  if (!wide.front().getType().isF32() || !isPacked(element, std::ssize(wide)))
    return lowerElementwise(op, wide, e);
  Results pairs;
  for (size_t first = 0; first < wide.size(); first += 2)
    pairs.push_back(
        e.vendor.narrowPair(e, wide[first], wide[first + 1], VectorType::get(2, element)));
  return pairs;
}

static Results lowerConstant(arith::ConstantOp op, Operands<arith::ConstantOp>, Emitter &e) {
  TypedAttr value = op.getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    value = splat.getSplatValue<TypedAttr>();
  if (value.getType().isIndex())
    value = e.getI64IntegerAttr(cast<IntegerAttr>(value).getInt());
  return e.pack(Results(countRegisters(op.getType()), arith::ConstantOp::create(e, value)));
}

static Results lowerIota(tile::IotaOp op, Operands<tile::IotaOp>, Emitter &e) {
  const RegisterLayout &layout = getLayout(op.getType());
  Point origin = e.getOrigin(layout);
  Results results;
  for (int64_t reg : llvm::seq(layout.count(Hardware::Register)))
    results.push_back(
        (origin + layout.coordinateOf({reg}))[0].to(lowerElement(op.getType().getElementType())));
  return results;
}

/// The result of an op for which each thread has what it needs. `project` gives the element of the
/// source that an element of the result comes from.
static Results rename(Operation *op, ValueRange source, Emitter &e,
                      function_ref<Coordinate(Coordinate)> project) {
  Type from = op->getOperand(0).getType();
  const RegisterLayout &to = getLayout(op->getResultTypes()[0]);
  SmallVector<Value> elements = e.unpack(source), results;
  for (int64_t reg : llvm::seq(to.count(Hardware::Register)))
    results.push_back(
        elements[hasLayout(from) ? getLayout(from).positionOf(project(to.coordinateOf({reg}))).reg
                                 : 0]);
  return e.pack(results);
}

static Results lowerBroadcast(tile::BroadcastOp op, Operands<tile::BroadcastOp> in, Emitter &e) {
  return rename(op, in.getSource(), e, [&](Coordinate at) {
    for (int64_t axis : llvm::reverse(op.getAlong()))
      at.erase(at.begin() + axis);
    return at;
  });
}

static Results lowerTranspose(tile::TransposeOp op, Operands<tile::TransposeOp> in, Emitter &e) {
  return rename(op, in.getSource(), e, [&](Coordinate at) {
    Coordinate source(at.size());
    for (auto [index, axis] : llvm::zip(at, op.getPermutation()))
      source[axis] = index;
    return source;
  });
}

static Results lowerConvert(ConvertOp op, Operands<ConvertOp> in, Emitter &e) {
  const RegisterLayout &from = getLayout(op.getSource().getType()), &to = getLayout(op.getType());
  if (classifyConversion(from, to) == Conversion::Renaming)
    return rename(op, in.getSource(), e, [](Coordinate at) { return at; });

  SmallVector<Value> elements = e.unpack(in.getSource()), results;
  Point origin = e.getOrigin(to);
  for (int64_t reg : llvm::seq(to.count(Hardware::Register))) {
    Point point = origin + to.coordinateOf({reg});
    auto locate = [&](Hardware hardware) {
      Int index = e.i32(0);
      for (PlacedDigit d : from.getPlacedDigits())
        if (d.hardware == hardware && d.axis != kReplicated)
          index = index + point[d.axis] / d.axisStride % d.size * d.hardwareStride;
      return index;
    };
    // All lanes offer the same register to a shuffle, so each register wanted takes its own.
    Int lane = locate(Hardware::Lane), wanted = locate(Hardware::Register);
    Value value;
    for (int64_t source : getSourceRegisters(from, to, reg)) {
      Value moved = e.shuffle(elements[source], lane);
      value = value ? arith::SelectOp::create(e, wanted.equals(source), moved, value) : moved;
    }
    results.push_back(value);
  }
  return e.pack(results);
}

static Value combine(tile::Reduction kind, Value a, Value b, Emitter &e) {
  using Kind = arith::AtomicRMWKind;
  // By reduction: for floats, for integers, for i1.
  static constexpr std::array<std::array<Kind, 3>, 3> kKinds = {
      {{Kind::addf, Kind::addi, Kind::addi},
       {Kind::maximumf, Kind::maxs, Kind::maxu},
       {Kind::minimumf, Kind::mins, Kind::minu}}};
  size_t column = isa<FloatType>(a.getType()) ? 0 : 1 + a.getType().isInteger(1);
  return arith::getReductionOp(kKinds[llvm::to_underlying(kind)][column], e, e.getLoc(), a, b);
}

/// Reduces over a thread's registers, and then over the lanes along the axis.
template <typename Op>
static Results lowerReduce(Op op, Operands<Op> in, Emitter &e) {
  RankedTensorType type = op.getSource().getType();
  const RegisterLayout &from = getLayout(type), &to = getLayout(op.getType());
  auto axis = static_cast<int>(op.getAxis());
  Int start = e.getOrigin(from)[axis];

  SmallVector<SmallVector<Value>> lines(to.count(Hardware::Register));
  for (auto [reg, element] : llvm::enumerate(e.unpack(in.getSource()))) {
    Coordinate at = from.coordinateOf({static_cast<int64_t>(reg)});
    Value value = element;
    if (from.getExtent(axis) > type.getDimSize(axis))
      value = arith::SelectOp::create(
          e, (start + at[axis]).below(type.getDimSize(axis)), value,
          arith::ConstantOp::create(e, tile::getIdentity(op.getKind(), value.getType())));
    if (to.getRank() < from.getRank())
      at.erase(at.begin() + axis);
    else
      at[axis] = 0;
    lines[to.positionOf(at).reg].push_back(value);
  }

  Results results;
  for (SmallVector<Value> &line : lines) {
    // A tree has a shorter chain of dependences, and less rounding error, than a running total.
    for (size_t step = 1; step < line.size(); step *= 2)
      for (size_t index = 0; index + step < line.size(); index += 2 * step)
        line[index] = combine(op.getKind(), line[index], line[index + step], e);
    Value value = line.front();
    for (PlacedDigit d : from.getPlacedDigits())
      if (d.hardware == Hardware::Lane && d.axis == axis)
        for (int64_t bit = d.hardwareStride; bit < d.hardwareStride * d.size; bit *= 2)
          value = combine(op.getKind(), value, e.shuffle(value, e.getLane() ^ bit), e);
    results.push_back(value);
  }
  return e.pack(results);
}

void raddle::addRegisterLowerings(Lowerings &lowerings) {
  lowerings.add(lowerNarrowing);
  lowerings.add(lowerConstant);
  lowerings.add(lowerIota);
  lowerings.add(lowerBroadcast);
  lowerings.add(lowerTranspose);
  lowerings.add(lowerConvert);
  lowerings.add(lowerReduce<tile::ReduceOp>);
  lowerings.add(lowerReduce<PartialReduceOp>);
}
