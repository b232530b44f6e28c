// The declarations of variables and device functions.

#ifndef RADDLE_LIB_EMULATOR_PTX_DECLARATIONS_H
#define RADDLE_LIB_EMULATOR_PTX_DECLARATIONS_H

#include "PTX/Operands.h"

namespace raddle::emulator {

struct Declaration {
  llvm::StringRef name;
  Type type;
  Variable variable;
};

struct DeviceFunction {
  llvm::StringRef name;
  std::vector<Declaration> results, parameters;
  /// The text from the opening brace on. A prototype has none.
  std::optional<Lexer> body;
};

/// Parses what follows the state space in `.shared .align 4 .b8 name[16]`.
Declaration parseDeclaration(Lexer &lexer, Space space);
/// Parses what follows `.func`, up to its body or semicolon.
DeviceFunction parseFunctionHeader(Lexer &lexer);
void skipPragma(Lexer &lexer);

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_PTX_DECLARATIONS_H
