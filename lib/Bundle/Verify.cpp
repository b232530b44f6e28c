// Checks a bundle's indices and kinds, so that the runtime can follow them unchecked.

#include "raddle/Bundle/Bundle.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace raddle::bundle {
namespace {

Status verifyParameter(const Parameter &parameter) {
  if (!parameter.isArray() && (parameter.getRank() != 0 || parameter.written))
    return makeError("a scalar has extents or is written");
  if (std::ranges::any_of(parameter.extents, [](int64_t extent) { return extent < dynamicExtent; }))
    return makeError("an extent is negative");
  if (parameter.unitStrideAxis < -1 || parameter.unitStrideAxis >= std::ssize(parameter.extents))
    return makeError("the unit-stride axis ", parameter.unitStrideAxis, " does not exist");
  return {};
}

class PlanVerifier {
public:
  explicit PlanVerifier(const std::vector<Parameter> &parameters) : parameters(parameters) {}

  Status check(const Target &target) const {
    for (const Module &module : target.modules)
      if (module.ptx.empty() && module.cubin.empty())
        return makeError("a module holds no code");
    RADDLE_TRY(check(target.workspaceBytes));
    for (const Expr::Node &node : target.workspaceBytes.getNodes())
      if (node.op == Expr::Op::ResidentClusters)
        return makeError("the workspace size uses the resident clusters of no variant");
    for (const Launch &launch : target.launches) {
      if (launch.variants.empty())
        return makeError("a launch has no variant");
      for (const Variant &variant : launch.variants)
        if (Status status = check(variant, target); !status)
          return makeError("variant '", variant.name, "': ", status.message());
    }
    return {};
  }

private:
  Status check(const Variant &variant, const Target &target) const {
    if (variant.module >= target.modules.size())
      return makeError("module ", variant.module, " does not exist");
    if (variant.entry.empty())
      return makeError("it names no entry");
    if (variant.threads == 0 || variant.clusterSize == 0)
      return makeError("it has no threads or a cluster of no blocks");
    for (const Condition &condition : variant.conditions)
      RADDLE_TRY(check(condition.holds));
    for (const Expr &blocks : variant.grid)
      RADDLE_TRY(check(blocks));
    for (const KernelArgument &argument : variant.arguments)
      RADDLE_TRY(std::visit([&](const auto &each) { return this->check(each); }, argument));
    return {};
  }

  Status check(const PointerArgument &argument) const { return checkArray(argument.parameter); }
  Status check(const ScalarArgument &argument) const { return checkScalar(argument.parameter); }
  Status check(const WorkspaceArgument &argument) const { return check(argument.byteOffset); }

  Status check(const ExprArgument &argument) const {
    if (argument.type != ElementType::I32 && argument.type != ElementType::I64)
      return makeError("a computed argument is ", getName(argument.type), ", not i32 or i64");
    return check(argument.value);
  }

  Status check(const TensorMapArgument &map) const {
    RADDLE_TRY(checkArray(map.parameter));
    size_t rank = parameters[map.parameter].getRank();
    if (rank < 1 || rank > 5)
      return makeError("a tensor map has rank ", rank, ", not 1 to 5");
    std::vector<uint32_t> axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    if (!std::ranges::is_permutation(map.axes, axes))
      return makeError("a tensor map does not name each axis of its array once");
    if (map.box.size() != rank ||
        std::ranges::any_of(map.box, [](uint32_t extent) { return extent < 1 || extent > 256; }))
      return makeError("a tensor map's box needs an extent of 1 to 256 for each axis");
    if (!std::set<uint32_t>{0, 32, 64, 128}.contains(map.swizzleBytes))
      return makeError("a tensor map has a swizzle of ", map.swizzleBytes, " bytes");
    return {};
  }

  Status check(const Expr &expr) const {
    for (const Expr::Node &node : expr.getNodes()) {
      if (node.op == Expr::Op::Scalar) {
        RADDLE_TRY(checkScalar(node.parameter));
        if (isFloat(parameters[node.parameter].type))
          return makeError("an expression reads the float parameter ", node.parameter);
      } else if (node.op == Expr::Op::Address) {
        RADDLE_TRY(checkArray(node.parameter));
      } else if (node.op == Expr::Op::Extent || node.op == Expr::Op::Stride) {
        RADDLE_TRY(checkArray(node.parameter));
        if (node.axis >= parameters[node.parameter].getRank())
          return makeError("parameter ", node.parameter, " has no axis ", node.axis);
      }
    }
    return {};
  }

  Status checkArray(uint32_t index) const {
    if (index >= parameters.size() || !parameters[index].isArray())
      return makeError("parameter ", index, " is not an array");
    return {};
  }

  Status checkScalar(uint32_t index) const {
    if (index >= parameters.size() || parameters[index].isArray())
      return makeError("parameter ", index, " is not a scalar");
    return {};
  }

  const std::vector<Parameter> &parameters;
};

} // namespace

Status verify(const Bundle &bundle) {
  for (size_t i = 0; i < bundle.parameters.size(); ++i)
    if (Status status = verifyParameter(bundle.parameters[i]); !status)
      return makeError("parameter ", i, ": ", status.message());
  if (bundle.targets.empty())
    return makeError("it holds code for no target");
  std::set<std::string_view> names;
  for (const Target &target : bundle.targets) {
    if (!names.insert(target.name).second)
      return makeError("target ", target.name, " appears twice");
    if (Status status = PlanVerifier(bundle.parameters).check(target); !status)
      return makeError("target ", target.name, ": ", status.message());
  }
  return {};
}

} // namespace raddle::bundle
