// What the readers of text from outside have in common.

#ifndef RADDLE_SUPPORT_TEXT_H
#define RADDLE_SUPPORT_TEXT_H

#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

namespace raddle {

/// Of a source, a mapping, a scheduling problem, a schedule and PTX.
constexpr size_t kMaxTextMiB = 64;
/// LLVM's and MLIR's parsers recurse at each bracket.
constexpr size_t kMaxBrackets = 256;

/// Reads a file, or standard input for "-". Its error does not name the file.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> readText(llvm::StringRef path);

/// Some editors start a file with one.
llvm::StringRef dropByteOrderMark(llvm::StringRef text);

/// Takes MLIR or JSON, and passes over strings and comments.
bool nestsTooDeeply(llvm::StringRef text);

llvm::Expected<llvm::json::Value> parseJSON(llvm::StringRef text);

} // namespace raddle

#endif // RADDLE_SUPPORT_TEXT_H
