// A parsed file of IR, whose diagnostics quote it.

#ifndef RADDLE_COMPILER_SOURCEFILE_H
#define RADDLE_COMPILER_SOURCEFILE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/SourceMgr.h"

namespace raddle {

/// Owns a context with Raddle's dialects. While it lives, diagnostics go to standard error.
class SourceFile {
public:
  /// Reads, parses and verifies `path`; on failure prints why and gives null.
  static std::unique_ptr<SourceFile> open(llvm::StringRef path);

  mlir::ModuleOp getModule() const { return *module; }

private:
  SourceFile();

  llvm::SourceMgr sources;
  mlir::MLIRContext context;
  mlir::SourceMgrDiagnosticHandler handler;
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

} // namespace raddle

#endif // RADDLE_COMPILER_SOURCEFILE_H
