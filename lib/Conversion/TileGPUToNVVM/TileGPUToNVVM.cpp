// -convert-tilegpu-to-nvvm, and the instructions that are ops of the NVVM dialect. That dialect's
// header is slow to compile, so no other file includes it.

#include "Nvidia.h"
#include "Ptx.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Conversion/TileGPUToNVVM/Passes.h"
#include "raddle/Dialect/Aref/IR/Aref.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"

namespace raddle::nvvm {
#define GEN_PASS_DEF_CONVERTTILEGPUTONVVMPASS
#include "raddle/Conversion/TileGPUToNVVM/NVVMPasses.h.inc"
} // namespace raddle::nvvm

using namespace mlir;
using namespace raddle;
using namespace raddle::nvvm;
using namespace raddle::tilegpu;

static Value getAllLanes(Emitter &e) { return e.i32(-1); }

Value Nvidia::getThreadIndex(Emitter &e) const {
  return NVVM::ThreadIdXOp::create(e, e.getI32Type());
}

Value Nvidia::shuffle(Emitter &e, Value word, Value lane) const {
  // A butterfly needs no register for the lane.
  auto flip = lane.getDefiningOp<arith::XOrIOp>();
  bool butterfly = flip && flip.getLhs() == e.kernel.lane;
  return NVVM::ShflOp::create(e, e.getI32Type(), getAllLanes(e), word,
                              butterfly ? flip.getRhs() : lane, e.i32(e.target.lanes - 1),
                              butterfly ? NVVM::ShflKind::bfly : NVVM::ShflKind::idx, UnitAttr());
}

void Nvidia::syncWarp(Emitter &e) const { NVVM::SyncWarpOp::create(e, getAllLanes(e)); }

Value Nvidia::elect(Emitter &e) const {
  return NVVM::ElectSyncOp::create(e, e.getI1Type(), /*membermask=*/Value());
}

StringRef nvvm::getTypeName(Type type) {
  if (tile::isFloat8(type))
    return isa<Float8E5M2Type>(type) ? "e5m2" : "e4m3";
  if (type.getIntOrFloatBitWidth() == 16)
    return type.isBF16() ? "bf16" : "f16";
  return type.isF32() ? "f32" : "f64";
}

Value Nvidia::narrowPair(Emitter &e, Value low, Value high, Type element) const {
  Ptx ptx(e);
  ptx.out(e.getIntegerType(2 * element.getIntOrFloatBitWidth()));
  std::string upper = ptx.in(high), lower = ptx.in(low);
  std::string text = llvm::formatv("cvt.rn{0}.{1}x2.f32 $0, {2}, {3};",
                                   tile::isFloat8(element) ? ".satfinite" : "",
                                   getTypeName(element), upper, lower);
  return e.bitcast(ptx.emitPure(text)[0], VectorType::get(2, lowerElement(element)));
}

Value Nvidia::widenPair(Emitter &e, Value pair, Type element) const {
  Ptx ptx(e);
  ptx.out(e.getI32Type());
  std::string text = llvm::formatv("cvt.rn.f16x2.{0}x2 $0, {1};", getTypeName(element),
                                   ptx.in(e.bitcast(pair, e.getI16Type())));
  return e.bitcast(ptx.emitPure(text)[0], VectorType::get(2, e.getF16Type()));
}

Value Nvidia::exp2(ImplicitLocOpBuilder &builder, Value x) const {
  return LLVM::CallIntrinsicOp::create(builder, x.getType(),
                                       builder.getStringAttr("llvm.nvvm.ex2.approx.ftz"), x)
      .getResult(0);
}

Value Nvidia::invert(ImplicitLocOpBuilder &builder, Value x) const {
  return NVVM::RcpApproxFtzF32Op::create(builder, x.getType(), x);
}

void Nvidia::setRegisters(Emitter &e, int64_t entry, int64_t budget) const {
  using Action = NVVM::SetMaxRegisterAction;
  if (budget != entry)
    NVVM::SetMaxRegisterOp::create(e, budget, budget < entry ? Action::decrease : Action::increase);
}

Value nvvm::getClusterRank(Emitter &e) { return NVVM::ClusterId::create(e, e.getI32Type()); }

