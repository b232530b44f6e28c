// Lets raddle-run link, and interpret, while RaddleCompiler defines neither of these functions.

#include "raddle/Compiler/Compiler.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle {

[[gnu::weak]] mlir::FailureOr<Compilation> compile(mlir::ModuleOp module, const CompileOptions &) {
  return mlir::emitError(module.getLoc(), "this build has no back end; use --device interpreter");
}

[[gnu::weak]] mlir::FailureOr<std::vector<bundle::Parameter>> getSignature(mlir::ModuleOp module) {
  auto kernels = module.getOps<mlir::func::FuncOp>();
  if (!llvm::hasSingleElement(kernels))
    return mlir::emitError(module.getLoc(), "expected one kernel (func.func)");
  std::vector<bundle::Parameter> parameters;
  for (mlir::Type type : (*kernels.begin()).getArgumentTypes()) {
    auto array = mlir::dyn_cast<mlir::MemRefType>(type);
    mlir::Type scalar = array ? array.getElementType() : type;
    auto element =
        bundle::parseElementType(scalar.isIndex() ? "i64" : llvm::formatv("{0}", scalar).str());
    if (!element || (array && !array.isStrided()))
      return mlir::emitError(module.getLoc(), "a parameter cannot have the type ") << type;
    bundle::Parameter &parameter = parameters.emplace_back(bundle::Parameter::scalar(*element));
    if (!array)
      continue;
    parameter.kind = bundle::Parameter::Kind::Array;
    for (auto [axis, stride] : llvm::enumerate(array.getStridesAndOffset().first)) {
      parameter.extents.push_back(std::max(array.getDimSize(axis), bundle::dynamicExtent));
      if (stride == 1)
        parameter.unitStrideAxis = static_cast<int32_t>(axis);
    }
  }
  return parameters;
}

} // namespace raddle
