// A context that keeps its diagnostics.

#ifndef RADDLE_TEST_UNIT_VERIFICATION_HARNESS_H
#define RADDLE_TEST_UNIT_VERIFICATION_HARNESS_H

#include "raddle/Compiler/Registration.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

namespace raddle {

class VerificationTest : public testing::Test {
protected:
  VerificationTest() {
    mlir::DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
    context.printOpOnDiagnostic(false);
    context.getDiagEngine().registerHandler(
        [this](mlir::Diagnostic &diagnostic) { diagnostics += diagnostic.str() + "\n"; });
  }

  mlir::OwningOpRef<mlir::ModuleOp> parse(llvm::StringRef text) {
    return mlir::parseSourceString<mlir::ModuleOp>(text, &context);
  }
  mlir::OwningOpRef<mlir::ModuleOp> parseExample(const std::string &name) {
    return mlir::parseSourceFile<mlir::ModuleOp>(RADDLE_EXAMPLES "/" + name, &context);
  }
  testing::AssertionResult reported(llvm::StringRef message) const {
    return testing::AssertionResult(llvm::StringRef(diagnostics).contains(message)) << diagnostics;
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  std::string diagnostics;
};

} // namespace raddle

#endif // RADDLE_TEST_UNIT_VERIFICATION_HARNESS_H
