// Parses a module's header, its variables and its list of kernels and functions.

#include "PTX/Reader.h"

#include "PTX/KernelReader.h"

#include "llvm/ADT/STLExtras.h"

#include <cstring>

using llvm::StringRef;

namespace raddle::emulator {
namespace {

class ModuleReader {
public:
  ModuleReader(StringRef text, const Chip &chip, AllocateGlobal allocate, FormSet *executedForms)
      : lexer(text), chip(chip), allocate(allocate) {
    scope.executedForms = executedForms;
    if (text.contains(".func"))
      findFunctions(lexer);
  }

  llvm::Expected<Module> read() {
    readHeader();
    while (!lexer.atEnd())
      readItem();
    if (lexer.failed())
      return llvm::createStringError(lexer.getError());
    for (Kernel &kernel : module.kernels)
      kernel.sourceFiles = sourceFiles;
    return std::move(module);
  }

private:
  /// Looks ahead, as a call may come before its function's body. Errors are found later.
  void findFunctions(Lexer ahead) {
    while (!ahead.atEnd()) {
      if (ahead.next().text != ".func")
        continue;
      Lexer header = ahead;
      if (DeviceFunction function = parseFunctionHeader(header); function.body)
        scope.functions.try_emplace(function.name, function);
    }
  }

  void readFunction() {
    unsigned line = lexer.peek().line;
    DeviceFunction function = parseFunctionHeader(lexer);
    if (!function.body)
      return lexer.expect(";");
    if (scope.functions.lookup(function.name).name.data() != function.name.data())
      lexer.fail(line, "'" + function.name + "' is defined twice");
    checkFunction(lexer, scope, function);
  }

  void readHeader() {
    lexer.expect(".version");
    lexer.expect(Token::Number, "a version");
    lexer.expect(".target");
    unsigned line = lexer.peek().line;
    unsigned &architecture = scope.architecture;
    StringRef digits = scope.target = lexer.expect(Token::Word, "a target");
    if (!digits.consume_front("sm_") || digits.consumeInteger(10, architecture) ||
        architecture > chip.capability || (!digits.empty() && architecture != chip.capability))
      lexer.fail(line, "the emulated device is sm_" + llvm::Twine(chip.capability) +
                           " and cannot run '" + scope.target + "'");
    else if (architecture > 100)
      lexer.fail(line, "'" + scope.target + "' is not emulated; use a .target up to sm_100");
    while (lexer.take(","))
      lexer.expect(Token::Word, "a target option");
    lexer.expect(".address_size");
    lexer.expect("64");
  }

  void readItem() {
    unsigned line = lexer.peek().line;
    if (lexer.take(".visible") || lexer.take(".weak") || lexer.take(".extern") ||
        lexer.take(".common"))
      return;
    if (lexer.take(".entry")) {
      Kernel &kernel = module.kernels.emplace_back();
      kernel.name = lexer.expect(Token::Word, "a kernel name");
      kernel.architecture = scope.architecture;
      readKernel(lexer, scope, kernel);
    } else if (lexer.take(".shared")) {
      declare(parseDeclaration(lexer, Space::Shared));
    } else if (lexer.take(".global") || lexer.take(".const")) {
      readData();
    } else if (lexer.take(".file")) {
      uint32_t index = lexer.expectCount();
      // The name may follow a folder.
      do
        sourceFiles[index] = unquote(lexer.expect(Token::String, "a file name"));
      while (lexer.peek().kind == Token::String);
      lexer.skipLine(line);
    } else if (lexer.take(".section")) {
      while (!lexer.atEnd() && lexer.peek().text != "}")
        lexer.next();
      lexer.expect("}");
    } else if (lexer.take(".pragma")) {
      skipPragma(lexer);
    } else if (lexer.take(".func")) {
      readFunction();
    } else {
      lexer.failExpected("a kernel or a declaration");
    }
  }

  void declare(const Declaration &declared) {
    if (!scope.globals.try_emplace(declared.name, declared.variable).second)
      lexer.fail("'" + declared.name + "' is declared twice");
    lexer.expect(";");
  }

  /// Reads `name` or `generic(name)`, with an optional offset.
  uint64_t readAddress() {
    unsigned line = lexer.peek().line;
    bool isGeneric = lexer.take("generic");
    if (isGeneric)
      lexer.expect("(");
    StringRef name = lexer.expect(Token::Word, "a name");
    uint64_t address = scope.globals.lookup(name).address;
    if (!address)
      lexer.fail(line, "'" + name + "' is not a variable in global or constant memory");
    if (isGeneric)
      lexer.expect(")");
    return address + (lexer.take("+") ? parseLiteral(lexer).value : 0);
  }

  std::vector<uint64_t> readInitializer(Type type) {
    std::vector<uint64_t> values;
    int depth = 0;
    do {
      while (lexer.take("{"))
        ++depth;
      values.push_back(lexer.peek().kind == Token::Word
                           ? readAddress()
                           : getLiteralBits(parseLiteral(lexer), type));
      while (depth > 0 && lexer.take("}"))
        --depth;
    } while (depth > 0 && lexer.take(","));
    if (depth > 0)
      lexer.failExpected("'}'");
    return values;
  }

  void readData() {
    // All memory is the host's here, so a managed variable is like any other.
    if (lexer.take(".attribute"))
      for (StringRef token : {"(", ".managed", ")"})
        lexer.expect(token);
    Declaration declared = parseDeclaration(lexer, Space::Global);
    Variable &variable = declared.variable;
    std::vector<uint64_t> values;
    if (lexer.take("="))
      values = readInitializer(declared.type);
    size_t width = declared.type.bytes();
    if (variable.isDynamic)
      variable.size = values.size() * width;
    if (values.size() * width > variable.size)
      lexer.fail("'" + declared.name + "' has too many initial values");
    uint8_t *data = lexer.failed() ? nullptr : allocate(variable.size, variable.alignment);
    if (!data)
      return lexer.fail("cannot allocate '" + declared.name + "'");
    std::memset(data, 0, variable.size);
    for (auto [index, value] : llvm::enumerate(values))
      std::memcpy(data + index * width, &value, width);
    variable.address = reinterpret_cast<uintptr_t>(data);
    declare(declared);
  }

  Lexer lexer;
  const Chip &chip;
  AllocateGlobal allocate;
  Module module;
  ModuleScope scope;
  std::map<unsigned, std::string> sourceFiles;
};

} // namespace

llvm::Expected<Module> readModule(StringRef text, const Chip &chip, AllocateGlobal allocate,
                                  FormSet *executedForms) {
  return ModuleReader(text, chip, allocate, executedForms).read();
}

} // namespace raddle::emulator