void nvvm::fenceSharedForAsync(Emitter &e) {
  NVVM::FenceProxyOp::create(e, NVVM::ProxyKind::async_shared,
                             e.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

void nvvm::storeMatrices(Emitter &e, Value pointer, ValueRange words, bool transposed) {
  NVVM::StMatrixOp::create(
      e, pointer, words, transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      e.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
}

static Results lowerGridStride(GridStrideOp op, Operands<GridStrideOp>, Emitter &e) {
  auto inClusters = [&](Value blocks) {
    return (e(blocks) / getClusterSize(op)).to(e.getI64Type());
  };
  return {inClusters(NVVM::BlockIdXOp::create(e, e.getI32Type())),
          inClusters(NVVM::GridDimXOp::create(e, e.getI32Type()))};
}

static Results lowerClusterRank(ClusterRankOp, Operands<ClusterRankOp>, Emitter &e) {
  return {e(getClusterRank(e)).to(e.getI64Type())};
}

static void lowerSync(SyncOp op, Operands<SyncOp>, Emitter &e) {
  switch (op.getScope()) {
  case Scope::Role:
    // Barrier 0 is the block's.
    NVVM::BarrierOp::create(e, Type(), e.i32(1 + *aref::getEnclosingRole(op)),
                            e.i32(e.getRoleThreads()), NVVM::BarrierReductionAttr(), Value());
    return;
  case Scope::Block:
    NVVM::BarrierOp::create(e);
    return;
  case Scope::Cluster:
    // A release here is a fence over the whole GPU; new barriers have had a fence of their own.
    if (op.getRelaxed())
      NVVM::ClusterArriveRelaxedOp::create(e, /*aligned=*/UnitAttr());
    else
      NVVM::ClusterArriveOp::create(e, /*aligned=*/UnitAttr());
    NVVM::ClusterWaitOp::create(e, /*aligned=*/UnitAttr());
    return;
  }
}

static void lowerDrain(DrainOp op, Operands<DrainOp>, Emitter &e) {
  NVVM::CpAsyncBulkWaitGroupOp::create(e, 0, /*read=*/op.getBuffersAttr());
  if (!op.getBuffers())
    NVVM::FenceProxyOp::create(e, NVVM::ProxyKind::async, NVVM::SharedSpaceAttr());
}

static void lowerLand(LandOp op, Operands<LandOp>, Emitter &e) {
  Ptx(e).emit(llvm::formatv("cp.async.wait_group {0};", op.getPending()));
}

void Nvidia::addLowerings(Lowerings &lowerings) const {
  lowerings.add(lowerGridStride);
  lowerings.add(lowerClusterRank);
  lowerings.add(lowerSync);
  lowerings.add(lowerDrain);
  lowerings.add(lowerLand);
  addWgmmaLowerings(lowerings);
  addTcgen05Lowerings(lowerings);
  addBarrierLowerings(lowerings);
}

void nvvm::registerDialects(DialectRegistry &registry) {
  registry.insert<cf::ControlFlowDialect, LLVM::LLVMDialect, NVVM::NVVMDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

static LogicalResult lowerKernel(func::FuncOp kernel) {
  const Target *target = requireTarget(kernel);
  if (target && target->isa != Isa::PTX)
    return kernel.emitError() << target->name << " is not a chip of NVIDIA's";
  if (!target || failed(checkLowerable(kernel, *target)))
    return failure();

  aref::ParallelOp parallel = *kernel.getOps<aref::ParallelOp>().begin();
  int64_t groups = parallel.getTotalGroups(), entry = target->getEntryRegisters(groups);
  Builder builder(kernel.getContext());
  kernel->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), builder.getUnitAttr());
  kernel->setAttr(
      NVVM::NVVMDialect::getReqntidAttrName(),
      builder.getDenseI32ArrayAttr(static_cast<int32_t>(groups * target->getGroupThreads())));
  // setmaxnreg is honoured only if the registers at entry have a bound, and dots are planned for
  // all that one block can have. Other kernels hide latency behind further blocks, for which ptxas
  // leaves room only if it is not told that one is enough.
  if (parallel.getNumRegions() > 1 ||
      std::cmp_not_equal(parallel.getRole(0).getRegisters().value_or(entry), entry) ||
      holdsMatrixDot(kernel) || contains<FmaDotOp>(kernel))
    kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(), builder.getI32IntegerAttr(1));
  return lowerToLLVM(kernel, *target, Nvidia());
}

namespace {
struct ConvertTileGPUToNVVM : nvvm::impl::ConvertTileGPUToNVVMPassBase<ConvertTileGPUToNVVM> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, cf::ControlFlowDialect, LLVM::LLVMDialect,
                    math::MathDialect, NVVM::NVVMDialect, scf::SCFDialect>();
  }

  void runOnOperation() override {
    for (func::FuncOp kernel : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (failed(lowerKernel(kernel)))
        return signalPassFailure();
  }
};
} // namespace
