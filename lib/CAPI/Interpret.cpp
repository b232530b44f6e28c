// raddleInterpret, raddleInterpretCheck and raddleCountWork.

#include "Source.h"

#include "raddle/Compiler/Compiler.h"
#include "raddle/Interpreter/Census.h"
#include "raddle/Interpreter/Interpreter.h"
#include "raddle/Runtime/Arguments.h"

#include "mlir/AsmParser/AsmParser.h"
#include "llvm/Support/FormatVariadic.h"

using namespace raddle;
using namespace raddle::capi;

/// `argument` is bound, so an integer is sign-extended.
static interpreter::Argument convert(const runtime::Argument &argument,
                                     mlir::MLIRContext *context) {
  if (argument.isArray())
    return interpreter::Array{reinterpret_cast<void *>(argument.value), argument.extents,
                              argument.strides};
  if (!isFloat(argument.type))
    return static_cast<int64_t>(argument.value);
  auto type = llvm::cast<mlir::FloatType>(mlir::parseType(getName(argument.type), context));
  return llvm::APFloat(type.getFloatSemantics(), llvm::APInt(type.getWidth(), argument.value))
      .convertToDouble();
}

static RaddleStatus interpret(RaddleBytes source, const char *fileName,
                              const RaddleArgument *arguments, size_t count, RaddleResult **place,
                              bool runs) {
  auto body = [&](RaddleResult &result) -> Outcome {
    std::unique_ptr<SourceFile> file = parseSource(source, fileName, result);
    if (!file)
      return RaddleCompileError;
    mlir::ModuleOp module = file->getModule();
    mlir::FailureOr<std::vector<bundle::Parameter>> parameters = getSignature(module);
    if (mlir::failed(parameters))
      return RaddleCompileError;
    auto bound = runtime::bindArguments(*parameters, {arguments, count});
    RADDLE_TRY(bound);
    if (!runs)
      return {};
    std::vector<interpreter::Argument> converted;
    for (const runtime::Argument &argument : *bound)
      converted.push_back(convert(argument, module.getContext()));
    interpreter::Status status = interpreter::run(module, converted);
    if (status == interpreter::Status::Success)
      return {};
    return status == interpreter::Status::Fault ? RaddleKernelFault : RaddleCompileError;
  };
  return guard({source.data, require(arguments, count)}, place, body);
}

RaddleStatus raddleInterpret(RaddleBytes source, const char *fileName,
                             const RaddleArgument *arguments, size_t count, RaddleResult **place) {
  return interpret(source, fileName, arguments, count, place, /*runs=*/true);
}

RaddleStatus raddleInterpretCheck(RaddleBytes source, const char *fileName,
                                  const RaddleArgument *arguments, size_t count,
                                  RaddleResult **place) {
  return interpret(source, fileName, arguments, count, place, /*runs=*/false);
}

RaddleStatus raddleCountWork(RaddleBytes source, const char *fileName, const char *options,
                             RaddleResult **place) {
  return guard({source.data}, place, [&](RaddleResult &result) -> Outcome {
    std::vector<std::vector<int64_t>> sizes;
    RADDLE_TRY(readOptions(options, {"sizes"}, [&](llvm::json::ObjectMapper &mapper) {
      return mapper.map("sizes", sizes);
    }));
    std::unique_ptr<SourceFile> file = parseSource(source, fileName, result);
    if (!file || mlir::failed(getSignature(file->getModule())))
      return RaddleCompileError;
    auto kernel = *file->getModule().getOps<mlir::func::FuncOp>().begin();
    mlir::FailureOr<llvm::json::Value> work = interpreter::countWork(kernel, sizes);
    if (mlir::failed(work))
      return RaddleCompileError;
    result.addArtifact("work", llvm::formatv("{0}", *work));
    return {};
  });
}
