// Cuts PTX text into tokens.

#include "PTX/Lexer.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace raddle::emulator {

static bool isNameCharacter(char c) { return llvm::isAlnum(c) || c == '_' || c == '$'; }

static size_t measureWord(StringRef text, bool withDots) {
  size_t length = 1;
  while (length < text.size()) {
    if (text.substr(length).starts_with("::"))
      length += 2;
    else if (isNameCharacter(text[length]) || (withDots && text[length] == '.'))
      ++length;
    else
      break;
  }
  return length;
}

static size_t measureNumber(StringRef text) {
  size_t length = measureWord(text, /*withDots=*/true);
  StringRef head = text.take_front(length), tail = text.drop_front(length);
  bool signedExponent = head.ends_with_insensitive("e") &&
                        head.drop_back().find_first_not_of("0123456789.") == StringRef::npos &&
                        (tail.starts_with("-") || tail.starts_with("+"));
  return signedExponent ? length + measureWord(tail, /*withDots=*/false) : length;
}

std::string unquote(StringRef string) {
  std::string text;
  for (StringRef rest = string.drop_front(!string.empty()); rest.size() > 1;) {
    uint8_t code = 0;
    bool isOctal = rest.consume_front("\\") && !rest.take_front(3).getAsInteger(8, code);
    text += isOctal ? static_cast<char>(code) : rest.front();
    rest = rest.substr(isOctal ? 3 : 1);
  }
  return text;
}

void Lexer::skipSpace() {
  while (!rest.empty()) {
    size_t length = 1;
    if (rest.starts_with("//")) {
      length = std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("/*")) {
      length = rest.find("*/", 2);
      if (length == StringRef::npos)
        return fail(line, "the comment never ends");
      length += 2;
    } else if (!llvm::isSpace(rest.front())) {
      return;
    }
    line += rest.take_front(length).count('\n');
    rest = rest.drop_front(length);
  }
}

void Lexer::advance() {
  skipSpace();
  current = {Token::End, "", line};
  if (rest.empty())
    return;
  char first = rest.front();
  Token::Kind kind = Token::Punctuation;
  size_t length = 1;
  if (llvm::isDigit(first)) {
    kind = Token::Number;
    length = measureNumber(rest);
  } else if (first == '.' || first == '%' || isNameCharacter(first)) {
    kind = first == '.' ? Token::Directive : Token::Word;
    length = measureWord(rest, kind == Token::Word);
  } else if (first == '"') {
    kind = Token::String;
    while (length < rest.size() && rest[length] != '"' && rest[length] != '\n')
      length += rest[length] == '\\' ? 2 : 1;
    if (length >= rest.size() || rest[length++] != '"')
      return fail("the string never ends");
  } else if (llvm::is_contained({"<<", ">>", "<=", ">=", "==", "!=", "&&", "||"},
                                rest.take_front(2))) {
    length = 2;
  } else if (!llvm::isPrint(first)) {
    return fail("byte 0x" + llvm::utohexstr(static_cast<uint8_t>(first)) + " is not PTX text");
  }
  current = {kind, rest.take_front(length), line};
  rest = rest.drop_front(length);
}

Token Lexer::next() {
  Token token = current;
  advance();
  return token;
}

bool Lexer::take(StringRef text) {
  if (current.text != text)
    return false;
  advance();
  return true;
}

void Lexer::expect(StringRef text) {
  if (!take(text))
    failExpected("'" + text + "'");
}

StringRef Lexer::expect(Token::Kind kind, StringRef what) {
  if (current.kind != kind)
    failExpected(what);
  return next().text;
}

uint32_t Lexer::expectCount() {
  uint32_t count = 0;
  if (current.kind != Token::Number || current.text.getAsInteger(0, count))
    failExpected("a 32-bit number");
  advance();
  return count;
}

void Lexer::skipLine(unsigned skipped) {
  while (!atEnd() && current.line == skipped)
    advance();
}

void Lexer::fail(unsigned where, const llvm::Twine &message) {
  if (!failed())
    error = ("PTX line " + llvm::Twine(where) + ": " + message).str();
  rest = "";
  current = {Token::End, "", where};
}

void Lexer::failExpected(const llvm::Twine &what) {
  fail("expected " + what + ", found " +
       (atEnd() ? "the end of the text" : "'" + current.text.str() + "'"));
}

} // namespace raddle::emulator
