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

static constexpr size_t kMaxSourceMiB = 64;
/// MLIR's parser recurses at each bracket.
static constexpr int kMaxBrackets = 256;

static bool nestsTooDeeply(StringRef text) {
  int depth = 0;
  for (size_t at = 0; at < text.size() && depth <= kMaxBrackets; ++at) {
    StringRef rest = text.drop_front(at);
    if (rest.starts_with("//")) {
      at += rest.take_until([](char c) { return c == '\n'; }).size();
    } else if (rest.starts_with("->")) {
      ++at;
    } else if (rest.front() == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\';
    } else {
      depth += StringRef("([{<").contains(rest.front());
      depth -= depth && StringRef(")]}>").contains(rest.front());
    }
  }
  return depth > kMaxBrackets;
}

SourceFile::SourceFile() : context(MLIRContext::Threading::DISABLED) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
}

bool SourceFile::read(llvm::MemoryBufferRef buffer) {
  // The parser's message would quote the file's raw bytes.
  StringRef text = buffer.getBuffer(), name = buffer.getBufferIdentifier();
  if (text.size() > kMaxSourceMiB << 20) {
    emitError(UnknownLoc::get(&context)) << name << " is larger than " << kMaxSourceMiB << " MiB";
    return false;
  }
  if (!isBytecode(buffer) && (text.contains('\0') || !llvm::json::isUTF8(text))) {
    emitError(UnknownLoc::get(&context))
        << name << " is neither MLIR text in UTF-8 nor MLIR bytecode";
    return false;
  }
  if (!isBytecode(buffer) && nestsTooDeeply(text)) {
    emitError(UnknownLoc::get(&context))
        << name << " nests brackets more than " << kMaxBrackets << " deep";
    return false;
  }
  // Some editors start a file with a byte-order mark.
  text.consume_front("\xEF\xBB\xBF");
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, name), SMLoc());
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
