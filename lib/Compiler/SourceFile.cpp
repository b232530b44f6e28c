// Reading a file of IR.

#include "raddle/Compiler/SourceFile.h"

#include "raddle/Compiler/Registration.h"
#include "raddle/Support/Text.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace raddle;

static constexpr size_t kMaxSourceMiB = 64;

SourceFile::SourceFile() : context(MLIRContext::Threading::DISABLED) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
}

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
raddle::checkSource(llvm::MemoryBufferRef buffer) {
  StringRef text = buffer.getBuffer(), name = buffer.getBufferIdentifier();
  if (text.size() > kMaxSourceMiB << 20)
    return llvm::createStringError(name + " is larger than " + Twine(kMaxSourceMiB) + " MiB");
  // The parser's message would quote the file's raw bytes.
  if (!isBytecode(buffer) && (text.contains('\0') || !llvm::json::isUTF8(text)))
    return llvm::createStringError(name + " is neither MLIR text in UTF-8 nor MLIR bytecode");
  if (!isBytecode(buffer) && nestsTooDeeply(text))
    return llvm::createStringError(name + " nests brackets more than " + Twine(kMaxBrackets) +
                                   " deep");
  return llvm::MemoryBuffer::getMemBufferCopy(dropByteOrderMark(text), name);
}

bool SourceFile::read(llvm::MemoryBufferRef buffer) {
  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> checked = checkSource(buffer);
  if (!checked) {
    emitError(UnknownLoc::get(&context), llvm::toString(checked.takeError()));
    return false;
  }
  sources.AddNewSourceBuffer(std::move(*checked), SMLoc());
  module = parseSourceFile<ModuleOp>(sources, &context);
  return static_cast<bool>(module);
}

std::unique_ptr<SourceFile> SourceFile::open(StringRef path) {
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> buffer = openInputFile(path, &error);
  if (!buffer) {
    llvm::WithColor::error() << error << '\n';
    return nullptr;
  }
  std::unique_ptr<SourceFile> file(new SourceFile);
  file->printer.emplace(file->sources, &file->context, llvm::errs());
  return file->read(*buffer) ? std::move(file) : nullptr;
}

std::unique_ptr<SourceFile> SourceFile::parse(StringRef text, StringRef name,
                                              std::function<void(Diagnostic &)> handler) {
  std::unique_ptr<SourceFile> file(new SourceFile);
  file->context.getDiagEngine().registerHandler(std::move(handler));
  return file->read({text, name}) ? std::move(file) : nullptr;
}
