// Builds and evaluates launch-plan expressions.

#include "raddle/Bundle/Expr.h"

#include <algorithm>

namespace raddle::bundle {
namespace {

using Op = Expr::Op;
__extension__ using Wide = __int128;

Wide floorDivide(Wide a, Wide b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

/// Works in 128 bits, where no operation on two int64 values overflows.
Wide applyWide(Op op, Wide a, Wide b) {
  switch (op) {
  case Op::Add:
    return a + b;
  case Op::Sub:
    return a - b;
  case Op::Mul:
    return a * b;
  case Op::FloorDiv:
    return floorDivide(a, b);
  case Op::CeilDiv:
    return -floorDivide(-a, b);
  case Op::Rem:
    return a - floorDivide(a, b) * b;
  case Op::Min:
    return std::min(a, b);
  case Op::Max:
    return std::max(a, b);
  case Op::Eq:
    return a == b;
  case Op::Lt:
    return a < b;
  case Op::Le:
    return a <= b;
  case Op::And:
    return a != 0 && b != 0;
  default:
    return a != 0 || b != 0;
  }
}

Result<int64_t> applyChecked(Op op, const Result<int64_t> &a, const Result<int64_t> &b) {
  RADDLE_TRY(a);
  if ((op == Op::And && *a == 0) || (op == Op::Or && *a != 0))
    return int64_t{*a != 0};
  RADDLE_TRY(b);
  if (*b == 0 && (op == Op::FloorDiv || op == Op::CeilDiv || op == Op::Rem))
    return makeError("the launch plan divides by zero for these arguments");
  Wide value = applyWide(op, *a, *b);
  if (value != static_cast<int64_t>(value))
    return makeError("the launch plan overflows 64 bits for these arguments");
  return static_cast<int64_t>(value);
}

} // namespace

Expr Expr::leaf(Op op, uint32_t parameter, uint32_t axis) {
  Expr result;
  result.nodes[0] = {op, 0, parameter, axis};
  return result;
}

Expr Expr::binary(Op op, Expr a, const Expr &b) {
  a.nodes.insert(a.nodes.end(), b.nodes.begin(), b.nodes.end());
  a.nodes.push_back({op});
  return a;
}

Result<Expr> Expr::fromNodes(std::vector<Node> nodes) {
  size_t depth = 0;
  for (const Node &node : nodes) {
    if (node.isBinary() && depth < 2)
      return makeError("an operator in an expression lacks an operand");
    depth = node.isBinary() ? depth - 1 : depth + 1;
  }
  if (depth != 1)
    return makeError("an expression has ", depth, " results");
  Expr result;
  result.nodes = std::move(nodes);
  return result;
}

Result<int64_t> Expr::evaluate(const std::function<Result<int64_t>(const Node &)> &readLeaf) const {
  auto read = [&](const Node &node) {
    return node.op == Op::Constant ? Result<int64_t>(node.value) : readLeaf(node);
  };
  if (nodes.size() == 1)
    return read(nodes[0]);

  // Errors travel on the stack as values, so that `and` and `or` can drop them.
  std::vector<Result<int64_t>> stack;
  stack.reserve(nodes.size() / 2 + 1);
  for (const Node &node : nodes) {
    if (!node.isBinary()) {
      stack.push_back(read(node));
      continue;
    }
    Result<int64_t> value = applyChecked(node.op, stack[stack.size() - 2], stack.back());
    stack.pop_back();
    stack.back() = std::move(value);
  }
  return stack.back();
}

} // namespace raddle::bundle
