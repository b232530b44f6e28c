// The tilegpu ops for the launch, for moves between layouts, and for dots.

#include "Machine.h"
#include "Numeric/Compute.h"

#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::interpreter;
using namespace raddle::tilegpu;

/// The first to run decides the size of the launch, as the launch plan would have.
static Step gridStride(GridStrideOp op, Role &role) {
  Machine &machine = role.machine;
  if (!machine.clusters) {
    int64_t count = std::max<int64_t>(role.getInteger(op.getCount()), 1);
    machine.clusters = op.getPersistent() ? std::min(count, machine.options.clusters) : count;
  }
  role.setInteger(op.getFirst(), machine.cluster);
  role.setInteger(op.getStride(), *machine.clusters);
  return Step::Done;
}

static Step clusterRank(ClusterRankOp op, Role &role) {
  role.setInteger(op, role.machine.clusterRank);
  return Step::Done;
}

/// The result is a copy, and so outlives a borrow of the source.
template <typename Op>
static Step moveTile(Op op, Role &role) {
  role.set(op.getResult(), Datum{role.get(op->getOperand(0)).content});
  return Step::Done;
}

static Tile getOperand(Value operand, bool transposed, Role &role) {
  return transposed ? transpose(role.getTile(operand), {1, 0}) : role.getTile(operand);
}

static Step fmaDot(FmaDotOp op, Role &role) {
  role.setTile(op,
               dot(getOperand(op.getA(), op.getTransposeA(), role),
                   getOperand(op.getB(), op.getTransposeB(), role), role.getTile(op.getAcc()), {}));
  return Step::Done;
}

static Step operand(OperandOp op, Role &role) {
  Tile source = getOperand(op.getSource(), op.getTransposed(), role);
  ArrayRef<int64_t> shape = op.getType().getShape();
  std::array indices = {getCoordinates(shape, 0), getCoordinates(shape, 1)};
  for (Bits &index : indices[op.getAxis()].bits)
    index += op.getStart();
  role.setTile(op, pick(source, shape, {&indices.front(), &indices.back()}));
  return Step::Done;
}

static Step warpDot(WarpDotOp op, Role &role) {
  role.setTile(op,
               dot(role.getTile(op.getA()), role.getTile(op.getB()), role.getTile(op.getAcc()),
                   {.fast = true, .unsignedA = op.getUnsignedA(), .unsignedB = op.getUnsignedB()}));
  return Step::Done;
}

static Step openSum(OpenOp op, Role &role) {
  RankedTensorType type = op.getType().getValue();
  role.setTile(op, Tile(*getElement(type), type.getShape()));
  return Step::Done;
}

static Step tensorDot(TensorDotOp op, Role &role) {
  auto scales = [&](size_t i) {
    return op.getScales().empty() ? nullptr : &role.getTile(op.getScales()[i]);
  };
  role.setTile(op,
               dot(getOperand(op.getA(), op.getTransposeA(), role),
                   getOperand(op.getB(), op.getTransposeB(), role), role.getTile(op.getAcc()),
                   {/*fast=*/true, op.getUnsignedA(), op.getUnsignedB(), scales(0), scales(1)}));
  return Step::Done;
}

static Step mma(MmaOp op, Role &role) {
  auto started = std::make_shared<Dot>();
  started->op = op;
  auto read = [&](Value operand, bool transposed) {
    if (std::shared_ptr<Borrow> lender = role.get(operand).lender)
      started->reading.push_back(lender);
    return getOperand(operand, transposed, role);
  };
  const Tile &acc = isa<FutureType>(op.getAcc().getType())
                        ? *role.getShared<Dot>(op.getAcc())->result
                        : role.getTile(op.getAcc());
  started->result = std::make_shared<const Tile>(
      dot(read(op.getA(), op.getTransposeA()), read(op.getB(), op.getTransposeB()), acc,
          {.fast = true, .unsignedA = op.getUnsignedA(), .unsignedB = op.getUnsignedB()}));
  role.running.push_back(started);
  role.set(op.getFuture(), Datum{started});
  return Step::Done;
}

static Step waitForDot(WaitOp op, Role &role) {
  std::shared_ptr<Dot> awaited = role.getShared<Dot>(op.getFuture());
  auto position = llvm::find(role.running, awaited);
  if (position != role.running.end()) {
    int64_t later = role.running.end() - position - 1;
    if (std::cmp_greater(op.getPending(), later)) {
      InFlightDiagnostic error = op.emitOpError("may not wait for its dot: it leaves ")
                                 << op.getPending() << " pending, but " << later
                                 << " started later";
      error.attachNote(awaited->op->getLoc()) << "the dot started here";
      return Step::Fault;
    }
    // The dots of a role end in the order in which they start.
    role.running.erase(role.running.begin(), position + 1);
  }
  role.set(op.getResult(), Datum{awaited->result});
  return Step::Done;
}

void interpreter::addTileGPUHandlers(Handlers &handlers) {
  handlers.add(gridStride);
  handlers.add(clusterRank);
  handlers.add(moveTile<StageOp>);
  handlers.add(moveTile<ReadOp>);
  handlers.add(moveTile<ConvertOp>);
  handlers.add(fmaDot);
  handlers.add(operand);
  handlers.add(warpDot);
  handlers.add(openSum);
  handlers.add(tensorDot);
  handlers.add(moveTile<CloseOp>);
  handlers.add(mma);
  handlers.add(waitForDot);
  handlers.addIgnored<DrainOp, LandOp, SyncOp>();
}
