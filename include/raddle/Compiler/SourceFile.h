// A parsed file of IR, whose diagnostics quote it.

#ifndef RADDLE_COMPILER_SOURCEFILE_H
#define RADDLE_COMPILER_SOURCEFILE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/SourceMgr.h"

namespace raddle {

/// A file as MLIR's parser can take it, if it is within the limits.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> loadSource(llvm::StringRef path);

/// Owns a context with Raddle's dialects.
class SourceFile {
public:
  /// Reads, parses and verifies `path`; null on failure. Diagnostics go to standard error.
  static std::unique_ptr<SourceFile> open(llvm::StringRef path);
  /// The same for text in memory, with diagnostics that go to `handler`.
  static std::unique_ptr<SourceFile> parse(llvm::StringRef text, llvm::StringRef name,
                                           std::function<void(mlir::Diagnostic &)> handler);

  mlir::ModuleOp getModule() const { return *module; }

private:
  SourceFile();
  bool read(std::unique_ptr<llvm::MemoryBuffer> buffer);

  llvm::SourceMgr sources;
  mlir::MLIRContext context;
  std::optional<mlir::SourceMgrDiagnosticHandler> printer;
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

} // namespace raddle

#endif // RADDLE_COMPILER_SOURCEFILE_H
