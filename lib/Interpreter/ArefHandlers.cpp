// The aref ops: roles interleaved at random, and the protocols of rings and turns.

#include "Machine.h"

#include "raddle/Dialect/Aref/IR/Aref.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::interpreter;

struct interpreter::Ring {
  struct Slot {
    /// The number of the put that filled the slot last.
    std::optional<size_t> filledBy;
    /// The consumers that have yet to consume the slot; it is empty at zero.
    size_t owed = 0;
    Data payload;
  };

  std::vector<Slot> slots;
  size_t consumers = 0;
  size_t puts = 0;
  /// The gets of each role so far.
  DenseMap<unsigned, size_t> gets;
};

struct interpreter::Rotation {
  ArrayRef<int64_t> roles;
  size_t passes = 0;
  bool taken = false;

  bool isAt(const Role &role) const { return roles[passes % roles.size()] == role.index; }
};

//===--- Roles --------------------------------------------------------------------------------===//

static StringRef describeWait(Operation *op) {
  if (isa<PutOp, ReserveOp>(op))
    return "an empty slot";
  return isa<GetOp>(op) ? "a full slot" : "its turn";
}

static Step reportDeadlock(ParallelOp op, const std::deque<Role> &roles) {
  InFlightDiagnostic error = op.emitError("deadlock: no role can go on");
  for (const Role &role : roles) {
    if (role.isFinished()) {
      error.attachNote(op.getLoc()) << "role " << role.index << " has finished";
      continue;
    }
    Operation *blocked = role.getNextOp();
    error.attachNote(blocked->getLoc()) << "role " << role.index << " waits in '"
                                        << blocked->getName() << "' for " << describeWait(blocked);
  }
  return Step::Fault;
}

static Step parallel(ParallelOp op, Role &parent) {
  // Bursts of very different lengths try both lockstep and one role far ahead.
  constexpr unsigned kBurstScales = 10;
  std::mt19937_64 &random = parent.machine.random;
  std::deque<Role> roles;
  for (Region &body : op.getBodies())
    roles.emplace_back(parent.machine, body.front(), body.getRegionNumber());

  // The roles that have not been found blocked or finished since any role last moved.
  SmallVector<Role *> candidates(llvm::make_pointer_range(roles));
  while (!candidates.empty()) {
    Role **role = &candidates[random() % candidates.size()];
    unsigned burst = 1U << random() % kBurstScales, steps = 0;
    for (; steps < burst && !(*role)->isFinished(); ++steps) {
      Step step = (*role)->step();
      if (step == Step::Blocked)
        break;
      if (step != Step::Done)
        return step;
    }
    if (steps == 0)
      candidates.erase(role);
    else
      candidates = SmallVector<Role *>(llvm::make_pointer_range(roles));
  }
  return llvm::all_of(roles, std::mem_fn(&Role::isFinished)) ? Step::Done
                                                             : reportDeadlock(op, roles);
}

//===--- Rings --------------------------------------------------------------------------------===//

static Step create(CreateOp op, Role &role) {
  auto ring = std::make_shared<Ring>();
  ring->slots.resize(op.getDepth());
  ring->consumers = op.getConsumers().size();
  role.set(op.getRing(), Datum{ring});
  return Step::Done;
}

static Step put(PutOp op, Role &role) {
  std::shared_ptr<Ring> ring = role.getShared<Ring>(op.getRing());
  Ring::Slot &slot = ring->slots[ring->puts % ring->slots.size()];
  if (slot.owed)
    return Step::Blocked;
  slot.owed = ring->consumers;
  role.enter(*op.getBody(), [&slot, number = ring->puts++](Data yielded) {
    slot.payload = std::move(yielded);
    slot.filledBy = number;
  });
  return Step::Done;
}

/// The places hold nothing yet.
static Step reserve(ReserveOp op, Role &role) {
  std::shared_ptr<Ring> ring = role.getShared<Ring>(op.getRing());
  if (ring->slots[ring->puts % ring->slots.size()].owed)
    return Step::Blocked;
  for (Value place : op.getPlaces())
    role.set(place, Datum{ring});
  return Step::Done;
}

static Step borrowSlot(GetOp op, Role &role) {
  std::shared_ptr<Ring> ring = role.getShared<Ring>(op.getRing());
  size_t &gets = ring->gets[role.index];
  size_t slot = gets % ring->slots.size();
  if (ring->slots[slot].filledBy != gets)
    return Step::Blocked;
  ++gets;
  auto borrow = std::make_shared<Borrow>(Borrow{ring, slot, role.index});
  role.set(op.getBorrow(), Datum{borrow});
  for (auto [value, datum] : llvm::zip_equal(op.getValues(), ring->slots[slot].payload))
    role.set(value, Datum{datum.content, borrow});
  return Step::Done;
}

static Step consumed(ConsumedOp op, Role &role) {
  std::shared_ptr<Ring> ring = role.getShared<Ring>(op.getRing());
  std::shared_ptr<Borrow> borrow = role.getShared<Borrow>(op.getBorrow());
  if (borrow->ring.lock() != ring || borrow->role != role.index)
    return fault(op.emitOpError("is given a borrow that this role did not get from this ring"));
  if (borrow->consumedAt) {
    InFlightDiagnostic error = op.emitOpError("consumes a borrow twice");
    error.attachNote(borrow->consumedAt->getLoc()) << "first consumed here";
    return Step::Fault;
  }
  for (const std::shared_ptr<Dot> &dot : role.running) {
    if (llvm::is_contained(dot->reading, borrow)) {
      InFlightDiagnostic error =
          op.emitOpError("gives back a slot that a dot may still be reading; wait for it first");
      error.attachNote(dot->op->getLoc()) << "the dot started here";
      return Step::Fault;
    }
  }
  borrow->consumedAt = op;
  --ring->slots[borrow->slot].owed;
  return Step::Done;
}

//===--- Turns --------------------------------------------------------------------------------===//

static Step turns(TurnsOp op, Role &role) {
  role.set(op.getTurns(), Datum{std::make_shared<Rotation>(Rotation{op.getRoles()})});
  return Step::Done;
}

static Step takeTurn(TakeTurnOp op, Role &role) {
  Rotation &rotation = *role.getShared<Rotation>(op.getTurns());
  if (rotation.taken || !rotation.isAt(role))
    return Step::Blocked;
  rotation.taken = true;
  return Step::Done;
}

static Step passTurn(PassTurnOp op, Role &role) {
  Rotation &rotation = *role.getShared<Rotation>(op.getTurns());
  if (!rotation.taken || !rotation.isAt(role))
    return fault(op.emitOpError("passes a turn that this role has not taken"));
  rotation.taken = false;
  ++rotation.passes;
  return Step::Done;
}

void interpreter::addArefHandlers(Handlers &handlers) {
  handlers.add(parallel);
  handlers.add(create);
  handlers.add(put);
  handlers.add(reserve);
  handlers.add(borrowSlot);
  handlers.add(consumed);
  handlers.add(turns);
  handlers.add(takeTurn);
  handlers.add(passTurn);
  handlers.addIgnored<YieldOp>();
}
