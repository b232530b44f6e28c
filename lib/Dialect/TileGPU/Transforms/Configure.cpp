// -tilegpu-configure

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/TileGPU/IR/TensorMaps.h"
#include "raddle/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"

namespace raddle::tilegpu {
#define GEN_PASS_DEF_TILEGPUCONFIGUREPASS
#include "raddle/Dialect/TileGPU/Transforms/TileGPUPasses.h.inc"
} // namespace raddle::tilegpu

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// No chip holds a tile of more elements or axes; the bounds keep later arithmetic from overflow.
static constexpr int64_t kMaxTileElements = int64_t{1} << 22;
static constexpr int64_t kMaxRank = 8;
static constexpr int64_t kMaxOps = 50000, kMaxNesting = 32;

static LogicalResult checkParameter(BlockArgument parameter) {
  auto fail = [&] {
    return emitError(parameter.getLoc()) << "parameter " << parameter.getArgNumber() << ' ';
  };
  auto array = dyn_cast<MemRefType>(parameter.getType());
  Type element = array ? array.getElementType() : parameter.getType();
  if (!tile::isElement(element) || (array && element.isIndex()))
    return fail() << "has type " << parameter.getType()
                  << "; a kernel takes scalars and memrefs of floats of 8 to 64 bits or i1 to i64";
  if (!array)
    return success();
  if (array.getRank() > kMaxRank)
    return fail() << "has more than " << kMaxRank << " axes";
  if (!array.isStrided())
    return fail() << "needs a strided layout";
  if (array.getMemorySpace() && !isa<tile::UnalignedAttr>(array.getMemorySpace()))
    return fail() << "has a memory space; the only one is #tile.unaligned";
  if (int64_t offset = array.getStridesAndOffset().second; offset && ShapedType::isStatic(offset))
    return fail() << "has a static offset; pass the address of the first element instead";
  return success();
}

static LogicalResult checkType(Operation *op, Type type) {
  if (tile::isElement(type) || isa<aref::ArefDialect, TileGPUDialect>(type.getDialect()))
    return success();
  if (isa<tile::ViewOp>(op))
    return success();
  if (isa<BaseMemRefType>(type) && !isa<tile::LocalOp, ArrayOp>(op))
    return op->emitOpError("gives an array, which only tile.view and tile.local can");
  auto tile = dyn_cast<ShapedType>(type);
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!isa<RankedTensorType, MemRefType>(type) || !tile.hasStaticShape() ||
      !tile::isElement(tile.getElementType()) ||
      (tensor && tensor.getEncoding() && !hasLayout(tensor)))
    return op->emitOpError("gives ")
           << type << ", which is neither a scalar nor a static tensor of floats of 8 to 64 bits, "
           << "i1 to i64 or index";
  int64_t elements = 1;
  for (int64_t extent : tile.getShape()) {
    if (extent == 0)
      return op->emitOpError("gives an empty tile");
    elements = std::min(elements * std::min(extent, kMaxTileElements + 1), kMaxTileElements + 1);
  }
  if (elements > kMaxTileElements || tile.getRank() > kMaxRank)
    return op->emitOpError("gives a tile too large for any chip: at most ")
           << kMaxTileElements << " elements and " << kMaxRank << " axes; use a smaller tile";
  return success();
}

/// Floats of 8 bits are only converted, moved and multiplied.
static bool computesOnFloat8(Operation *op) {
  auto holds = [](Type type) { return tile::isFloat8(getElementTypeOrSelf(type)); };
  if (!llvm::any_of(op->getOperandTypes(), holds) && !llvm::any_of(op->getResultTypes(), holds))
    return false;
  if (isa<arith::TruncFOp>(op))
    return getElementTypeOrSelf(op->getOperand(0)).isF64();
  return isa<tile::ReduceOp, tile::ScanOp, tile::SortOp, PartialReduceOp, FmaDotOp>(op) ||
         (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
          !isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp, arith::ExtFOp, arith::SIToFPOp,
               arith::UIToFPOp>(op));
}

