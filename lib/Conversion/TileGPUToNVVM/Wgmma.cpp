// Dots as wgmma.

#include "Descriptors.h"
#include "Nvidia.h"
#include "Ptx.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::nvvm;
using namespace raddle::tilegpu;
using llvm::formatv;

/// The assembler keeps the descriptors of an operand that a loop does not change in uniform
/// registers, and with more than this it runs out of them.
static constexpr int64_t kMaxHoistedDescriptors = 8;

/// Declares new registers as the outputs of `ptx`, and gives the text that copies `values` there.
///
/// LLVM does not know that a wgmma goes on using its registers, and would copy them, or put other
/// values in them, at will. So accumulators get registers of their own: they enter and leave by
/// these moves, which LLVM cannot see through and the assembler removes.
static std::string moveToNew(Ptx &ptx, ValueRange values) {
  ptx.out(values.getTypes());
  std::string text;
  for (auto [index, value] : llvm::enumerate(values))
    text += formatv("\n\tmov.b32 ${0}, {1};", index, ptx.in(value));
  return text;
}

static Results lowerMma(MmaOp op, Operands<MmaOp> in, Emitter &e) {
  const MatrixUnit &unit = e.target.matrix;
  RankedTensorType type = op.getAccumulatorType();
  int64_t groups = e.getRoleThreads() / e.target.getGroupThreads();
  MatrixTiling tiling = MatrixTiling::get(e.target, type, groups);
  int64_t stepK = getInstructionK(e.target, op.getB());
  int64_t stepsK = llvm::divideCeilSigned(op.getK(), stepK);
  Int group = e.getWarp() / e.target.warpsPerGroup;

  Descriptors b(e, op.getB().getType(), in.getB()[0], op.getTransposeB(),
                group / tiling.groupsM % tiling.groupsN * (tiling.n * tiling.repeatsN));
  std::optional<Descriptors> a;
  SmallVector<Value> words;
  if (auto shared = dyn_cast<SharedType>(op.getA().getType()))
    a.emplace(e, shared, in.getA()[0], !op.getTransposeA(), group % tiling.groupsM * unit.m);
  else
    words = e.toWords(in.getA());
  if (a && tiling.repeatsM * stepsK > kMaxHoistedDescriptors)
    a->tieTo(b);

  // Registers that wgmma reads must be final before the fence, or the assembler serializes it.
  bool fromZero =
      matchPattern(op.getAcc(), m_PosZeroFloat()) || matchPattern(op.getAcc(), m_Zero());
  Results acc = in.getAcc();
  if (!fromZero && !isa<FutureType>(op.getAcc().getType())) {
    Ptx pin(e);
    acc = pin.emit(moveToNew(pin, acc));
  }
  // Nothing else may even read those of A while it runs.
  if (!words.empty()) {
    Ptx pin(e);
    words = pin.emit(moveToNew(pin, words));
  }
  Ptx(e).emit("wgmma.fence.sync.aligned;");

  // Only floats can be negated, and only those of 16 bits transposed.
  Type element = op.getB().getType().getElementType();
  std::string modifiers = element.isInteger() ? "" : ", 1, 1";
  if (isFlexibleElement(element))
    modifiers += (a ? formatv(", {0}", int{!a->isKMajor()}).str() : "") +
                 formatv(", {0}", int{!b.isKMajor()}).str();
  std::string types = formatv("{0}.{1}.{2}", element.isInteger() ? "s32" : "f32",
                              getOperandName(op.getA(), op.getUnsignedA()),
                              getOperandName(op.getB(), op.getUnsignedB()));
  int64_t accRegisters = unit.m * tiling.n / e.target.getGroupThreads();
  int64_t aWords = unit.m * unit.kBytes / 4 / e.target.getGroupThreads();
  for (int64_t k : llvm::seq(stepsK)) {
    for (int64_t m : llvm::seq(tiling.repeatsM)) {
      for (int64_t n : llvm::seq(tiling.repeatsN)) {
        auto part =
            MutableArrayRef(acc).slice((m * tiling.repeatsN + n) * accRegisters, accRegisters);
        bool overwrites = fromZero && k == 0;
        Ptx ptx(e);
        std::string d = overwrites ? ptx.out(ValueRange(part).getTypes()) : ptx.inOut(part);
        std::string x = a ? ptx.in(a->get(m * tiling.groupsM * unit.m, k * stepK))
                          : ptx.inList(ArrayRef(words).slice((m * stepsK + k) * aWords, aWords));
        std::string y = ptx.in(b.get(n * tiling.n, k * stepK));
        llvm::copy(
            ptx.emit(formatv("wgmma.mma_async.sync.aligned.m{0}n{1}k{2}.{3} {4}, {5}, {6}, {7}{8};",
                             unit.m, tiling.n, stepK, types, d, x, y, int{!overwrites}, modifiers)),
            part.begin());
      }
    }
  }
  Ptx(e).emit("wgmma.commit_group.sync.aligned;");
  return acc;
}

/// Whether arithmetic on tiles is meant to run while the dot does.
static bool followsArithmetic(WaitOp wait) {
  for (Operation *op = wait->getPrevNode(); op && !isa<MmaOp, WaitOp>(op); op = op->getPrevNode())
    if (op->hasTrait<OpTrait::Elementwise>() && hasLayout(op->getResultTypes()[0]))
      return true;
  return false;
}

/// Whether the sum passes from dot to dot untouched. With a move at both ends of each trip, the
/// assembler would keep two copies of it.
static bool onlyAccumulates(WaitOp wait) {
  auto dot = wait.getFuture().getDefiningOp<MmaOp>();
  if (!dot || !wait->hasOneUse() || !isa<scf::YieldOp, MmaOp>(*wait->user_begin()))
    return false;
  Operation *source = dot.getAcc().getDefiningOp();
  return !source || isa<WaitOp, scf::ForOp, scf::IfOp>(source);
}

/// All registers that the dot uses go into the wait, so that they stay its own until then.
static Results lowerWait(WaitOp op, Operands<WaitOp> in, Emitter &e) {
  // The assembler would move the wait above the arithmetic. It moves nothing past an event for the
  // profiler, which does nothing else.
  if (followsArithmetic(op))
    Ptx(e).emit("pmevent 0;");
  Ptx ptx(e);
  std::string text = formatv("wgmma.wait_group.sync.aligned {0};", op.getPending());
  bool used = !op->use_empty();
  if (used && onlyAccumulates(op))
    ptx.inOut(in.getFuture());
  else if (used)
    text += moveToNew(ptx, in.getFuture());
  else if (llvm::all_of(op.getFuture().getUsers(), llvm::IsaPred<WaitOp>))
    ptx.inList(in.getFuture());
  for (auto [operand, lowered] : llvm::zip(op.getReading(), in.getReading()))
    if (hasLayout(operand.getType()) && isa<VectorType>(lowered.front().getType()))
      ptx.inList(e.toWords(lowered));
  Results acc = ptx.emit(text);
  return used ? acc : Results(in.getFuture());
}

void nvvm::addWgmmaLowerings(Lowerings &lowerings) {
  lowerings.add(lowerMma);
  lowerings.add(lowerWait);
}
