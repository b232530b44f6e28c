// Barriers with phases as mbarriers.

#include "Nvidia.h"
#include "Ptx.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::nvvm;
using namespace raddle::tilegpu;
using llvm::formatv;

/// Mapping the array and not the barrier keeps that out of loops.
static Value getBarrierIn(Emitter &e, Value block, Value barriers, Value index) {
  Ptx map(e);
  map.out(e.getI32Type());
  std::string local = map.in(e.getSharedPointer(barriers));
  Value remote =
      map.emitPure(formatv("mapa.shared::cluster.u32 $0, {0}, {1};", local, map.in(block)))[0];
  return e(index) * e.target.barrierBytes + remote;
}

Value nvvm::getBarrier(Emitter &e, Value barriers, Value index, bool first) {
  return first ? getBarrierIn(e, e.i32(0), barriers, index)
               : e.getSharedPointer(e(index) * e.target.barrierBytes + barriers);
}

template <typename Op>
static Value getBarrier(Operands<Op> in, Emitter &e, bool first = false) {
  return getBarrier(e, in.getBarriers()[0], in.getIndex()[0], first);
}

static void lowerInit(InitBarriersOp op, Operands<InitBarriersOp> in, Emitter &e) {
  e.when(e(e.vendor.getThreadIndex(e)).equals(0), [&] {
    for (int64_t index : llvm::seq(op.getCountAttr().getInt())) {
      Ptx ptx(e);
      ptx.emit(formatv("mbarrier.init.shared::cta.b64 [{0}], {1};",
                       ptx.in(getBarrier(e, in.getBarriers()[0], e.i32(index))), op.getArrivals()));
    }
    // The other blocks of the cluster and TMA are the ones that would not see them.
    Ptx(e).emit("fence.mbarrier_init.release.cluster;");
    fenceSharedForAsync(e);
  });
}

static void lowerAwait(AwaitOp op, Operands<AwaitOp> in, Emitter &e) {
  Ptx ptx(e);
  std::string barrier = ptx.in(getBarrier<AwaitOp>(in, e)), parity = ptx.in(in.getParity()[0]);
  ptx.emit("{\n\t.reg .pred done;\n\tretry:\n\tmbarrier.try_wait.parity.shared::cta.b64 done, [" +
           barrier + "], " + parity + ";\n\t@!done bra retry;\n\t}");
  if (op.getFenced())
    fenceSharedForAsync(e);
}

static void lowerArrive(ArriveOp op, Operands<ArriveOp> in, Emitter &e) {
  if (op.getInFlight()) {
    // Each lane adds an arrival to those that the phase needs, which its last copy then makes.
    Ptx ptx(e);
    ptx.emit(formatv("cp.async.mbarrier.arrive.shared::cta.b64 [{0}];",
                     ptx.in(getBarrier<ArriveOp>(in, e))));
  }
  if (op.getFenced())
    fenceSharedForAsync(e);
  if (!op.getConverged())
    e.vendor.syncWarp(e);

  Ptx ptx(e);
  if (!op.getCluster()) {
    std::string guard = ptx.guard(e.getLane().equals(0));
    ptx.emit(formatv("{0}mbarrier.arrive.shared::{1}.b64 _, [{2}];", guard,
                     op.getFirst() ? "cluster" : "cta",
                     ptx.in(getBarrier<ArriveOp>(in, e, op.getFirst()))));
    return;
  }
  // Lane i arrives in block i.
  int64_t blocks = getClusterSize(op);
  Value barrier = getBarrierIn(e, e.getLane() % blocks, in.getBarriers()[0], in.getIndex()[0]);
  std::string guard = ptx.guard(e.getLane().below(blocks));
  ptx.emit(formatv("{0}mbarrier.arrive.shared::cluster.b64 _, [{1}];", guard, ptx.in(barrier)));
}

static void lowerExpect(ExpectOp op, Operands<ExpectOp> in, Emitter &e) {
  Ptx ptx(e);
  ptx.emit(formatv("mbarrier.arrive.expect_tx.shared::{0}.b64 _, [{1}], {2};",
                   op.getFirst() ? "cluster" : "cta",
                   ptx.in(getBarrier<ExpectOp>(in, e, op.getFirst())), op.getBytes()));
}

void nvvm::addBarrierLowerings(Lowerings &lowerings) {
  lowerings.add(lowerInit);
  lowerings.add(lowerAwait);
  lowerings.add(lowerArrive);
  lowerings.add(lowerExpect);
}
