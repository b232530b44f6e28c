// Divides the block's registers among its roles.

#include "Partition.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

/// `budgets` has what each role needs if it only copies; one that computes takes a share of what is
/// left.
static SmallVector<int64_t> divide(func::FuncOp kernel, const Target &target,
                                   SmallVector<std::optional<int64_t>> budgets) {
  SmallVector<RoleAttr> roles = getRoles(kernel);
  const RegisterFile &file = target.registers;
  // Copying threads that spill are slow, but accumulators that do not fit are an error.
  int64_t accumulators = 0;
  kernel.walk([&](MmaOp dot) {
    accumulators =
        std::max(accumulators, getLayout(dot.getAccumulatorType()).count(Hardware::Register));
  });
  if (accumulators + file.reserve + file.copyBudget > file.perThread)
    std::ranges::replace(budgets, file.copyBudget, file.engineBudget);

  std::optional<unsigned> pinned = getMapping(kernel).getRegisters();
  for (std::optional<int64_t> &budget : budgets)
    if (budget && budget != file.dotBudget && pinned)
      budget = file.reserve;

  int64_t groups = 0, sharers = 0, taken = 0;
  for (auto [role, budget] : llvm::zip(roles, budgets)) {
    if (role.getRegisters())
      budget = *role.getRegisters();
    groups += role.getGroups();
    sharers += budget ? 0 : role.getGroups();
    taken += budget.value_or(0) * role.getGroups();
  }
  int64_t entry = target.getEntryRegisters(groups);
  // With as many registers as a thread can have, or nobody to give them to, budgets stay as is.
  bool rebalance = pinned || (entry < file.perThread && sharers && sharers < groups);
  int64_t share = sharers ? std::min((entry * groups - taken) / sharers, file.perThread) : 0;
  share = pinned ? *pinned : std::max(share / file.step * file.step, file.reserve);

  int64_t spare = std::max<int64_t>(entry * groups - taken - share * sharers, 0);

  SmallVector<int64_t> result;
  for (auto [role, budget] : llvm::zip(roles, budgets)) {
    // What does not divide among the roles that compute goes to the first that copies.
    if (budget && !role.getRegisters())
      *budget = std::min(entry, *budget + std::exchange(spare, 0) / role.getGroups() / file.step *
                                              file.step);
    result.push_back(role.getRegisters().value_or(rebalance ? budget.value_or(share) : entry));
  }
  return result;
}

int64_t aref::getComputeRegisters(func::FuncOp kernel, const Cast &cast, const Target &target) {
  int64_t loader = target.registers.engineBudget;
  kernel.walk([&](FetchOp fetch) {
    if (fetch.getPath() == CopyPath::Threads)
      loader = target.registers.copyBudget;
  });
  SmallVector<std::optional<int64_t>> budgets(cast.loads, loader);
  budgets.append(cast.multiplies, target.registers.dotBudget);
  budgets.append(cast.computers, std::nullopt);
  return divide(kernel, target, budgets).back();
}

void aref::assignRegisters(func::FuncOp kernel, const Target &target) {
  SmallVector<RoleAttr> roles = getRoles(kernel);
  const RegisterFile &file = target.registers;
  SmallVector<std::optional<int64_t>> budgets(roles.size(), file.engineBudget);
  kernel.walk([&](Operation *op) {
    std::optional<unsigned> role = getPlace(op).role;
    if (!role || !budgets[*role])
      return;
    auto fetch = dyn_cast<FetchOp>(op);
    if (drivesMatrixUnit(op))
      budgets[*role] = std::max(*budgets[*role], file.dotBudget);
    else if (!fetch && !servesFetch(op))
      budgets[*role].reset();
    else if (!fetch || fetch.getPath() == CopyPath::Threads)
      budgets[*role] = file.copyBudget;
  });

  SmallVector<Attribute> result;
  for (auto [role, registers] : llvm::zip(roles, divide(kernel, target, budgets)))
    result.push_back(RoleAttr::get(kernel.getContext(), role.getGroups(), registers));
  kernel->setAttr(kRolesAttr, ArrayAttr::get(kernel.getContext(), result));
}
