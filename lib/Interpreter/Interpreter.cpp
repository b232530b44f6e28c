// Checks a kernel and its arguments, then runs each block of the launch.

#include "Machine.h"

#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinDialect.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::interpreter;

static LogicalResult checkType(Type type, Location loc) {
  if (auto future = dyn_cast<tilegpu::FutureType>(type))
    type = future.getValue();
  else if (auto sum = dyn_cast<tilegpu::SumType>(type))
    type = sum.getValue();
  else if (auto stored = dyn_cast<tilegpu::TmemType>(type))
    type = stored.getValue();
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped && !isa<BuiltinDialect>(type.getDialect()))
    return success();
  bool isTile = isa<RankedTensorType, tilegpu::SharedType>(type) && shaped.hasStaticShape();
  if (!getElement(type) || (shaped && !isTile && !isa<MemRefType>(type)))
    return emitError(loc, "the interpreter cannot hold a value of type ") << type;
  auto array = dyn_cast<MemRefType>(type);
  if (!isTile && !(array && tile::isOnChip(array) && array.hasStaticShape()))
    return success();

  int64_t elements = 1;
  for (int64_t extent : shaped.getShape()) {
    if (extent > kMaxTileElements / elements)
      return emitError(loc) << type << " is too large: the interpreter takes tiles of up to "
                            << kMaxTileElements << " elements";
    elements *= std::max<int64_t>(extent, 1);
  }
  return success();
}

static LogicalResult checkOp(Operation *op, const Handlers &handlers) {
  if (!handlers.find(op)) {
    if (isa_and_present<tilegpu::TileGPUDialect>(op->getDialect()))
      return op->emitOpError("is below the interpreter, which stops at the aref level; "
                             "use the IR from before rings are lowered, or the emulator");
    return op->emitOpError("is not an op that the interpreter knows");
  }
  return success(llvm::all_of(op->getResultTypes(),
                              [&](Type type) { return succeeded(checkType(type, op->getLoc())); }));
}

/// Finds all that cannot be interpreted before any array is written.
static LogicalResult checkKernel(func::FuncOp kernel, const Handlers &handlers) {
  if (!kernel.getBody().hasOneBlock() || kernel.getNumResults() != 0)
    return kernel.emitError("a kernel needs a body of one block, and no results");
  WalkResult result = kernel.getBody().walk<WalkOrder::PreOrder>(
      [&](Operation *op) { return WalkResult(checkOp(op, handlers)); });
  return failure(result.wasInterrupted());
}

static InFlightDiagnostic complainAbout(BlockArgument parameter) {
  return emitError(parameter.getLoc(), "argument ") << parameter.getArgNumber() << " ";
}

static FailureOr<Datum> bindArray(BlockArgument parameter, const Argument &argument) {
  auto type = cast<MemRefType>(parameter.getType());
  const auto *array = std::get_if<Array>(&argument);
  if (!array)
    return complainAbout(parameter) << "is a scalar, but the kernel takes " << type;
  bool fits = std::cmp_equal(array->extents.size(), type.getRank()) &&
              llvm::all_of_zip(array->extents, type.getShape(), [](int64_t given, int64_t wanted) {
                return given >= 0 && (ShapedType::isDynamic(wanted) || given == wanted);
              });
  if (!fits)
    return complainAbout(parameter)
           << "has the shape [" << ArrayRef(array->extents) << "], but the kernel takes " << type;
  if (array->strides.size() != array->extents.size())
    return complainAbout(parameter) << "needs one stride for each axis";
  if (!array->data && !llvm::is_contained(array->extents, 0))
    return complainAbout(parameter) << "has elements but no address";
  Memory memory{static_cast<char *>(array->data), Shape(ArrayRef(array->extents)),
                Shape(ArrayRef(array->strides))};
  return Datum{std::make_shared<const ArrayView>(ArrayView{memory})};
}

static FailureOr<Datum> bindScalar(BlockArgument parameter, const Argument &argument) {
  Type type = parameter.getType();
  Element element = *getElement(type);
  const auto *real = std::get_if<double>(&argument);
  const auto *integer = std::get_if<int64_t>(&argument);
  if (element.isFloat() ? !real : !integer)
    return complainAbout(parameter) << "must be a scalar of type " << type;
  if (integer && !llvm::isIntN(element.width, *integer) && !llvm::isUIntN(element.width, *integer))
    return complainAbout(parameter) << "is " << *integer << ", which does not fit " << type;
  Bits bits = real ? element.fromReal(*real) : *integer;
  return Datum{std::make_shared<const Tile>(getFilled(type, bits))};
}

static FailureOr<Datum> bindParameter(BlockArgument parameter, const Argument &argument) {
  Type type = parameter.getType();
  if (!getElement(type) || (isa<ShapedType>(type) && !isa<MemRefType>(type)))
    return emitError(parameter.getLoc(), "a kernel cannot take a parameter of type ") << type;
  return isa<MemRefType>(type) ? bindArray(parameter, argument) : bindScalar(parameter, argument);
}

static LogicalResult bindParameters(func::FuncOp kernel, ArrayRef<Argument> arguments,
                                    Machine &machine) {
  if (arguments.size() != kernel.getNumArguments())
    return emitError(kernel.getLoc(), "the kernel takes ")
           << kernel.getNumArguments() << " arguments, but is given " << arguments.size();
  for (auto [parameter, argument] : llvm::zip_equal(kernel.getArguments(), arguments)) {
    FailureOr<Datum> datum = bindParameter(parameter, argument);
    if (failed(datum))
      return failure();
    machine.values[parameter] = *datum;
  }
  return success();
}

/// A kernel may have its cluster size before its grid is distributed, and is sequential until then.
static int64_t getBlocksPerCluster(func::FuncOp kernel) {
  WalkResult result = kernel.walk([](Operation *op) {
    return isa<tilegpu::GridStrideOp, tilegpu::ClusterRankOp>(op) ? WalkResult::interrupt()
                                                                  : WalkResult::advance();
  });
  return result.wasInterrupted() ? tilegpu::getClusterSize(kernel) : 1;
}

static Status launch(func::FuncOp kernel, Machine &machine) {
  int64_t blocks = getBlocksPerCluster(kernel);
  for (machine.cluster = 0; machine.cluster < machine.clusters.value_or(1); ++machine.cluster) {
    for (machine.clusterRank = 0; machine.clusterRank < blocks; ++machine.clusterRank) {
      // Only the roles of an aref.parallel can block.
      for (Role role(machine, kernel.front()); !role.isFinished();)
        if (Step step = role.step(); step != Step::Done)
          return step == Step::BadInput ? Status::BadInput : Status::Fault;
    }
  }
  return Status::Success;
}

Status interpreter::run(ModuleOp module, ArrayRef<Argument> arguments, const Options &options) {
  auto kernels = module.getOps<func::FuncOp>();
  if (!llvm::hasSingleElement(kernels)) {
    emitError(module.getLoc(), "expected one kernel (a func.func), but found ")
        << llvm::range_size(kernels);
    return Status::BadInput;
  }
  if (options.clusters < 1) {
    emitError(module.getLoc(), "a launch needs at least one cluster");
    return Status::BadInput;
  }
  func::FuncOp kernel = *kernels.begin();
  Machine machine(options);
  if (failed(checkKernel(kernel, machine.handlers)) ||
      failed(bindParameters(kernel, arguments, machine)))
    return Status::BadInput;
  return launch(kernel, machine);
}
