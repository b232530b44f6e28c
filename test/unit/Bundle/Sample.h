// The bundle that Inputs/matmul-v1.rdl holds. That file never changes.

#ifndef RADDLE_TEST_BUNDLE_SAMPLE_H
#define RADDLE_TEST_BUNDLE_SAMPLE_H

#include "raddle/Bundle/Bundle.h"

#include <fstream>
#include <iterator>

namespace raddle::bundle {

inline std::string readInput(const std::string &name) {
  std::ifstream file(INPUTS "/" + name, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

/// Runs Inputs/matmul.ptx. The tests of raddle-run and of the kit launch it.
inline Target makeRunnableTarget() {
  Expr n = Expr::extent(2, 1);
  Expr rowsAreDense =
      Expr::logicalAnd(Expr::eq(Expr::stride(1, 1), 1), Expr::eq(Expr::stride(2, 1), 1));
  Variant general{.name = "general",
                  .conditions = {{rowsAreDense, "b and c are row-major"}},
                  .entry = "matmul",
                  .threads = 32,
                  .grid = {Expr::ceilDiv(n, 32), Expr::extent(2, 0), 1},
                  .arguments = {PointerArgument{0}, PointerArgument{1}, PointerArgument{2},
                                ExprArgument{n, ElementType::I32},
                                ExprArgument{Expr::extent(0, 1), ElementType::I32},
                                ExprArgument{2 * Expr::stride(0, 0)},
                                ExprArgument{2 * Expr::stride(0, 1)}}};
  Variant dense = general;
  dense.name = "dense";
  dense.conditions.push_back({Expr::eq(Expr::stride(0, 1), 1), "a is row-major"});
  dense.arguments.back() = ExprArgument{2};
  return {"sm_80", {{readInput("matmul.ptx"), ""}}, 0, {{{dense, general}}}};
}

/// Uses every operator, and the kinds of record that the other target does not.
inline Target makeUnrunnableTarget() {
  Expr everything = Expr::address(0);
  for (auto op = int(Expr::Op::Add); op <= int(Expr::Op::Or); ++op)
    everything = Expr::binary(Expr::Op(op), everything, -op);
  Variant variant{.name = "tma",
                  .conditions = {},
                  .module = 1,
                  .entry = "kernel",
                  .threads = 384,
                  .sharedBytes = 200000,
                  .clusterSize = 2,
                  .grid = {2 * Expr::residentClusters(), 3, 4},
                  .arguments = {TensorMapArgument::whole(0, {1, 0}, {64, 128}, 128),
                                ExprArgument{everything}, ScalarArgument{2}}};
  Parameter matrix = Parameter::array(ElementType::BF16, {dynamicExtent, 8}, 1, false);
  Launch launch{
      {variant},
      "kernel",
      {matrix, matrix, Parameter::scalar(ElementType::U8), Parameter::scalar(ElementType::F32)},
      {ParameterOperand{1}, ViewOperand{ViewOperand::workspace, 16, {2, 8}, {8, 1}},
       IntegerOperand{Expr::processors()}, FloatOperand{uint64_t{1} << 62}}};
  return {.name = "sm_100a",
          .modules = {{"ptx", ""}, {"", {"\0\xff", 2}}},
          .workspaceBytes = Expr::extent(0, 0),
          .launches = {launch},
          .conditions = {{Expr::lt(47, Expr::extent(0, 0)), "a has 48 rows or more"}},
          .fills = {{ViewOperand::workspace, 16, 32}}};
}

inline Bundle makeSample() {
  Bundle bundle{"matmul", {}, {makeRunnableTarget(), makeUnrunnableTarget()}};
  for (std::string name : {"a", "b", "c"}) {
    bundle.parameters.push_back(
        Parameter::array(ElementType::BF16, {dynamicExtent, dynamicExtent}, 1, name == "c"));
    bundle.parameters.back().name = name;
  }
  return bundle;
}

} // namespace raddle::bundle

#endif // RADDLE_TEST_BUNDLE_SAMPLE_H
