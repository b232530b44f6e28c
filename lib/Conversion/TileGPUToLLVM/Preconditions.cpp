// What the lowering assumes. The passes before it make all of this true; hand-written IR may not.

#include "Addressing.h"

#include "raddle/Dialect/Aref/Transforms/Schedule.h"
#include "raddle/Dialect/TileGPU/IR/TensorDots.h"
#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"
#include "raddle/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

static LogicalResult requireLayout(Operation *op, Value tile, const RegisterLayout &expected) {
  if (getLayout(tile.getType()) == expected)
    return success();
  return op->emitOpError("needs the layout ")
         << RegistersAttr::get(op->getContext(), expected) << " for " << tile.getType();
}

/// A tile in tensor memory has the matrix unit's rows, whatever its width.
static LogicalResult checkTmem(Operation *op, RankedTensorType tile, const Target &target) {
  const RegisterLayout &layout = getLayout(tile);
  int64_t groups = layout.count(Hardware::Warp) / target.warpsPerGroup;
  Type element = tile.getElementType();
  if (holdsScales(tile) && target.matrix.scaleBlock && groups &&
      isa<ViewOp, WriteOp, TensorDotOp>(op) && layout == getScaleLayout(target, tile, groups))
    return success();
  if (target.hasTensorMemory() && groups &&
      (isFlexibleElement(element) || element.getIntOrFloatBitWidth() == 32) &&
      layout == MatrixTiling::get(target, tile, groups).getOperandLayout(layout.getExtent(1)))
    return success();
  return op->emitOpError("cannot keep ") << tile << " in the tensor memory of " << target.name;
}

template <typename Op>
static LogicalResult checkMma(Op op, int64_t groups, const Target &target) {
  RankedTensorType acc = op.getAccumulatorType();
  MatrixTiling tiling = MatrixTiling::get(target, acc, groups);
  if (getLayout(acc) != tiling.getAccumulatorLayout())
    return op.emitOpError("needs the accumulator layout ")
           << RegistersAttr::get(op.getContext(), tiling.getAccumulatorLayout());
  int64_t step = getInstructionK(target, op.getB());
  int64_t k = llvm::divideCeilSigned(op.getK(), step) * step;
  bool flexible = isFlexibleElement(op.getB().getType().getElementType());

  auto check = [&](Value operand, int kAxis, int64_t length, int64_t granule) -> LogicalResult {
    SharedLayout layout = cast<SharedType>(operand.getType()).getLayout();
    bool wholeLines = layout.getSwizzleBytes() || layout.getLineBytes() == kChunkBytes;
    if (wholeLines && layout.extents[kAxis] >= k && layout.extents[1 - kAxis] >= length &&
        layout.extents[1 - layout.innerAxis] % kSwizzleLines == 0 &&
        (layout.innerAxis == kAxis || (flexible && granule % layout.width == 0)))
      return success();
    return op.emitOpError("cannot read an operand of type ") << operand.getType();
  };
  int64_t blocks = op.getB().getType().getHalved() ? 2 : 1;
  if (failed(check(op.getB(), op.getTransposeB(), tiling.getPaddedN() / blocks,
                   blocks > 1 ? tiling.getPaddedN() / blocks : tiling.n)))
    return failure();
  if (auto stored = dyn_cast<TmemType>(op.getA().getType()))
    return k == op.getK() && getLayout(stored.getValue()).getExtent(0) >= tiling.getPaddedM() &&
                   flexible
               ? success()
               : op.emitOpError(
                     "can take A from tensor memory only in 16 bits, and if K is a multiple of ")
                     << step;
  if (isa<SharedType>(op.getA().getType()))
    return check(op.getA(), !op.getTransposeA(), tiling.getPaddedM(), target.matrix.m);
  if (k != op.getK() || !flexible)
    return op.emitOpError("can take A from registers only in 16 bits, and if K is a multiple of ")
           << step;
  return requireLayout(op, op.getA(), tiling.getOperandLayout(k));
}

