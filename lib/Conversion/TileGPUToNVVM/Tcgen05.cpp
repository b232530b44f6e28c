// Tensor memory, and dots as tcgen05.mma.

#include "Descriptors.h"
#include "Nvidia.h"
#include "Ptx.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::nvvm;
using namespace raddle::tilegpu;
using llvm::formatv;

/// The registers of one move. Longer ones could not be reused until all of them were done with.
static constexpr int64_t kMostColumns = 32;

/// These instructions are ordered with barriers only by fences, which cost nothing in machine code.
static void fenceAfterBarrier(Emitter &e) { Ptx(e).emit("tcgen05.fence::after_thread_sync;"); }
static void fenceBeforeBarrier(Emitter &e) { Ptx(e).emit("tcgen05.fence::before_thread_sync;"); }

/// Cuts the spans into moves, and visits the address and the length of each.
static void forEachMove(ArrayRef<ColumnSpan> spans, function_ref<void(Value, int64_t)> visit) {
  for (const auto &[lane, column, count] : spans) {
    Int address = lane * (1 << 16) + column;
    for (int64_t done = 0, length = 0; done < count; done += length) {
      length = std::min<int64_t>(llvm::bit_floor<uint64_t>(count - done), kMostColumns);
      visit(address + done, length);
    }
  }
}

/// The wait is in the same piece of code, or LLVM could use the registers before it. The assembler
/// turns it into a wait at their first use.
Results Nvidia::readColumns(Emitter &e, ArrayRef<ColumnSpan> spans) const {
  fenceAfterBarrier(e);
  Results words;
  forEachMove(spans, [&](Value address, int64_t length) {
    Ptx ptx(e);
    std::string registers = ptx.out(SmallVector<Type>(length, e.getI32Type()));
    words.append(ptx.emit(formatv("tcgen05.ld.sync.aligned.32x32b.x{0}.b32 {1}, [{2}];\n"
                                  "\ttcgen05.wait::ld.sync.aligned;",
                                  length, registers, ptx.in(address))));
  });
  fenceBeforeBarrier(e);
  return words;
}

void Nvidia::writeColumns(Emitter &e, ArrayRef<ColumnSpan> spans, ValueRange words) const {
  fenceAfterBarrier(e);
  forEachMove(spans, [&](Value address, int64_t length) {
    Ptx ptx(e);
    std::string to = ptx.in(address);
    ptx.emit(formatv("tcgen05.st.sync.aligned.32x32b.x{0}.b32 [{1}], {2};", length, to,
                     ptx.inList(words.take_front(length))));
    words = words.drop_front(length);
  });
  Ptx(e).emit("tcgen05.wait::st.sync.aligned;");
  fenceBeforeBarrier(e);
}

static StringRef getKind(Type element) {
  if (element.isInteger())
    return "i8";
  if (tile::isFloat8(element))
    return "f8f6f4";
  return element.isF32() ? "tf32" : "f16";
}

/// An operand's type within its kind.
static int64_t getFormat(Value operand, bool isUnsigned) {
  Type element = getElementTypeOrSelf(operand);
  if (element.isInteger())
    return !isUnsigned;
  return element.isF32() ? 2 : isa<BFloat16Type, Float8E5M2Type>(element);
}

static int64_t countBlocks(Operation *op) { return isPaired(op) ? 2 : 1; }

namespace {
/// What the instructions of one dot have in common.
struct MmaForm {
  std::string kind;
  /// The types' part of the instruction descriptor.
  int64_t types;
  /// The scales of a row that one instruction takes.
  int64_t scales = 0;
};
} // namespace

static MmaForm getForm(TensorDotOp op, const MatrixUnit &unit) {
  Type element = op.getB().getType().getElementType();
  int64_t operands =
      getFormat(op.getA(), op.getUnsignedA()) << 7 | getFormat(op.getB(), op.getUnsignedB()) << 10;
  if (op.getScales().empty())
    return {getKind(element).str(), operands | (element.isInteger() ? 2 : 1) << 4};
  // Packed E2M1 has the format of a signed byte.
  auto type = cast<ShapedType>(op.getScales().front().getType());
  int64_t scales = unit.kBytes * type.getDimSize(1) / op.getK();
  return {formatv("{0}.block_scale.scale_vec::{1}X",
                  scales == 1   ? "mxf8f6f4"
                  : scales == 2 ? "mxf4"
                                : "mxf4nvf4",
                  scales),
          operands | int64_t{type.getElementType().isInteger()} << 23, scales};
}

