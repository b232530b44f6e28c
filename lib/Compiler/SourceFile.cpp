// Reading a file of IR.

#include "raddle/Compiler/SourceFile.h"

#include "raddle/Compiler/Registration.h"
#include "raddle/Support/Text.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace raddle;

SourceFile::SourceFile() : context(MLIRContext::Threading::DISABLED) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
}

/// Gives a copy that MLIR's parser can take.
static llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
checkSource(llvm::MemoryBufferRef buffer) {
  StringRef text = buffer.getBuffer(), name = buffer.getBufferIdentifier();
  if (text.size() > kMaxTextMiB << 20)
    return llvm::createStringError(name + " is larger than " + Twine(kMaxTextMiB) + " MiB");
  // The parser's message would quote the file's raw bytes.
  size_t bad = text.find('\0');
  llvm::json::isUTF8(text.take_front(bad), &bad);
  if (!isBytecode(buffer) && bad != StringRef::npos)
    return llvm::createStringError(
        name + " is neither MLIR text in UTF-8 nor MLIR bytecode; see its line " +
        Twine(1 + text.take_front(bad).count('\n')));
  if (!isBytecode(buffer) && nestsTooDeeply(text))
    return llvm::createStringError(name + " nests brackets more than " + Twine(kMaxBrackets) +
                                   " deep");
  return llvm::MemoryBuffer::getMemBufferCopy(dropByteOrderMark(text), name);
}

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> raddle::loadSource(StringRef path) {
  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> buffer = readText(path);
  if (!buffer)
    return llvm::createStringError("cannot open input file '" + path +
                                   "': " + llvm::toString(buffer.takeError()));
  return checkSource(**buffer);
}

bool SourceFile::read(std::unique_ptr<llvm::MemoryBuffer> buffer) {
  sources.AddNewSourceBuffer(std::move(buffer), SMLoc());
  module = parseSourceFile<ModuleOp>(sources, &context);
  return static_cast<bool>(module);
}

std::unique_ptr<SourceFile> SourceFile::open(StringRef path) {
  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> buffer = loadSource(path);
  if (!buffer) {
    llvm::WithColor::error() << llvm::toString(buffer.takeError()) << '\n';
    return nullptr;
  }
  std::unique_ptr<SourceFile> file(new SourceFile);
  file->printer.emplace(file->sources, &file->context, llvm::errs());
  return file->read(std::move(*buffer)) ? std::move(file) : nullptr;
}

std::unique_ptr<SourceFile> SourceFile::parse(StringRef text, StringRef name,
                                              std::function<void(Diagnostic &)> handler) {
  std::unique_ptr<SourceFile> file(new SourceFile);
  file->context.getDiagEngine().registerHandler(std::move(handler));
  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> buffer = checkSource({text, name});
  if (!buffer) {
    emitError(UnknownLoc::get(&file->context), llvm::toString(buffer.takeError()));
    return nullptr;
  }
  return file->read(std::move(*buffer)) ? std::move(file) : nullptr;
}
