// Parses PTX's directives, declarations and statements.

#include "PTX/Reader.h"

#include "PTX/Decoder.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cstring>

using llvm::StringRef;

namespace raddle::emulator {
namespace {

struct Declaration {
  StringRef name;
  Type type;
  Variable variable;
};

/// Parses what follows the state space in `.shared .align 4 .b8 name[16]`.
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

/// Reads one `.entry`, from its parameter list to its closing brace.
class KernelReader {
public:
  KernelReader(Lexer &lexer, Kernel &kernel, const llvm::StringMap<Variable> &globals,
               StringRef target)
      : lexer(lexer), kernel(kernel), names(kernel, globals), target(target) {}

  void read() {
    if (lexer.take("(") && !lexer.take(")"))
      readParameters();
    while (lexer.peek().kind == Token::Directive)
      readTuningDirective();
    lexer.expect("{");
    labelScopes.emplace_back();
    while (!labelScopes.empty() && !lexer.failed())
      readStatement();
    if (!names.finish())
      lexer.fail(lastLine, "'" + kernel.name + "' has more than 48 KB of static shared memory");
    if (lexer.failed())
      return;
    Instruction &last = kernel.code.emplace_back();
    last.kind = Instruction::Kind::Exit;
    last.opcode = "ret";
    last.line = lastLine;
    findJoins(kernel.code);
  }

private:
  struct LabelUse {
    Token label;
    size_t pc, index;
  };
  struct LabelScope {
    llvm::StringMap<unsigned> labels;
    std::vector<LabelUse> uses;
  };

  /// Declares a variable at the end of a frame of at most `limit` bytes.
  Variable declareInFrame(Space space, uint32_t &frameBytes, uint32_t limit) {
    Declaration declared = parseDeclaration(lexer, space);
    Variable &variable = declared.variable;
    variable.address = llvm::alignTo(frameBytes, variable.alignment);
    if (variable.address + variable.size > limit)
      lexer.fail("'" + declared.name + "' ends past the limit of " + llvm::Twine(limit) + " bytes");
    frameBytes = variable.address + variable.size;
    checkNew(names.declareVariable(declared.name, variable), declared.name);
    return variable;
  }

  void checkNew(bool isNew, StringRef name) {
    if (!isNew)
      lexer.fail("'" + name + "' is declared twice");
  }

  void readParameters() {
    do {
      lexer.expect(".param");
      Variable added = declareInFrame(Space::Param, kernel.parameterBytes, 32764);
      kernel.parameters.push_back(
          {static_cast<uint32_t>(added.address), static_cast<uint32_t>(added.size)});
    } while (lexer.take(","));
    lexer.expect(")");
  }

  uint32_t readPositive() {
    unsigned line = lexer.peek().line;
    uint32_t value = lexer.expectCount();
    if (value == 0 || value > 65536)
      lexer.fail(line, "the number must be between 1 and 65536");
    return value;
  }

  Dim3 readDim3() {
    Dim3 size{.x = readPositive()};
    if (lexer.take(","))
      size.y = readPositive();
    if (lexer.take(","))
      size.z = readPositive();
    if (size.volume() > 1024)
      lexer.fail("the size " + size.str() + " is larger than any block or cluster");
    return size;
  }

  void readTuningDirective() {
    if (lexer.take(".reqntid"))
      kernel.requiredBlock = readDim3();
    else if (lexer.take(".maxntid"))
      kernel.largestBlock = readDim3();
    else if (lexer.take(".reqnctapercluster"))
      kernel.requiredCluster = readDim3();
    else if (lexer.take(".minnctapersm"))
      kernel.minBlocksPerSm = readPositive();
    else if (lexer.take(".maxnreg"))
      kernel.maxRegisters = readPositive();
    else if (lexer.take(".maxclusterrank"))
      readPositive();
    else if (lexer.take(".explicitcluster"))
      kernel.explicitCluster = true;
    else if (lexer.take(".pragma"))
      skipPragma(lexer);
    else
      lexer.fail("unknown directive '" + lexer.peek().text + "'");
  }