static Results lowerTensorDot(TensorDotOp op, Operands<TensorDotOp> in, Emitter &e) {
  const MatrixUnit &unit = e.target.matrix;
  RankedTensorType type = op.getAccumulatorType();
  const RegisterLayout &layout = getLayout(type);
  Results sum = {in.getAcc()[0], e.getTrue()};
  OpBuilder::InsertionGuard guard(e);
  if (!op->getParentOfType<LeaderOp>())
    e.createBlock(&LeaderOp::create(e).getRegion());

  // One instruction serves as many groups as it can, so that A is read less often.
  int64_t part =
      MatrixTiling::get(e.target, type, layout.count(Hardware::Warp) / e.target.warpsPerGroup).n;
  int64_t columns = layout.getExtent(1), n = unit.nMax / part * part;
  while (columns % n)
    n -= part;

  Descriptors b(e, op.getB().getType(), in.getB()[0], op.getTransposeB(), e.i32(0));
  std::optional<Descriptors> a;
  if (auto shared = dyn_cast<SharedType>(op.getA().getType()))
    a.emplace(e, shared, in.getA()[0], !op.getTransposeA(), e.i32(0));
  MmaForm form = getForm(op, unit);
  int64_t instruction = form.types | int64_t{a && !a->isKMajor()} << 15 |
                        int64_t{!b.isKMajor()} << 16 | n / 8 << 17 |
                        countBlocks(op) * unit.m / 16 << 24;

  fenceAfterBarrier(e);
  int64_t stepK = getInstructionK(e.target, op.getB());
  for (int64_t k : llvm::seq(llvm::divideCeilSigned(op.getK(), stepK))) {
    for (int64_t block : llvm::seq(layout.getExtent(0) / unit.m)) {
      for (int64_t column = 0; column < columns; column += n) {
        Ptx ptx(e);
        std::string d = ptx.in(e(sum[0]) + (block * columns + column)), x;
        if (a) {
          x = ptx.in(a->get(block * unit.m, k * stepK));
        } else {
          int64_t width = getBlockColumns(cast<TmemType>(op.getA().getType()).getValue());
          x = "[" + ptx.in(e(in.getA()[0]) + (block * width + k * unit.kBytes / kColumnBytes)) +
              "]";
        }
        // A word holds four scales of a row, and the descriptor says where in it to start.
        int64_t word = k * form.scales / kColumnBytes, byte = k * form.scales % kColumnBytes;
        std::string y = ptx.in(b.get(column, k * stepK));
        std::string rest = ptx.in(e.i32(instruction | byte << 4 | byte << 29));
        for (auto [tile, place, row] :
             llvm::zip(op.getScales(), in.getScales(), std::array{block * unit.m, column})) {
          int64_t rows = getLayout(cast<TmemType>(tile.getType()).getValue()).getExtent(0);
          rest += ", [" + ptx.in(e(place[0]) + (word * rows + row) / e.target.lanes) + "]";
        }
        ptx.emit(formatv("tcgen05.mma.cta_group::{0}.kind::{1} [{2}], {3}, {4}, {5}, {6};",
                         countBlocks(op), form.kind, d, x, y, rest,
                         ptx.in(k ? sum[1] : in.getAcc()[1])));
      }
    }
  }
  return sum;
}

static Results lowerOpen(OpenOp, Operands<OpenOp> in, Emitter &e) {
  return {in.getPlace()[0], e.getZero(e.getI1Type())};
}

static void lowerCommit(CommitOp op, Operands<CommitOp> in, Emitter &e) {
  Ptx ptx(e);
  std::string barrier = ptx.in(getBarrier(e, in.getBarriers()[0], in.getIndex()[0])), blocks;
  if (op.getCluster())
    blocks = ", " + ptx.in(Int::constant(e, e.getI16Type(), (1 << getClusterSize(op)) - 1));
  ptx.emit(formatv(
      "tcgen05.commit.cta_group::{0}.mbarrier::arrive::one.shared::cluster{1}.b64 [{2}]{3};",
      countBlocks(op), op.getCluster() ? ".multicast::cluster" : "", barrier, blocks));
}

/// All of the memory can only start at 0, so the answer is not read.
static Results lowerAlloc(TensorAllocOp op, Operands<TensorAllocOp> in, Emitter &e) {
  e.when(e(e.kernel.warp).equals(0), [&] {
    Ptx ptx(e);
    ptx.emit(formatv("tcgen05.alloc.cta_group::{0}.sync.aligned.shared::cta.b32 [{1}], {2};",
                     countBlocks(op), ptx.in(e.getSharedPointer(in.getWord()[0])),
                     e.target.matrix.columns));
    Ptx(e).emit(
        formatv("tcgen05.relinquish_alloc_permit.cta_group::{0}.sync.aligned;", countBlocks(op)));
    fenceBeforeBarrier(e);
  });
  return {e.i32(0)};
}

static void lowerFree(TensorFreeOp op, Operands<TensorFreeOp> in, Emitter &e) {
  e.when(e(e.kernel.warp).equals(0), [&] {
    fenceAfterBarrier(e);
    Ptx ptx(e);
    ptx.emit(formatv("tcgen05.dealloc.cta_group::{0}.sync.aligned.b32 {1}, {2};", countBlocks(op),
                     ptx.in(in.getMemory()[0]), e.target.matrix.columns));
  });
}

void nvvm::addTcgen05Lowerings(Lowerings &lowerings) {
  lowerings.add(lowerOpen);
  lowerings.add(lowerTensorDot);
  lowerings.add(lowerCommit);
  lowerings.add(lowerAlloc);
  lowerings.add(lowerFree);
}
