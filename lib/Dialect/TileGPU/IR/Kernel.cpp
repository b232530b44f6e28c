// The attributes of a kernel, and what they say of its ops.

#include "raddle/Dialect/TileGPU/IR/TensorMaps.h"
#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"
#include "raddle/Support/Text.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// Of an attribute's count, so that products with it cannot overflow.
static constexpr int64_t kMaxSize = int64_t{1} << 30;

LogicalResult MappingAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  std::optional<unsigned> groups, std::optional<unsigned> stages,
                                  std::optional<unsigned> cluster, std::optional<unsigned> order,
                                  std::optional<bool> persistent, std::optional<bool> specialize,
                                  std::optional<unsigned> registers,
                                  std::optional<bool> registerOperands, std::optional<bool> solve,
                                  std::optional<unsigned> reserve, std::optional<unsigned> work,
                                  std::optional<unsigned> optima, std::optional<unsigned> seed,
                                  std::optional<unsigned> computeRoles, StringAttr loops) {
  constexpr unsigned kLimit = 1024;
  for (auto [name, value] :
       {std::pair("groups", groups), std::pair("stages", stages), std::pair("cluster", cluster),
        std::pair("order", order), std::pair("registers", registers), std::pair("reserve", reserve),
        std::pair("optima", optima), std::pair("compute_roles", computeRoles)})
    if (value == 0U || value > kLimit)
      return emitError() << "the mapping's '" << name << "' must be from 1 to " << kLimit;
  if (!loops)
    return success();
  std::optional<llvm::json::Value> list = llvm::expectedToOptional(parseJSON(loops));
  if (!list || !list->getAsArray())
    return emitError() << "the mapping's 'loops' must hold a JSON list";
  return success();
}

LogicalResult TileGPUDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  if (name == kTargetAttr) {
    auto target = dyn_cast<StringAttr>(value);
    if (target && Target::lookup(target))
      return success();
    return op->emitError(Target::describeUnknown(target ? target.getValue() : ""));
  }
  if (name == kMappingAttr)
    return isa<MappingAttr>(value) ? success()
                                   : op->emitError() << name << " must be a #tilegpu.mapping";
  if (name == kAtLaunchAttr) {
    auto range = dyn_cast<DenseI64ArrayAttr>(value);
    if (range && range.size() == 2 && range[0] <= range[1] && op->getNumResults() == 1 &&
        op->getResultTypes()[0].isIndex())
      return success();
    return op->emitError()
           << name << " holds the least and the greatest of the one index that its op gives";
  }
  if (name == kPairedAttr)
    return isa<UnitAttr>(value) ? success()
                                : op->emitError() << name << " is a unit attribute of a kernel";
  if (name == kStreamedAttr)
    return isa<tile::LoadOp>(op) && isa<UnitAttr>(value)
               ? success()
               : op->emitError() << name << " is a unit attribute of a tile.load";
  if (name == kSignedAxesAttr) {
    auto axes = dyn_cast<DenseI64ArrayAttr>(value);
    if (axes && isStreamed(op) &&
        llvm::all_of(axes.asArrayRef(), [](int64_t axis) { return axis == 0 || axis == 1; }))
      return success();
    return op->emitError() << name << " lists axes of a streamed tile";
  }
  if (name == kGridAttr || name == kWhileAttr) {
    if (op->getName().getStringRef() != "scf.for" || !isa<UnitAttr>(value))
      return op->emitError() << name << " is a unit attribute of an scf.for";
    if (name == kWhileAttr && (!op->getNumResults() || !op->getResultTypes()[0].isInteger(1)))
      return op->emitError() << name << " needs a first variable of type i1";
    return success();
  }
  if (name != kClusterAttr && name != kGroupsAttr && name != kSharedBytesAttr &&
      name != kVectorAttr)
    return op->emitError("unknown attribute ") << attribute.getName();
  auto number = dyn_cast<IntegerAttr>(value);
  int64_t least = name == kSharedBytesAttr ? 0 : 1;
  if (!number || !number.getType().isSignlessInteger(64) || number.getInt() < least ||
      number.getInt() > kMaxSize)
    return op->emitError() << name << " must be an i64 from " << least << " to " << kMaxSize;
  return success();
}

static Operation *getKernel(Operation *op) {
  while (!isa<func::FuncOp>(op) && op->getParentOp())
    op = op->getParentOp();
  return op;
}

const Target *tilegpu::requireTarget(Operation *op) {
  Operation *kernel = getKernel(op);
  if (auto name = kernel->getAttrOfType<StringAttr>(kTargetAttr))
    return Target::lookup(name);
  kernel->emitError("the kernel has no target; run -tilegpu-configure first");
  return nullptr;
}

MappingAttr tilegpu::getMapping(Operation *op) {
  if (auto mapping = getKernel(op)->getAttrOfType<MappingAttr>(kMappingAttr))
    return mapping;
  return MappingAttr::get(op->getContext(), {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {},
                          {});
}

int64_t tilegpu::getClusterSize(Operation *op) {
  auto size = getKernel(op)->getAttrOfType<IntegerAttr>(kClusterAttr);
  return size ? size.getInt() : 1;
}

bool tilegpu::isPaired(Operation *op) { return getKernel(op)->hasAttr(kPairedAttr); }

Operation *tilegpu::cloneWithLayout(Operation *op, const RegisterLayout &layout,
                                    function_ref<Value(Value)> replace) {
  Operation *clone = OpBuilder(op).clone(*op);
  for (OpOperand &operand : clone->getOpOperands())
    if (isa<RankedTensorType>(operand.get().getType()))
      operand.set(replace(operand.get()));
  for (Value result : clone->getResults())
    result.setType(withLayout(cast<ShapedType>(result.getType()), layout));
  if (auto constant = dyn_cast<arith::ConstantOp>(clone))
    constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue())
                              .resizeSplat(cast<ShapedType>(constant.getType())));
  return clone;
}

int64_t tilegpu::getVectorWidth(Operation *access) {
  auto width = access->getAttrOfType<IntegerAttr>(kVectorAttr);
  return width ? width.getInt() : 1;
}

bool tilegpu::isStreamed(Operation *op) {
  if (auto fetch = dyn_cast<FetchOp>(op))
    return fetch.getPath() == CopyPath::Stream;
  auto copy = dyn_cast<CopyOp>(op);
  return copy ? copy.getPath() == CopyPath::Stream : op->hasAttr(kStreamedAttr);
}

bool tilegpu::holdsMatrixDot(Operation *root) {
  return root->walk([](Operation *op) -> WalkResult { return failure(isMatrixDot(op)); })
      .wasInterrupted();
}

void tilegpu::reportFallback(Operation *op, const Twine &reason) {
  emitRemark(op->getLoc(), reason);
}
