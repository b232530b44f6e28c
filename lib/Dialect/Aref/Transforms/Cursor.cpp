// Carries a slot and a phase through loops and conditions.

#include "Cursor.h"

#include "raddle/Dialect/Tile/Transforms/CarriedState.h"
#include "raddle/Support/Int.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;

void aref::threadCursor(ParallelOp parallel, Value handle, StringRef opName, Slots slots,
                        function_ref<void(Operation *, Value, Value)> lower) {
  for (Region &role : parallel.getBodies()) {
    SmallVector<Operation *> sites;
    for (Operation *user : handle.getUsers())
      if ((user->getName().getStringRef() == opName ||
           (isa<ReserveOp>(user) && opName == PutOp::getOperationName())) &&
          getEnclosingRole(user) == role.getRegionNumber())
        sites.push_back(user);
    if (sites.empty())
      continue;
    auto start = ImplicitLocOpBuilder::atBlockBegin(handle.getLoc(), &role.front());
    Value first = Int::i32(start, slots.first), zero = Int::i32(start, 0);
    carryState(role.front(), sites, {first, zero}, [&](Operation *op, ValueRange state) {
      lower(op, state[0], state[1]);
      if (isa<ReserveOp>(op))
        return SmallVector<Value>(state);
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      Int next = Int(builder, state[0]) + slots.step, phase(builder, state[1]);
      if (slots.count == 1)
        return SmallVector<Value>{first, phase ^ 1};
      // Offsets, which need no phase, alternate in one instruction.
      if (slots.count == 2 && slots.step > 1)
        return SmallVector<Value>{
            Int(builder, state[0]) ^ (slots.first ^ (slots.first + slots.step)), phase};
      Int wraps = next.equals(slots.first + slots.count * slots.step);
      return SmallVector<Value>{wraps.select(Int(builder, first), next),
                                wraps.select(phase ^ 1, phase)};
    });
    for (Operation *site : sites)
      site->erase();
  }
}
