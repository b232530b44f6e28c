// Parses test kernels and collects what the interpreter reports.

#include "Harness.h"

#include "raddle/Dialect/Aref/IR/Aref.h"
#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::interpreter;
using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

static MLIRContext &getContext() {
  static MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<aref::ArefDialect, tile::TileDialect, tilegpu::TileGPUDialect,
                      arith::ArithDialect, func::FuncDialect, math::MathDialect,
                      memref::MemRefDialect, scf::SCFDialect, ub::UBDialect>();
  context.printOpOnDiagnostic(false);
  return context;
}

AssertionResult Outcome::succeeded() const {
  if (status == Status::Success && diagnostics.empty())
    return AssertionSuccess();
  return AssertionFailure() << diagnostics;
}

AssertionResult Outcome::failedWith(Status expected, ArrayRef<std::string> messages) const {
  if (status != expected)
    return AssertionFailure() << "status " << static_cast<int>(status) << ": " << diagnostics;
  for (const std::string &message : messages)
    if (!StringRef(diagnostics).contains(message))
      return AssertionFailure() << "no \"" << message << "\" in " << diagnostics;
  return AssertionSuccess();
}

static std::string describe(const Diagnostic &diagnostic) {
  auto name = dyn_cast<NameLoc>(diagnostic.getLocation());
  std::string text = (name ? name.getName().str() + ": " : "") + diagnostic.str() + "\n";
  for (const Diagnostic &note : diagnostic.getNotes())
    text += describe(note);
  return text;
}

Outcome interpreter::interpret(const std::string &source, ArrayRef<Argument> arguments,
                               const Options &options) {
  Outcome outcome{Status::BadInput, ""};
  int errors = 0;
  ScopedDiagnosticHandler handler(&getContext(), [&](Diagnostic &diagnostic) {
    outcome.diagnostics += describe(diagnostic);
    ++errors;
  });
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(source, &getContext());
  if (!module) {
    ADD_FAILURE() << outcome.diagnostics << source;
    return outcome;
  }
  outcome.status = run(*module, arguments, options);
  EXPECT_EQ(errors, outcome.status == Status::Success ? 0 : 1);
  return outcome;
}

std::string interpreter::makeKernel(const std::string &parameters, const std::string &body,
                                    const std::string &attributes) {
  std::string text = "func.func @kernel(" + parameters + ") attributes {" + attributes + "} {\n";
  for (int number = 0; number <= 4; ++number)
    text += llvm::formatv("%c{0} = arith.constant {0} : index\n", number);
  return text + body + "\nreturn\n}\n";
}

AssertionResult interpreter::computes(const std::string &body, const std::string &shapeAndElement,
                                      const std::string &expected) {
  auto wanted = dyn_cast_if_present<DenseElementsAttr>(
      parseAttribute("dense<" + expected + "> : tensor<" + shapeAndElement + ">", &getContext()));
  if (!wanted)
    return AssertionFailure() << "bad literal " << expected;
  ShapedType type = wanted.getType();
  int64_t bytes = tile::getElementBytes(type.getElementType());
  std::vector<uint8_t> memory(type.getNumElements() * bytes, 0xA5);
  std::string offsets = llvm::join(SmallVector<StringRef>(type.getRank(), "%c0"), ", ");
  std::string store = llvm::formatv("\ntile.store %r, %out[{0}] : tensor<{1}> -> memref<{1}>",
                                    offsets, shapeAndElement);
  Outcome outcome = interpret(makeKernel("%out: memref<" + shapeAndElement + ">", body + store),
                              {view(memory, type.getShape().vec())});
  if (!outcome.succeeded())
    return outcome.succeeded();

  for (auto [index, element] : llvm::enumerate(wanted.getValues<Attribute>())) {
    APInt actual(8 * bytes, 0);
    llvm::LoadIntFromMemory(actual, &memory[index * bytes], bytes);
    auto real = dyn_cast<FloatAttr>(element);
    if (real && real.getValue().isNaN() && APFloat(real.getValue().getSemantics(), actual).isNaN())
      continue;
    APInt bits = real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(element).getValue();
    if (actual.getZExtValue() != bits.getZExtValue())
      return AssertionFailure() << "element " << index << " is 0x"
                                << llvm::utohexstr(actual.getZExtValue()) << ", not 0x"
                                << llvm::utohexstr(bits.getZExtValue()) << ", after\n"
                                << body;
  }
  return AssertionSuccess();
}
