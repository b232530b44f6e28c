// Cuts PTX text into tokens, and keeps the first error found in it.

#ifndef RADDLE_LIB_EMULATOR_PTX_LEXER_H
#define RADDLE_LIB_EMULATOR_PTX_LEXER_H

#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/Twine.h"

#include <cstdint>
#include <string>

namespace raddle::emulator {

struct Token {
  /// A word keeps its dots ("ld.global.u32", "%tid.x"); a directive has only its first.
  enum Kind : uint8_t { End, Word, Directive, Number, String, Punctuation };

  Kind kind = End;
  llvm::StringRef text;
  unsigned line = 1;
};

/// After an error the input seems to end, so that every parsing loop stops.
class Lexer {
public:
  explicit Lexer(llvm::StringRef text) : rest(text) { advance(); }

  const Token &peek() const { return current; }
  bool atEnd() const { return current.kind == Token::End; }
  Token next();
  /// Skips the next token if it is spelled `text`.
  bool take(llvm::StringRef text);
  void expect(llvm::StringRef text);
  llvm::StringRef expect(Token::Kind kind, llvm::StringRef what);
  uint32_t expectCount();
  void skipLine(unsigned skipped);

  void fail(unsigned where, const llvm::Twine &message);
  void fail(const llvm::Twine &message) { fail(current.line, message); }
  void failExpected(const llvm::Twine &what);
  bool failed() const { return !error.empty(); }
  const std::string &getError() const { return error; }

private:
  void advance();
  void skipSpace();

  llvm::StringRef rest;
  unsigned line = 1;
  Token current;
  std::string error;
};

/// The text of a string token, whose escapes are octal codes or single characters.
std::string unquote(llvm::StringRef string);

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_PTX_LEXER_H