static LogicalResult checkOp(Operation *op) {
  bool known = isa_and_present<arith::ArithDialect, math::MathDialect, tile::TileDialect,
                               aref::ArefDialect, TileGPUDialect>(op->getDialect()) ||
               isa<scf::ForOp, scf::WhileOp, scf::ConditionOp, scf::IfOp, scf::YieldOp,
                   memref::DimOp, func::ReturnOp>(op);
  if (!known)
    return op->emitOpError("cannot be used in a kernel, which has the ops of tile, arith and "
                           "math, scf.for, scf.while, scf.if and memref.dim");
  if (op->hasAttr(kAtLaunchAttr) && !getLaunchValue(op->getResult(0)))
    return op->emitOpError("is marked ") << kAtLaunchAttr << ", but a launch cannot compute it";
  if (computesOnFloat8(op))
    return op->emitOpError("cannot compute on floats of 8 bits; convert them to or from f32");
  if (auto peek = dyn_cast<PeekOp>(op); peek && isWritten(peek.getArray()))
    return op->emitOpError("cannot read an array that the kernel writes");
  if (isa<scf::ConditionOp, scf::YieldOp>(op) &&
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>))
    return op->emitOpError("cannot pass on an array");
  for (Type type : op->getResultTypes())
    if (failed(checkType(op, type)))
      return failure();

  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    if (isa<ShapedType>(constant.getType()) && !isa<SplatElementsAttr>(constant.getValue()))
      return op->emitError("the elements of a constant tile must be equal; compute it from "
                           "tile.iota, or load it");
  if (auto dim = dyn_cast<memref::DimOp>(op)) {
    std::optional<int64_t> axis = dim.getConstantIndex();
    if (!axis || axis < 0 || axis >= cast<ShapedType>(dim.getSource().getType()).getRank())
      return op->emitOpError("needs a constant axis that the array has");
  }
  if (auto loop = dyn_cast<scf::ForOp>(op))
    if (getConstantIntValue(loop.getStep()).value_or(1) <= 0)
      return op->emitOpError("needs a positive step");
  return success();
}

static bool isInnermost(tile::GridOp grid) {
  return llvm::none_of(*grid.getBody(), [](Operation &op) { return contains<tile::GridOp>(&op); });
}

/// A kernel that still has its grid has one at the top, and writes only in the innermost.
static LogicalResult checkGrid(func::FuncOp kernel) {
  tile::GridOp top;
  bool mapped = false;
  WalkResult result = kernel.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    mapped |= isa<GridStrideOp, aref::ParallelOp>(op);
    auto around = op->getParentOfType<tile::GridOp>();
    if (isa<tile::GridOp>(op)) {
      Operation *parent = op->getParentOp();
      while (around && isa<scf::IfOp>(parent))
        parent = parent->getParentOp();
      if (around && parent != around)
        return op->emitError("a grid cannot be inside a loop, whose steps must run in order");
      if (!around && (top || mapped || parent != kernel))
        return op->emitError("a kernel has one outermost grid, outside all loops and conditions");
      top = top ? top : cast<tile::GridOp>(op);
    }
    auto access = dyn_cast<tile::AccessOpInterface>(op);
    bool writes = isa<tile::LocalOp>(op) || (access && access.isWrite());
    if (mapped || !(writes || (access && isWritten(access.getArray()))) ||
        (around && isInnermost(around)))
      return WalkResult::advance();
    StringRef what = "a load of an array that the kernel writes";
    if (writes)
      what = access ? "a store" : "an on-chip array";
    return op->emitError(what) << " must be inside the " << (around ? "innermost grid" : "grid");
  });
  if (result.wasInterrupted())
    return failure();
  return top || mapped ? success() : kernel.emitError("a kernel needs a tile.grid");
}

LogicalResult tilegpu::checkKernel(func::FuncOp kernel) {
  if (!kernel.getBody().hasOneBlock() || kernel.getNumResults())
    return kernel.emitError("a kernel has a body of one block, and no results");
  for (BlockArgument parameter : kernel.getArguments())
    if (failed(checkParameter(parameter)))
      return failure();
  WalkResult result = kernel.getBody().walk<WalkOrder::PreOrder>(
      [](Operation *op) -> WalkResult { return checkOp(op); });
  return result.wasInterrupted() ? failure() : checkGrid(kernel);
}

/// Later passes copy code, so this is for the source alone.
static LogicalResult checkSize(func::FuncOp kernel) {
  int64_t ops = 0;
  WalkResult result = kernel.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    if (++ops > kMaxOps)
      return op->emitError("the kernel has more than ")
             << kMaxOps << " ops; use a loop in place of unrolled code";
    int64_t depth = 0;
    for (Operation *outer = op; op->getNumRegions() && outer != kernel;
         outer = outer->getParentOp())
      ++depth;
    if (depth > kMaxNesting)
      return op->emitError("grids, loops and conditions nest more than ") << kMaxNesting << " deep";
    return success();
  });
  return failure(result.wasInterrupted());
}

