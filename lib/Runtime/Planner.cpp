// Computes conditions, grids and kernel arguments from a call's arguments.

#include "Planner.h"

namespace raddle::runtime {
namespace {

using bundle::Expr;
using bundle::makeError;

int64_t readInteger(const Argument &scalar) {
  if (scalar.type == bundle::ElementType::I1)
    return (scalar.value & 0xff) != 0;
  int64_t unusedBits = 64 - 8 * getByteWidth(scalar.type);
  return static_cast<int64_t>(scalar.value << unusedBits) >> unusedBits;
}

} // namespace

Result<int64_t> Planner::evaluate(const Expr &expr) const {
  return expr.evaluate([this](const Expr::Node &leaf) -> Result<int64_t> {
    switch (leaf.op) {
    case Expr::Op::Scalar:
      return readInteger(arguments[leaf.parameter]);
    case Expr::Op::Extent:
      return arguments[leaf.parameter].extents[leaf.axis];
    case Expr::Op::Stride:
      return arguments[leaf.parameter].strides[leaf.axis];
    case Expr::Op::Address:
      return static_cast<int64_t>(arguments[leaf.parameter].value);
    default:
      return residentClusters;
    }
  });
}

Result<const bundle::Condition *>
Planner::findFailedCondition(const bundle::Variant &variant) const {
  for (const bundle::Condition &condition : variant.conditions) {
    Result<int64_t> holds = evaluate(condition.holds);
    RADDLE_TRY(holds);
    if (*holds == 0)
      return &condition;
  }
  return {nullptr};
}

Result<std::array<unsigned, 3>> Planner::getGrid(const bundle::Variant &variant) const {
  std::array<int64_t, 3> blocks{};
  std::array<unsigned, 3> grid{};
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    Result<int64_t> value = evaluate(variant.grid[axis]);
    RADDLE_TRY(value);
    if (*value <= 0)
      return grid;
    blocks[axis] = *value;
  }
  constexpr std::array<int64_t, 3> limits = {0x7fffffff, 0xffff, 0xffff};
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    if (blocks[axis] > limits[axis])
      return makeError("the grid has ", blocks[axis], " blocks along ", "xyz"[axis],
                       ", and the limit is ", limits[axis]);
    grid[axis] = blocks[axis];
  }
  if (grid[0] % variant.clusterSize != 0)
    return makeError("a grid of ", grid[0], " blocks does not divide into clusters of ",
                     variant.clusterSize);
  return grid;
}

Result<int64_t> Planner::getValue(const bundle::ExprArgument &argument) const {
  Result<int64_t> value = evaluate(argument.value);
  if (value && argument.type == bundle::ElementType::I32 && *value != static_cast<int32_t>(*value))
    return makeError("the kernel needs ", *value, " as a 32-bit integer, which it does not fit");
  return value;
}

} // namespace raddle::runtime
