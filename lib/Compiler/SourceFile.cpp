// Reading a file of IR.

#include "raddle/Compiler/SourceFile.h"

#include "raddle/Compiler/Registration.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace raddle;

SourceFile::SourceFile()
    : context(MLIRContext::Threading::DISABLED), handler(sources, &context, llvm::errs()) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
}

std::unique_ptr<SourceFile> SourceFile::open(StringRef path) {
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> buffer = openInputFile(path, &error);
  if (!buffer) {
    llvm::WithColor::error() << error << '\n';
    return nullptr;
  }
  std::unique_ptr<SourceFile> file(new SourceFile);
  file->sources.AddNewSourceBuffer(std::move(buffer), SMLoc());
  file->module = parseSourceFile<ModuleOp>(file->sources, &file->context);
  return file->module ? std::move(file) : nullptr;
}