  void readRegisters() {
    StringRef spelling = lexer.expect(Token::Directive, "a type");
    std::optional<Type> type = Type::parse(spelling.substr(1));
    if (!type)
      return lexer.fail("registers of type '" + spelling + "' are not emulated");
    do {
      StringRef name = lexer.expect(Token::Word, "a register name");
      std::optional<uint32_t> count;
      if (lexer.take("<")) {
        count = lexer.expectCount();
        lexer.expect(">");
      }
      checkNew(names.declareRegisters(name, *type, count), name);
    } while (lexer.take(","));
    lexer.expect(";");
  }

  void readStatement() {
    lastLine = lexer.peek().line;
    if (lexer.take("{")) {
      names.openScope();
      labelScopes.emplace_back();
    } else if (lexer.take("}")) {
      names.closeScope();
      closeLabelScope();
    } else if (lexer.take(".reg")) {
      readRegisters();
    } else if (lexer.take(".local")) {
      declareInFrame(Space::Local, kernel.localBytes, 512 * 1024);
      lexer.expect(";");
    } else if (lexer.take(".shared")) {
      Declaration declared = parseDeclaration(lexer, Space::Shared);
      checkNew(names.declareVariable(declared.name, declared.variable), declared.name);
      lexer.expect(";");
    } else if (lexer.take(".loc")) {
      sourceFile = lexer.expectCount();
      sourceLine = lexer.expectCount();
      lexer.skipLine(lastLine);
    } else if (lexer.take(".pragma")) {
      skipPragma(lexer);
    } else if (!lexer.take(";")) {
      readLabelOrInstruction();
    }
  }

  /// Resolves the branches to this scope's labels, and hands the rest outward.
  void closeLabelScope() {
    LabelScope scope = std::move(labelScopes.back());
    labelScopes.pop_back();
    for (const LabelUse &use : scope.uses) {
      if (auto found = scope.labels.find(use.label.text); found != scope.labels.end())
        kernel.code[use.pc].targets[use.index] = found->second;
      else if (labelScopes.empty())
        lexer.fail(use.label.line, "there is no label '" + use.label.text + "'");
      else
        labelScopes.back().uses.push_back(use);
    }
  }

  Token readLabelName() {
    Token label = lexer.peek();
    lexer.expect(Token::Word, "a label");
    return label;
  }

  void defineLabel(StringRef name) {
    if (!lexer.take(".branchtargets"))
      return checkNew(labelScopes.back().labels.try_emplace(name, kernel.code.size()).second, name);
    std::vector<Token> &table = branchTables[name];
    table.clear();
    do
      table.push_back(readLabelName());
    while (lexer.take(","));
    lexer.expect(";");
  }

  void addTarget(Instruction &branch, Token label) {
    labelScopes.back().uses.push_back({label, kernel.code.size(), branch.targets.size()});
    branch.targets.push_back(0);
  }

  std::vector<Operand> readOperands(Instruction &instruction) {
    std::vector<Operand> operands;
    StringRef family = StringRef(instruction.opcode).split('.').first;
    if (family == "bra") {
      addTarget(instruction, readLabelName());
    } else if (family == "brx") {
      operands.push_back(names.parseOperand(lexer));
      lexer.expect(",");
      Token table = readLabelName();
      if (!branchTables.contains(table.text))
        lexer.fail(table.line, "there is no .branchtargets list '" + table.text + "'");
      for (Token label : branchTables[table.text])
        addTarget(instruction, label);
    } else if (lexer.peek().text != ";") {
      do
        operands.push_back(names.parseOperand(lexer));
      while (lexer.take(","));
    }
    lexer.expect(";");
    return operands;
  }