static LogicalResult checkTensorDot(TensorDotOp op, const Target &target) {
  const RegisterLayout &layout = getLayout(op.getAccumulatorType());
  int64_t columns = layout.getExtent(1), axis = !op.getTransposeB();
  std::optional<int64_t> halved = op.getB().getType().getHalved();
  if (isPaired(op) ? halved != axis || !canHalve(op, target) : halved.has_value())
    return op.emitOpError("needs, in a pair and only there, a halved B of one instruction's width");
  for (Value operand : {Value(op.getA()), Value(op.getB())})
    if (!op.getScales().empty() &&
        !takesScales(target, getElementTypeOrSelf(operand), op.getK(), columns,
                     cast<ShapedType>(op.getScales().front().getType())))
      return op.emitOpError("cannot apply scales to these operands, in ") << columns << " columns";
  return checkMma(op, llvm::divideCeilSigned(layout.count(Hardware::Warp), target.warpsPerGroup),
                  target);
}

/// Whether `op` may make or use a tile of which each block has half.
static bool takesHalved(Operation *op, Value tile) {
  if (auto copy = dyn_cast<CopyOp>(op))
    return copy.getPath() == CopyPath::Engine && copy.getFirst();
  auto dot = dyn_cast<TensorDotOp>(op);
  return dot ? tile != dot.getA() : isa<ViewOp, scf::ForOp, scf::IfOp, scf::YieldOp>(op);
}

/// Whether `operand` has the layout of operand `index` under `tiling`, with either run.
static bool isOperand(RankedTensorType operand, unsigned index, const WarpTiling &tiling) {
  int kAxis = index == 0;
  Type element = operand.getElementType();
  const MatrixUnit &unit = tiling.target->matrix;
  int64_t k = operand.getDimSize(kAxis), run = getLayout(operand).getThreadRun(kAxis);
  return (run * tile::getElementBytes(element) == unit.runBytes ||
          (isFlexibleElement(element) && run == unit.fragment.front().size)) &&
         k % tiling.getStepK(element, run) == 0 &&
         getLayout(operand) == tiling.getOperandLayout(index, k, run);
}

static LogicalResult checkWarpDot(WarpDotOp op, const Target &target) {
  WarpTiling tiling = WarpTiling::get(target, getLayout(op.getType()));
  RankedTensorType a = op.getA().getType(), b = op.getB().getType();
  if (!isOperand(a, 0, tiling) || !isOperand(b, 1, tiling) ||
      getLayout(a).getThreadRun(1) != getLayout(b).getThreadRun(0))
    return op.emitOpError("needs its operands in the layouts of the matrix unit");
  return requireLayout(op, op, tiling.getAccumulatorLayout());
}

static LogicalResult checkOperand(OperandOp op, const Target &target) {
  auto kAxis = static_cast<int>(op.getAxis());
  const RegisterLayout &layout = getLayout(op.getType());
  int64_t start = op.getStartAttr().getInt(), warps = layout.count(Hardware::Warp, 1 - kAxis);
  WarpTiling tiling{&target, Coordinate(2, layout.count(Hardware::Warp) / warps), {1, 1}};
  tiling.warps[1 - kAxis] = warps;
  for (PlacedDigit digit : layout.getPlacedDigits())
    if (digit.hardware == Hardware::Warp && digit.axis == 1)
      tiling.warps[0] /= tiling.copies = digit.hardwareStride;
  tiling.repeats[1 - kAxis] = llvm::divideCeilSigned(
      layout.getExtent(1 - kAxis), warps * (kAxis ? target.matrix.m : target.matrix.nStep));
  int64_t run = layout.getThreadRun(kAxis);
  if (!isOperand(op.getType(), 1 - kAxis, tiling) ||
      start % tiling.getStepK(op.getType().getElementType(), run))
    return op.emitOpError("needs a layout of the matrix unit, and to start at one of its steps");

  auto source = cast<ShapedType>(op.getSource().getType());
  Coordinate extents(source.getShape());
  if (auto shared = dyn_cast<SharedType>(source)) {
    extents.assign(shared.getExtents());
  } else {
    if (op.getTransposed() || !isOperand(cast<RankedTensorType>(source), 1 - kAxis, tiling) ||
        getLayout(source).getThreadRun(kAxis) != run)
      return op.emitOpError("needs a source in registers to be in the result's kind of layout");
    extents[1 - kAxis] = layout.getExtent(1 - kAxis);
  }
  if (op.getTransposed())
    std::swap(extents[0], extents[1]);
  if (extents[kAxis] < start + layout.getExtent(kAxis) ||
      extents[1 - kAxis] < layout.getExtent(1 - kAxis))
    return op.emitOpError("reads past its source and the padding of that");
  return success();
}

