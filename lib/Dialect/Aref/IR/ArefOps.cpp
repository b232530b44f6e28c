// Verifiers of the aref ops. They check each op alone, not the protocol that the ops follow.

#include "raddle/Dialect/Aref/IR/Aref.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace raddle::aref;

#define GET_OP_CLASSES
#include "raddle/Dialect/Aref/IR/ArefOps.cpp.inc"

LogicalResult ParallelOp::verify() {
  if (getRoles().empty() || getRoles().size() != getBodies().size())
    return emitOpError("needs at least one role, and one region for each");
  if ((*this)->getParentOfType<ParallelOp>())
    return emitOpError("cannot be inside a role");
  for (Region &body : getBodies())
    if (body.getNumArguments())
      return emitOpError("has a role with arguments");
  return success();
}

int64_t ParallelOp::getGroupsBefore(unsigned index) {
  int64_t groups = 0;
  for (unsigned role = 0; role < index; ++role)
    groups += getRole(role).getGroups();
  return groups;
}

/// Checks that `roles` are distinct roles of the `aref.parallel` beside `op`.
static LogicalResult verifyRoles(Operation *op, ArrayRef<int64_t> roles) {
  auto parallels = op->getBlock()->getOps<ParallelOp>();
  if (!llvm::hasSingleElement(parallels))
    return op->emitOpError("must be in the same block as one aref.parallel");
  auto count = static_cast<int64_t>((*parallels.begin())->getNumRegions());
  bool valid = llvm::all_of(roles, [&](int64_t role) {
    return role >= 0 && role < count && llvm::count(roles, role) == 1;
  });
  if (!valid || roles.empty())
    return op->emitOpError("needs one or more distinct roles below ") << count;
  return success();
}

LogicalResult CreateOp::verify() {
  return success(succeeded(verifyRoles(*this, getProducerAttr().getInt())) &&
                 succeeded(verifyRoles(*this, getConsumers())));
}

LogicalResult TurnsOp::verify() { return verifyRoles(*this, getRoles()); }

/// Checks that `op` is in one of `roles`, which are the `party` of its first operand.
static LogicalResult verifyParty(Operation *op, ArrayRef<int64_t> roles, StringRef party) {
  std::optional<unsigned> role = getEnclosingRole(op);
  if (!role || !llvm::is_contained(roles, *role))
    return op->emitOpError("must be in a role that is ") << party;
  return success();
}

template <typename Creator>
static Creator getCreator(Operation *op) {
  auto creator = op->getOperand(0).getDefiningOp<Creator>();
  if (!creator)
    op->emitOpError("needs the result of ") << Creator::getOperationName() << " itself";
  return creator;
}

LogicalResult PutOp::verifyRegions() {
  auto ring = getCreator<CreateOp>(*this);
  if (!ring)
    return failure();
  if (getBody()->getNumArguments())
    return emitOpError("has a body with arguments");
  if (getBody()->getTerminator()->getOperandTypes() != TypeRange(getRing().getType().getPayload()))
    return emitOpError("must yield the ring's payload");
  return verifyParty(*this, ring.getProducerAttr().getInt(), "the ring's producer");
}

LogicalResult ReserveOp::verify() {
  auto ring = getCreator<CreateOp>(*this);
  return ring ? verifyParty(*this, ring.getProducerAttr().getInt(), "the ring's producer")
              : failure();
}

static LogicalResult verifyConsumer(Operation *op) {
  auto ring = getCreator<CreateOp>(op);
  return ring ? verifyParty(op, ring.getConsumers(), "a consumer of the ring") : failure();
}

LogicalResult GetOp::verify() { return verifyConsumer(*this); }
LogicalResult ConsumedOp::verify() { return verifyConsumer(*this); }

static LogicalResult verifyTurn(Operation *op) {
  auto turns = getCreator<TurnsOp>(op);
  return turns ? verifyParty(op, turns.getRoles(), "in the rotation") : failure();
}

LogicalResult TakeTurnOp::verify() { return verifyTurn(*this); }
LogicalResult PassTurnOp::verify() { return verifyTurn(*this); }
