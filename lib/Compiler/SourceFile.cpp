// Reading a file of IR.

#include "raddle/Compiler/SourceFile.h"

#include "raddle/Compiler/Registration.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "llvm/Support/JSON.h"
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
  // The parser's message would quote the file's raw bytes.
  StringRef text = buffer->getBuffer();
  if (!isBytecode(*buffer) && (text.contains('\0') || !llvm::json::isUTF8(text))) {
    llvm::WithColor::error() << path << " is neither MLIR text in UTF-8 nor MLIR bytecode\n";
    return nullptr;
  }
  // Some editors start a file with a byte-order mark.
  if (text.consume_front("\xEF\xBB\xBF"))
    buffer = llvm::MemoryBuffer::getMemBufferCopy(text, buffer->getBufferIdentifier());

  std::unique_ptr<SourceFile> file(new SourceFile);
  file->sources.AddNewSourceBuffer(std::move(buffer), SMLoc());
  file->module = parseSourceFile<ModuleOp>(file->sources, &file->context);
  return file->module ? std::move(file) : nullptr;
}