  void readLabelOrInstruction() {
    Instruction instruction;
    if (lexer.take("@")) {
      Operand guard = names.parseOperand(lexer);
      if (guard.kind != Operand::Register || guard.bits != 1)
        lexer.fail(lastLine, "a guard must be a predicate register");
      instruction.guard = guard.slot;
      instruction.guardNegated = guard.negated;
    }
    StringRef word = lexer.expect(Token::Word, "an instruction");
    if (!instruction.guard && lexer.take(":"))
      return defineLabel(word);
    instruction.opcode = word;
    while (lexer.peek().kind == Token::Directive)
      instruction.opcode += lexer.next().text;
    instruction.line = lastLine;
    instruction.sourceFile = sourceFile;
    instruction.sourceLine = sourceLine;

    const DecodeFunction *decode = findDecodeFunction(word.split('.').first);
    if (!decode)
      return lexer.fail(lastLine, "unknown instruction '" + instruction.opcode + "'");
    std::vector<Operand> operands = readOperands(instruction);
    if (lexer.failed())
      return;
    Decoder decoder(instruction, operands, names, lexer, target);
    (*decode)(decoder);
    decoder.finish();
    kernel.code.push_back(std::move(instruction));
  }

  Lexer &lexer;
  Kernel &kernel;
  Names names;
  StringRef target;
  std::vector<LabelScope> labelScopes;
  llvm::StringMap<std::vector<Token>> branchTables;
  unsigned lastLine = 0, sourceFile = 0, sourceLine = 0;
};

class ModuleReader {
public:
  ModuleReader(StringRef text, AllocateGlobal allocate) : lexer(text), allocate(allocate) {}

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
  void readHeader() {
    lexer.expect(".version");
    lexer.expect(Token::Number, "a version");
    lexer.expect(".target");
    unsigned line = lexer.peek().line;
    StringRef digits = target = lexer.expect(Token::Word, "a target");
    if (!digits.consume_front("sm_") || digits.consumeInteger(10, architecture) ||
        architecture > 90)
      lexer.fail(line, "the emulated device is sm_90 and cannot run '" + target + "'");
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
      kernel.architecture = architecture;
      KernelReader(lexer, kernel, globals, target).read();
    } else if (lexer.take(".shared")) {
      declare(parseDeclaration(lexer, Space::Shared));
    } else if (lexer.take(".global") || lexer.take(".const")) {
      readData();
    } else if (lexer.take(".file")) {
      uint32_t index = lexer.expectCount();
      // The name may follow a folder.
      do
        sourceFiles[index] = lexer.expect(Token::String, "a file name").trim('"');
      while (lexer.peek().kind == Token::String);
      lexer.skipLine(line);
    } else if (lexer.take(".section")) {
      while (!lexer.atEnd() && lexer.peek().text != "}")
        lexer.next();
      lexer.expect("}");
    } else if (lexer.take(".pragma")) {
      skipPragma(lexer);
    } else if (lexer.peek().text == ".func") {
      lexer.fail("device functions are not emulated; inline them");
    } else {
      lexer.failExpected("a kernel or a declaration");
    }
  }

  void declare(const Declaration &declared) {
    if (!globals.try_emplace(declared.name, declared.variable).second)
      lexer.fail("'" + declared.name + "' is declared twice");
    lexer.expect(";");
  }

  std::vector<uint64_t> readInitializer(Type type) {
    std::vector<uint64_t> values;
    int depth = 0;
    do {
      while (lexer.take("{"))
        ++depth;
      values.push_back(getLiteralBits(parseLiteral(lexer), type));
      while (depth > 0 && lexer.take("}"))
        --depth;
    } while (depth > 0 && lexer.take(","));
    if (depth > 0)
      lexer.failExpected("'}'");
    return values;
  }

  void readData() {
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
  AllocateGlobal allocate;
  Module module;
  StringRef target;
  unsigned architecture = 0;
  llvm::StringMap<Variable> globals;
  std::map<unsigned, std::string> sourceFiles;
};

} // namespace

llvm::Expected<Module> readModule(StringRef text, AllocateGlobal allocate) {
  return ModuleReader(text, allocate).read();
}

} // namespace raddle::emulator