static MemRefType getClass(MemRefType array, bool general) {
  MLIRContext *context = array.getContext();
  SmallVector<int64_t> strides(array.getRank(), ShapedType::kDynamic);
  if (std::optional<int> axis = tile::getUnitAxis(array); axis && !general)
    strides[*axis] = 1;
  bool aligned = !general && tile::isAligned(array);
  auto mark = dyn_cast_if_present<tile::UnalignedAttr>(array.getMemorySpace());
  std::optional<unsigned> inner = mark ? mark.getInner() : std::nullopt;
  if (std::optional<int> axis = tile::getUnitAxis(array);
      general && axis && axis != array.getRank() - 1)
    inner = axis;
  return MemRefType::get(array.getShape(), array.getElementType(),
                         StridedLayoutAttr::get(context, 0, strides),
                         aligned ? Attribute() : tile::UnalignedAttr::get(context, inner));
}

/// A view has its source's class, and an offset that is not known.
static MemRefType getViewType(tile::ViewOp view) {
  MemRefType source = view.getSource().getType();
  SmallVector<int64_t> strides(source.getRank(), ShapedType::kDynamic);
  if (std::optional<int> axis = tile::getUnitAxis(source))
    strides[*axis] = 1;
  return MemRefType::get(view.getType().getShape(), source.getElementType(),
                         StridedLayoutAttr::get(view.getContext(), ShapedType::kDynamic, strides),
                         source.getMemorySpace());
}

/// A schedule says nothing of what is computed, so one for another kind of chip can be left out.
static void dropSchedule(func::FuncOp kernel, const Twine &reason) {
  reportFallback(kernel, "the schedule written in this kernel is not used, because " + reason);
  kernel->removeAttr(aref::kRolesAttr);
  kernel.walk([](Operation *op) { op->removeAttr(aref::kPlaceAttr); });
}

static LogicalResult fitToOneRole(func::FuncOp kernel, const Target &target) {
  MappingAttr mapping = getMapping(kernel);
  if (mapping.getSpecialize() == true || mapping.getRegisters())
    return kernel.emitError("the mapping asks for ")
           << (mapping.getRegisters() ? "a budget of registers" : "a role for loads") << ", but on "
           << target.name << " all warps run one role";
  if (aref::getRoles(kernel).size() <= 1)
    return success();
  if (kernel->hasAttr(kGroupsAttr) || contains<aref::ParallelOp>(kernel))
    return kernel.emitError("the kernel has several roles, but on ")
           << target.name << " all warps run one";
  dropSchedule(kernel, "on " + target.name + " all warps run one role");
  return success();
}

/// Turns keep apart the dots of different groups, which a chip with tensor memory does not have.
static void dropTurns(func::FuncOp kernel, const Target &target) {
  WalkResult result = kernel.walk(
      [](tile::DotOp dot) -> WalkResult { return failure(aref::getPlace(dot).turn.has_value()); });
  if (result.wasInterrupted())
    dropSchedule(kernel, "its groups take turns at dots, and on " + target.name +
                             " one thread starts a dot for all of them");
}

namespace {
struct Configure : tilegpu::impl::TileGPUConfigurePassBase<Configure> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    const Target *chip = Target::lookup(target);
    if (!chip) {
      kernel.emitError(Target::describeUnknown(target));
      return signalPassFailure();
    }
    if (auto own = kernel->getAttrOfType<StringAttr>(kTargetAttr);
        own && kernel->hasAttr(kGroupsAttr) && Target::lookup(own)->chip != chip->chip) {
      kernel.emitError("the kernel has layouts for ")
          << own.getValue() << ", and cannot be compiled for " << chip->name;
      return signalPassFailure();
    }
    if (failed(checkSize(kernel)) || failed(checkKernel(kernel)) ||
        (!chip->hasRoles() && failed(fitToOneRole(kernel, *chip))))
      return signalPassFailure();
    if (chip->hasTensorMemory())
      dropTurns(kernel, *chip);

    kernel->setAttr(kTargetAttr, StringAttr::get(&getContext(), target));
    for (BlockArgument parameter : kernel.getArguments())
      if (auto array = dyn_cast<MemRefType>(parameter.getType()))
        parameter.setType(getClass(array, general));
    kernel.walk([](tile::ViewOp view) { view.getResult().setType(getViewType(view)); });
    kernel.setType(FunctionType::get(&getContext(), kernel.front().getArgumentTypes(), {}));
  }
};
} // namespace