static LogicalResult checkStream(tile::BoxOpInterface op, const Target &target) {
  if (std::optional<std::string> obstacle = findStreamObstacle(op))
    return op.emitOpError("cannot be streamed, because ") << *obstacle;
  auto copy = dyn_cast<CopyOp>(*op);
  if (copy ? copy.getPad() : cast<tile::LoadOp>(*op).getPad())
    return op.emitOpError("cannot pad a stream, which fills with zeros");
  if (!copy)
    return success();
  SharedLayout layout = copy.getDestination().getType().getLayout();
  if (target.copies.way != Copying::Stream || layout.innerAxis != getInnerAxis(op) ||
      layout.getLineBytes() % kChunkBytes || layout.getWholeBytes() < kChunkBytes)
    return op.emitOpError("cannot stream to this layout on ") << target.name;
  return success();
}

/// Whether the chip has the instructions for `op`.
static bool isAvailable(Operation *op, const Target &target) {
  auto takes = [&](auto dot) {
    return hasMatrixInstruction(target, getElementTypeOrSelf(dot.getA()), dot.getUnsignedA()) &&
           hasMatrixInstruction(target, getElementTypeOrSelf(dot.getB()), dot.getUnsignedB());
  };
  return TypeSwitch<Operation *, bool>(op)
      .Case([&](MmaOp dot) {
        return !target.matrix.perWarp && !target.hasTensorMemory() && takes(dot);
      })
      .Case([&](TensorDotOp dot) { return target.hasTensorMemory() && takes(dot); })
      .Case([&](WaitOp) { return target.hasRoles() && !target.hasTensorMemory(); })
      .Case<OpenOp, CommitOp, TensorAllocOp, TensorFreeOp>(
          [&](auto) { return target.hasTensorMemory(); })
      .Case([&](WarpDotOp dot) { return target.matrix.perWarp && takes(dot); })
      .Case([&](OperandOp operand) {
        return target.matrix.perWarp && isMatrixElement(operand.getType().getElementType());
      })
      .Case([&](SyncOp sync) { return sync.getScope() != Scope::Cluster || target.maxCluster > 1; })
      .Case([&](CopyOp copy) { return copy.getPath() != CopyPath::Engine || target.hasRoles(); })
      .Case<BufferedStoreOp, DrainOp, InitBarriersOp, AwaitOp, ArriveOp, ExpectOp, LeaderOp,
            ClusterRankOp>([&](auto) { return target.hasRoles(); })
      .Default(true);
}

static LogicalResult checkDirectAccess(tile::BoxOpInterface op) {
  int64_t width = getVectorWidth(op);
  ShapedType type = op.getTileType();
  for (Value rows : op.getRows())
    if (failed(requireLayout(op, rows, getOperandLayout(op, getLayout(type)))))
      return failure();
  std::optional<int> axis = getContiguousAxis(op);
  auto store = dyn_cast<tile::StoreOp>(*op);
  if (width == 1 ||
      (axis && !(store && store.getAdd()) && tile::isAligned(op.getArray().getType()) &&
       kChunkBytes / tile::getElementBytes(type.getElementType()) % width == 0 &&
       getLayout(type).getThreadRun(*axis) % width == 0 && type.getDimSize(*axis) % width == 0))
    return success();
  return op.emitOpError("cannot move ") << width << " elements at a time";
}

