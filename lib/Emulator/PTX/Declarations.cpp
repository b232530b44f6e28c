// Parses the declarations of variables and device functions.

#include "PTX/Declarations.h"

using llvm::StringRef;

namespace raddle::emulator {

Declaration parseDeclaration(Lexer &lexer, Space space) {
  Declaration declared{.name = "", .type = {}, .variable = {.space = space}};
  Variable &variable = declared.variable;
  uint64_t elements = 1;
  bool typed = false, describesPointee = false;
  while (lexer.peek().kind == Token::Directive) {
    StringRef word = lexer.peek().text.drop_front();
    std::optional<Type> type = Type::parse(word);
    if (type && type->kind != Type::Pred) {
      declared.type = *type;
      typed = true;
    } else if (word == "v2" || word == "v4") {
      elements = word.back() - '0';
    } else if (word == "ptr") {
      describesPointee = true;
    } else if (word != "align" && !describesPointee) {
      lexer.failExpected("a type");
    }
    lexer.next();
    if (word == "align") {
      uint32_t alignment = lexer.expectCount();
      if (!std::has_single_bit(alignment))
        lexer.fail("an alignment must be a power of two");
      else if (!describesPointee)
        variable.alignment = alignment;
    }
  }
  if (!typed)
    lexer.failExpected("a type");
  variable.size = elements * declared.type.bytes();
  variable.alignment = std::max<uint32_t>(variable.alignment, variable.size);
  declared.name = lexer.expect(Token::Word, "a name");
  variable.declaration = declared.name.data();
  while (lexer.take("[")) {
    variable.isDynamic = lexer.peek().text == "]";
    variable.size *= variable.isDynamic ? 0 : lexer.expectCount();
    if (variable.size >> 31)
      lexer.fail("'" + declared.name + "' is too large");
    lexer.expect("]");
  }
  return declared;
}

void skipPragma(Lexer &lexer) {
  do
    lexer.expect(Token::String, "a string");
  while (lexer.take(","));
  lexer.expect(";");
}

static std::vector<Declaration> parseFunctionParameters(Lexer &lexer) {
  std::vector<Declaration> parameters;
  if (!lexer.take("(") || lexer.take(")"))
    return parameters;
  do {
    if (lexer.peek().text == ".reg")
      lexer.fail("parameters in registers are not emulated; pass them in .param variables");
    lexer.expect(".param");
    parameters.push_back(parseDeclaration(lexer, Space::Local));
  } while (lexer.take(","));
  lexer.expect(")");
  return parameters;
}

DeviceFunction parseFunctionHeader(Lexer &lexer) {
  DeviceFunction function;
  function.results = parseFunctionParameters(lexer);
  function.name = lexer.expect(Token::Word, "a function name");
  function.parameters = parseFunctionParameters(lexer);
  lexer.take(".noreturn");
  if (lexer.peek().text == "{")
    function.body = lexer;
  return function;
}

} // namespace raddle::emulator
