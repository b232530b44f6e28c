// Lowers the ops that work on registers alone: shapes, reductions and conversions.

#include "Parts.h"

#include "raddle/Analysis/ValueFlow.h"

#include <map>

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

static Results lowerIota(tile::IotaOp op, Operands<tile::IotaOp>, Emitter &e) {
  const RegisterLayout &layout = getLayout(op.getType());
  Point origin = e.getOrigin(layout);
  // Hoisted out of a loop, each element would take a register, unless it is a constant.
  if (getInnerLoop(op) && layout.getThreadRun(0) < layout.getExtent(0))
    origin[0] = e(e.vendor.anchor(e, origin[0]));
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

static Results lowerRemap(tile::RemapOp op, Operands<tile::RemapOp> in, Emitter &e) {
  SmallVector<Value> elements = e.unpack(in.getSource());
  std::map<std::tuple<int64_t, int64_t, int64_t>, Value> known;
  auto move = [&](RegisterMove move) {
    Value &value = known[{move.source, move.keep, move.flip}];
    if (move.staysInLane(e.target.lanes))
      return elements[move.source];
    Int lane = move.keep == e.target.lanes - 1 ? e.getLane() : e.getLane() & move.keep;
    return value = value ? value : e.shuffle(elements[move.source], lane ^ move.flip);
  };
  return e.pack(llvm::map_to_vector(
      *planRemap(op, getLayout(op.getSource().getType()), getLayout(op.getType())), move));
}

static Results lowerItem(tile::ItemOp, Operands<tile::ItemOp> in, Emitter &) {
  return in.getSource();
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
        line[index] = tile::combine(e, op.getKind(), line[index], line[index + step]);
    Value value = line.front();
    for (PlacedDigit d : from.getPlacedDigits())
      if (d.hardware == Hardware::Lane && d.axis == axis)
        for (int64_t bit = d.hardwareStride; bit < d.hardwareStride * d.size; bit *= 2)
          value = tile::combine(e, op.getKind(), value, e.shuffle(value, e.getLane() ^ bit));
    results.push_back(value);
  }
  return e.pack(results);
}

void raddle::addRegisterLowerings(Lowerings &lowerings) {
  lowerings.add(lowerIota);
  lowerings.add(lowerBroadcast);
  lowerings.add(lowerTranspose);
  lowerings.add(lowerRemap);
  lowerings.add(lowerItem);
  lowerings.add(lowerConvert);
  lowerings.add(lowerReduce<tile::ReduceOp>);
  lowerings.add(lowerReduce<PartialReduceOp>);
}