static LogicalResult checkBufferedStore(BufferedStoreOp op) {
  RankedTensorType type = op.getValue().getType();
  int64_t alignment = 0;
  if (auto alloc = op.getBuffer().getDefiningOp<AllocOp>())
    alignment = alloc.getAlignmentAttr().getInt();
  else if (auto tile = dyn_cast<SharedType>(op.getBuffer().getType()))
    alignment = tile.getLayout().getAlignment();
  int64_t bytes = getLeastBufferBytes(op);
  SharedLayout box = *getStoreBox(type, getInnerAxis(op));
  if (op.getBufferBytes() < bytes || alignment < box.getAlignment())
    return op.emitOpError("needs a tilegpu.alloc of ")
           << bytes << " bytes, aligned to " << box.getAlignment();
  if (op.getPath() == CopyPath::Engine &&
      (type.getDimSize(0) % box.extents[0] || type.getDimSize(1) % box.extents[1]))
    return op.emitOpError("needs, for the engine, a tile of whole boxes");
  return success();
}

static LogicalResult checkOp(Operation *op, const Target &target) {
  if (isa<math::MathDialect>(op->getDialect()) && !isSupportedMath(op))
    return op->emitOpError("is not available on ")
           << getElementTypeOrSelf(op->getOperand(0))
           << "; there are exp, exp2, log, log2, log1p, tanh and erf up to f32, and the exact ops";
  if (auto narrow = dyn_cast<arith::TruncFOp>(op); narrow && narrow.getRoundingmode())
    return op->emitOpError("cannot have a rounding mode; it rounds to nearest even");
  if (isa<arith::ScalingExtFOp, arith::ScalingTruncFOp, arith::RemFOp>(op))
    return op->emitOpError("is not available in a kernel");
  if (isa<tile::GridOp, tile::LocalOp, tile::DotOp, tile::ScanOp, tile::SortOp, tile::ReshapeOp,
          tile::SliceOp, tile::ConcatOp, tile::TakeOp, scf::WhileOp, FetchOp, StageOp, CloseOp>(
          op) ||
      (isa<OpenOp>(op) && !op->getNumOperands()) ||
      (isa<aref::ArefDialect>(op->getDialect()) && !isa<aref::ParallelOp>(op)))
    return op->emitOpError("must be lowered by an earlier pass");

  if (!isAvailable(op, target))
    return op->emitOpError("is not available on ") << target.name;
  if (isStreamed(op) && failed(checkStream(cast<tile::BoxOpInterface>(op), target)))
    return failure();

  std::optional<unsigned> role = aref::getEnclosingRole(op);
  int64_t groups = role ? op->getParentOfType<aref::ParallelOp>().getRole(*role).getGroups() : 0;
  auto sync = dyn_cast<SyncOp>(op);
  if (!role && (isa<tile::AccessOpInterface, LeaderOp, TensorDotOp>(op) ||
                (sync && sync.getScope() == Scope::Role)))
    return op->emitOpError("must be in a role");
  for (Value operand : op->getOperands())
    if (auto tile = dyn_cast<SharedType>(operand.getType());
        tile && tile.getHalved() && !takesHalved(op, operand))
      return op->emitOpError("cannot take a halved tile");
  if (op->getInherentAttr("first").value_or(nullptr) && !isPaired(op))
    return op->emitOpError("can signal the first block only in a pair");
  for (Type type : llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes())) {
    if (auto stored = dyn_cast<TmemType>(type);
        stored && failed(checkTmem(op, stored.getValue(), target)))
      return failure();
    // A constant may have been hoisted out of its role.
    if (!isa<TensorType>(type) || (hasLayout(type) && isa<arith::ConstantOp>(op)))
      continue;
    if (!hasLayout(type) || getLayout(type).count(Hardware::Lane) != target.lanes ||
        getLayout(type).count(Hardware::Warp) != groups * target.warpsPerGroup)
      return op->emitOpError("needs tiles whose layouts cover exactly the threads of its role");
  }

  if (auto access = dyn_cast<tile::BoxOpInterface>(op); access && getTensorMap(target, op))
    if (std::optional<std::string> obstacle = findArrayObstacle(target, access))
      return op->emitOpError("cannot use the engine, because ") << *obstacle;

  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([](tile::ViewOp view) -> LogicalResult {
        return Array::hasStarts(view.getType())
                   ? success()
                   : view.emitOpError("needs the type that -tilegpu-configure gives it");
      })
      .Case([](ArrayOp array) -> LogicalResult {
        auto alloc = array.getMemory().getDefiningOp<AllocOp>();
        uint64_t bytes = llvm::alignTo(array.getType().getNumElements() *
                                           tile::getElementBytes(array.getType().getElementType()),
                                       kChunkBytes);
        if (alloc && alloc.getBytes() >= bytes && alloc.getAlignment() >= kChunkBytes)
          return success();
        return array.emitOpError("needs a tilegpu.alloc of ")
               << bytes << " bytes, aligned to " << kChunkBytes;
      })
      .Case([](tile::RemapOp remap) -> LogicalResult {
        if (planRemap(remap, getLayout(remap.getSource().getType()), getLayout(remap.getType())))
          return success();
        return remap.emitOpError("cannot be done by shuffles; use tilegpu.stage and tilegpu.pick");
      })
      .Case([](tile::AtomicAddOp atomic) -> LogicalResult {
        if (!getLayout(atomic.getType()).isReplicated() ||
            llvm::all_of(atomic->getUsers(), llvm::IsaPred<WriteOp>))
          return success();
        return atomic.emitOpError("gives each element to one thread only, so with this layout its "
                                  "result must pass through shared memory");
      })
      .Case<tile::BroadcastOp, tile::TransposeOp>([&](auto shape) {
        if (!hasLayout(shape.getSource().getType()))
          return success();
        return requireLayout(op, shape.getSource(),
                             getOperandLayout(op, getLayout(shape.getType())));
      })
      .Case([&](tile::ReduceOp reduce) -> LogicalResult {
        const RegisterLayout &source = getLayout(reduce.getSource().getType());
        auto axis = static_cast<int>(reduce.getAxis());
        if (source.count(Hardware::Warp, axis) > 1)
          return reduce.emitOpError("cannot reduce across warps; use tilegpu.partial_reduce first");
        return requireLayout(op, reduce, source.drop(axis));
      })
      .Case([&](MmaOp mma) { return checkMma(mma, groups, target); })
      .Case([&](TensorDotOp dot) { return checkTensorDot(dot, target); })
      .Case([&](WarpDotOp dot) { return checkWarpDot(dot, target); })
      .Case([&](OperandOp operand) { return checkOperand(operand, target); })
      .Case<tile::LoadOp, tile::StoreOp>(checkDirectAccess)
      .Case(checkBufferedStore)
      .Case([&](CopyOp copy) -> LogicalResult {
        if (copy.countSharers() == 1 ||
            canMulticast(target, copy.getDestination().getType().getLayout(), copy.countSharers()))
          return success();
        return copy.emitOpError("cannot multicast a tile with fewer boxes than there are blocks");
      })
      .Case([](AllocOp alloc) -> LogicalResult {
        return alloc.getOffset() ? success() : alloc.emitOpError("needs an offset");
      })
      .Default([](Operation *) { return success(); });
}

LogicalResult raddle::checkLowerable(func::FuncOp kernel, const Target &target) {
  if (failed(checkKernel(kernel)))
    return failure();
  for (Type type : kernel.getArgumentTypes())
    if (auto array = dyn_cast<MemRefType>(type); array && Array::hasStarts(array))
      return kernel.emitError("the arrays need the types that -tilegpu-configure gives them");
  if (!llvm::hasSingleElement(kernel.getOps<aref::ParallelOp>()))
    return kernel.emitError("lowering needs one aref.parallel in the kernel");
  if (getClusterSize(kernel) > target.maxCluster)
    return kernel.emitError("the clusters are larger than those of ") << target.name;
  if (isPaired(kernel) && (getClusterSize(kernel) != 2 || !target.hasTensorMemory()))
    return kernel.emitError("a pair needs clusters of 2, and tensor memory");
  WalkResult result = kernel.getBody().walk<WalkOrder::PreOrder>(
      [&](Operation *op) -> WalkResult { return checkOp(op, target); });
  return result.wasInterrupted() ? failure() : aref::checkRegisters(kernel, target);
}
