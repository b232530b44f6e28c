// Checks the register budgets of a kernel's roles against the chip and against their tiles.

#include "raddle/Dialect/Aref/Transforms/Costs.h"
#include "raddle/Dialect/Aref/Transforms/Schedule.h"
#include "raddle/Dialect/TileGPU/IR/Geometry.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

static LogicalResult checkBudgets(func::FuncOp kernel, ArrayRef<RoleAttr> roles, int64_t groups,
                                  const Target &target) {
  const RegisterFile &file = target.registers;
  int64_t entry = target.getEntryRegisters(groups), total = 0;
  for (auto [index, role] : llvm::enumerate(roles)) {
    int64_t budget = role.getRegisters().value_or(entry);
    total += budget * role.getGroups();
    if (budget == entry)
      continue;
    if (entry == file.perThread)
      return kernel.emitError("role ") << index << " cannot have a budget of its own: with "
                                       << groups << " groups, every thread has " << entry;
    if (budget < file.reserve || budget > file.perThread || budget % file.step)
      return kernel.emitError("role ")
             << index << " asks for " << budget << " registers, but a budget is a multiple of "
             << file.step << " from " << file.reserve << " to " << file.perThread;
  }
  // A role that asks for registers that no other gives up would wait for ever.
  if (total > entry * groups)
    return kernel.emitError("the roles ask for ")
           << total * target.getGroupThreads() << " registers, "
           << (total - entry * groups) * target.getGroupThreads() << " more than the "
           << entry * groups * target.getGroupThreads() << " that the block starts with";
  return success();
}

LogicalResult aref::checkRegisters(func::FuncOp kernel, const Target &target) {
  SmallVector<RoleAttr> roles = getRoles(kernel);
  int64_t groups = 0;
  for (RoleAttr role : roles)
    groups += role.getGroups();
  if (!target.hasRoles() && (roles.size() > 1 || llvm::any_of(roles, [&](RoleAttr role) {
                               int64_t entry = target.getEntryRegisters(groups);
                               return std::cmp_not_equal(role.getRegisters().value_or(entry),
                                                         entry);
                             })))
    return kernel.emitError("on ") << target.name << " all warps run one role, with no budget";
  if (groups > target.maxGroups)
    return kernel.emitError("the roles have ")
           << groups << " warp groups, but a block of " << target.name << " has at most "
           << target.maxGroups;
  if (failed(checkBudgets(kernel, roles, groups, target)))
    return failure();

  int64_t entry = target.getEntryRegisters(groups), reserve = target.registers.reserve;
  WalkResult result = kernel.walk([&](Operation *op) -> WalkResult {
    std::optional<unsigned> role = getEnclosingRole(op);
    if (!role)
      role = getPlace(op).role;
    if (!role || *role >= roles.size() || op->getNumResults() == 0)
      return success();
    int64_t budget = roles[*role].getRegisters().value_or(entry);
    auto tooLarge = [&](StringRef what, int64_t needed, int64_t limit) {
      return op->emitError() << what << " is too large for the registers of " << target.name
                             << ": it needs " << needed << " in each thread, " << needed - limit
                             << " more than the " << limit << " that there are with "
                             << roles[*role].getGroups() << " warp groups; use a smaller tile";
    };

    if (int64_t needed = countRegisters(op->getResultTypes()[0]) + reserve;
        isa<MmaOp, WarpDotOp>(op) && needed > budget)
      return tooLarge("this dot's accumulator", needed, budget);
    if (auto dot = dyn_cast<MmaOp>(op)) {
      RankedTensorType acc = dot.getAccumulatorType();
      // The assembler holds one instruction to the registers at entry, whatever the budget.
      int64_t n = MatrixTiling::get(target, acc, roles[*role].getGroups()).n;
      if (int64_t needed = n * target.matrix.m / target.getGroupThreads() + target.matrix.overhead;
          needed > entry)
        return tooLarge("one instruction of this dot", needed, entry);
    }
    // Other tiles are often never whole at once, and can spill, so only the hopeless are refused.
    if (Type type = op->getResultTypes()[0]; hasLayout(type))
      if (int64_t count = getLayout(type).count(Hardware::Register); count > 2 * budget)
        return tooLarge("this tile", std::max(count, countRegisters(type)), budget);
    return success();
  });
  return failure(result.wasInterrupted());
}
