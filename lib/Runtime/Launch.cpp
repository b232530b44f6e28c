// Chooses each launch's variant, packs its arguments and queues it.

#include "LaunchConfig.h"
#include "Planner.h"
#include "TensorMap.h"
#include "raddle/Runtime/Function.h"

#include <bit>

namespace raddle::runtime {
namespace {

using bundle::concat;
using bundle::makeError;

/// Holds any kernel argument. The driver copies as many bytes as the parameter has, so a narrow
/// value is the start of the first word.
using Slot = cuda::TensorMap;
static_assert(std::endian::native == std::endian::little);

/// Writes each kind of kernel argument into `slot`.
struct Packer {
  const cuda::Api &api;
  const Planner &planner;
  std::span<const Argument> arguments;
  Workspace workspace;
  Slot &slot;

  Status store(uint64_t bits) const {
    slot.opaque[0] = bits;
    return {};
  }

  Status operator()(const bundle::PointerArgument &plan) const {
    return store(arguments[plan.parameter].value);
  }

  Status operator()(const bundle::ScalarArgument &plan) const {
    const Argument &scalar = arguments[plan.parameter];
    return store(scalar.type == bundle::ElementType::I1 ? (scalar.value & 0xff) != 0
                                                        : scalar.value);
  }

  Status operator()(const bundle::ExprArgument &plan) const {
    Result<int64_t> value = planner.getValue(plan);
    RADDLE_TRY(value);
    return store(*value);
  }

  Status operator()(const bundle::TensorMapArgument &plan) const {
    return encodeTensorMap(api, plan, arguments[plan.parameter], slot);
  }

  Status operator()(const bundle::WorkspaceArgument &plan) const {
    Result<int64_t> offset = planner.evaluate(plan.byteOffset);
    RADDLE_TRY(offset);
    if (static_cast<uint64_t>(*offset) > workspace.bytes)
      return makeError("the launch plan points outside the workspace, at byte ", *offset);
    return store(workspace.address + *offset);
  }
};

Result<size_t> measureWorkspace(const bundle::Target &target, std::span<const Argument> bound) {
  Result<int64_t> bytes = Planner(bound).evaluate(target.workspaceBytes);
  RADDLE_TRY(bytes);
  if (*bytes < 0)
    return makeError("the launch plan asks for a workspace of ", *bytes, " bytes");
  return static_cast<size_t>(*bytes);
}

std::string listSkipped(const Choice &choice) {
  std::string text;
  for (const auto &[name, condition] : choice.skipped)
    text += concat(text.empty() ? "" : "; ", "'", name, "' requires: ", condition);
  return text;
}

} // namespace

/// One launch with everything evaluated.
struct Function::Call {
  const bundle::Variant *variant;
  cuda::Function kernel;
  std::array<unsigned, 3> grid;
  std::vector<Slot> slots;
};

std::string Choice::describe() const {
  return concat("variant '", name, "' runs", skipped.empty() ? "" : ", because ",
                listSkipped(*this));
}

Result<Choice> Function::choose(size_t launch, std::span<const Argument> bound) const {
  Choice choice;
  for (const bundle::Variant &variant : target.launches[launch].variants) {
    Planner planner(bound, kernels[launch][choice.index].residentClusters);
    Result<const bundle::Condition *> failed = planner.findFailedCondition(variant);
    RADDLE_TRY(failed);
    if (!*failed) {
      choice.name = variant.name;
      return choice;
    }
    choice.skipped.emplace_back(variant.name, (*failed)->text);
    ++choice.index;
  }
  return makeError("no variant accepts these arguments: ", listSkipped(choice));
}

Result<Function::Call> Function::prepare(size_t launch, std::span<const Argument> bound,
                                         Workspace workspace) const {
  Result<Choice> choice = choose(launch, bound);
  RADDLE_TRY(choice);
  const bundle::Variant &variant = target.launches[launch].variants[choice->index];
  const Kernel &kernel = kernels[launch][choice->index];
  Planner planner(bound, kernel.residentClusters);
  Result<std::array<unsigned, 3>> grid = planner.getGrid(variant);
  RADDLE_TRY(grid);

  Call call{&variant, kernel.handle, *grid, {}};
  if (call.grid[0] == 0)
    return call;
  call.slots.resize(variant.arguments.size());
  for (size_t i = 0; i < call.slots.size(); ++i)
    RADDLE_TRY(std::visit(Packer{device->getApi(), planner, bound, workspace, call.slots[i]},
                          variant.arguments[i]));
  return call;
}

Result<size_t> Function::getWorkspaceBytes(std::span<const Argument> arguments) const {
  Result<std::vector<Argument>> bound = bindArguments(parameters, arguments);
  RADDLE_TRY(bound);
  return measureWorkspace(target, *bound);
}

Result<std::vector<Choice>> Function::explain(std::span<const Argument> arguments) const {
  Result<std::vector<Argument>> bound = bindArguments(parameters, arguments);
  RADDLE_TRY(bound);
  std::vector<Choice> choices;
  for (size_t launch = 0; launch < target.launches.size(); ++launch) {
    Result<Choice> choice = choose(launch, *bound);
    RADDLE_TRY(choice);
    choices.push_back(std::move(*choice));
  }
  return choices;
}

Status Function::launch(std::span<const Argument> arguments, Workspace workspace,
                        cuda::Stream stream) const {
  Result<std::vector<Argument>> bound = bindArguments(parameters, arguments);
  RADDLE_TRY(bound);
  Result<size_t> needed = measureWorkspace(target, *bound);
  RADDLE_TRY(needed);
  if (*needed > workspace.bytes)
    return makeError("the call needs a workspace of ", *needed, " bytes, but got ",
                     workspace.bytes);
  if (*needed > 0 && (workspace.address == 0 || workspace.address % 256 != 0))
    return makeError("the workspace is null or not 256-byte aligned");

  Device::Scope scope(*device);
  std::vector<Call> calls;
  for (size_t launch = 0; launch < target.launches.size(); ++launch) {
    Result<Call> call = prepare(launch, *bound, workspace);
    RADDLE_TRY(call);
    if (call->grid[0] != 0)
      calls.push_back(std::move(*call));
  }

  const cuda::Api &api = device->getApi();
  for (Call &call : calls) {
    std::vector<void *> pointers(call.slots.size());
    for (size_t i = 0; i < pointers.size(); ++i)
      pointers[i] = &call.slots[i];
    cuda::ClusterAttribute cluster;
    cuda::LaunchConfig config = makeLaunchConfig(*call.variant, call.grid, stream, cluster);
    if (cuda::Code code = api.launchKernelEx(&config, call.kernel, pointers.data(), nullptr))
      return api.check(code, concat("launching '", call.variant->entry, "'"));
  }
  return {};
}

} // namespace raddle::runtime
