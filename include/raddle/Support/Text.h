// What the readers of text from outside have in common.

#ifndef RADDLE_SUPPORT_TEXT_H
#define RADDLE_SUPPORT_TEXT_H

#include "llvm/Support/JSON.h"

namespace raddle {

/// Some editors start a file with one.
inline llvm::StringRef dropByteOrderMark(llvm::StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  return text;
}

/// LLVM's and MLIR's parsers recurse at each bracket.
constexpr int kMaxBrackets = 256;

/// Takes MLIR or JSON, and passes over strings and comments.
inline bool nestsTooDeeply(llvm::StringRef text) {
  int depth = 0;
  for (size_t at = 0; at < text.size() && depth <= kMaxBrackets; ++at) {
    llvm::StringRef rest = text.drop_front(at);
    if (rest.starts_with("//")) {
      at += rest.take_until([](char c) { return c == '\n'; }).size();
    } else if (rest.starts_with("->")) {
      ++at;
    } else if (rest.front() == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\';
    } else {
      depth += llvm::StringRef("([{<").contains(rest.front());
      depth -= depth && llvm::StringRef(")]}>").contains(rest.front());
    }
  }
  return depth > kMaxBrackets;
}

inline llvm::Expected<llvm::json::Value> parseJSON(llvm::StringRef text) {
  if (nestsTooDeeply(text))
    return llvm::createStringError("it nests brackets more than %d deep", kMaxBrackets);
  return llvm::json::parse(dropByteOrderMark(text));
}

} // namespace raddle

#endif // RADDLE_SUPPORT_TEXT_H
