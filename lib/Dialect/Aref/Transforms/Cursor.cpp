// Carries a slot and a phase through loops and conditions.

#include "Cursor.h"

#include "raddle/Support/Int.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;

/// Lowers one op, given the state before it, and returns the state after.
using Step = function_ref<SmallVector<Value>(Operation *, ValueRange)>;

/// Runs `step` on each of `sites` in `block`, in order, and carries the state through the loops
/// and conditions around them.
static SmallVector<Value> thread(Block &block, ArrayRef<Operation *> sites, ValueRange initial,
                                 Step step) {
  SmallVector<Value> state(initial);
  IRRewriter rewriter(block.getParentOp()->getContext());
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (llvm::is_contained(sites, &op)) {
      state = step(&op, state);
      continue;
    }
    if (llvm::none_of(sites, [&](Operation *site) { return op.isAncestor(site); }))
      continue;

    // A copy of the op, with more results, takes over its regions.
    OperationState extended(op.getLoc(), op.getName(), op.getOperands(), op.getResultTypes(),
                            op.getAttrDictionary().getValue());
    extended.addTypes(ValueRange(state).getTypes());
    if (isa<scf::ForOp>(op))
      extended.addOperands(state);
    for (Region &region : op.getRegions())
      extended.addRegion()->takeBody(region);
    rewriter.setInsertionPoint(&op);
    Operation *wider = rewriter.create(extended);
    rewriter.replaceOp(&op, wider->getResults().drop_back(state.size()));

    for (Region &region : wider->getRegions()) {
      scf::IfOp::ensureTerminator(region, rewriter, wider->getLoc());
      SmallVector<Value> inner = state;
      if (isa<scf::ForOp>(wider))
        for (Value &value : inner)
          value = region.addArgument(value.getType(), wider->getLoc());
      inner = thread(region.front(), sites, inner, step);
      Operation *yield = region.front().getTerminator();
      yield->insertOperands(yield->getNumOperands(), inner);
    }
    state = llvm::to_vector_of<Value>(wider->getResults().take_back(state.size()));
  }
  return state;
}

void aref::threadCursor(ParallelOp parallel, Value handle, StringRef opName, int64_t depth,
                        function_ref<void(Operation *, Value, Value)> lower) {
  for (Region &role : parallel.getBodies()) {
    SmallVector<Operation *> sites;
    for (Operation *user : handle.getUsers())
      if (user->getName().getStringRef() == opName &&
          getEnclosingRole(user) == role.getRegionNumber())
        sites.push_back(user);
    if (sites.empty())
      continue;
    auto start = ImplicitLocOpBuilder::atBlockBegin(handle.getLoc(), &role.front());
    Value zero = Int::i32(start, 0);
    thread(role.front(), sites, {zero, zero}, [&](Operation *op, ValueRange state) {
      lower(op, state[0], state[1]);
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      Int next = Int(builder, state[0]) + 1, phase(builder, state[1]);
      if (depth == 1)
        return SmallVector<Value>{zero, phase ^ 1};
      Int wraps = next.equals(depth);
      return SmallVector<Value>{wraps.select(Int(builder, zero), next),
                                wraps.select(phase ^ 1, phase)};
    });
    for (Operation *site : sites)
      site->erase();
  }
}
