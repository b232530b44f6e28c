// Matches modifiers and checks operands.

#include "PTX/Decoder.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace raddle::emulator {

Decoder::Decoder(Instruction &instruction, llvm::ArrayRef<Operand> operands, Names &names,
                 Lexer &lexer, StringRef target)
    : instruction(instruction), operands(operands), names(names), lexer(lexer), target(target) {
  StringRef(instruction.opcode).split(modifiers, '.');
  modifiers.erase(modifiers.begin());
}

void Decoder::fail(const llvm::Twine &message) {
  lexer.fail(instruction.line, "'" + instruction.opcode + "' " + message);
}

void Decoder::finish() {
  if (!modifiers.empty())
    fail("has the unsupported modifier '." + modifiers.front() + "'");
  if (!operands.empty())
    fail("has too many operands");
  if (std::string error = findSyntaxError(instruction.opcode); !error.empty())
    fail(error);
  if (getKernel().architecture < 100)
    requireArchitecture(findFirstArchitecture(instruction.opcode));
  if (auto clock = names.getClock(); clock && llvm::is_contained(instruction.reads, *clock))
    define(withClock(*clock, std::move(instruction.execute)));
}

bool Decoder::take(StringRef modifier) {
  auto *found = llvm::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

std::optional<unsigned> Decoder::takeAny(Words choices) {
  for (auto [index, choice] : llvm::enumerate(choices))
    if (take(choice))
      return index;
  return std::nullopt;
}

unsigned Decoder::require(Words choices) {
  std::optional<unsigned> index = takeAny(choices);
  if (!index)
    fail("needs ." + llvm::join(choices, " or ."));
  return index.value_or(0);
}

StringRef Decoder::takeNumbered(StringRef prefix) {
  for (StringRef modifier : modifiers) {
    StringRef rest = modifier;
    if (rest.consume_front(prefix) && !rest.empty() && llvm::isDigit(rest.front())) {
      take(modifier);
      return rest;
    }
  }
  return "";
}

Type Decoder::peekType() const {
  for (StringRef modifier : modifiers)
    if (std::optional<Type> type = Type::parse(modifier))
      return *type;
  return {};
}

Type Decoder::takeType(Words allowed) {
  for (StringRef modifier : modifiers) {
    std::optional<Type> type = Type::parse(modifier);
    if (!type)
      continue;
    if (allowed.size() && !llvm::is_contained(allowed, modifier)) {
      fail("does not take the type ." + modifier);
      return {};
    }
    take(modifier);
    return *type;
  }
  fail("lacks a type");
  return {};
}

std::optional<Space> Decoder::takeSpace() {
  if (takeAny({"global", "const"}))
    return Space::Global;
  if (take("shared::cluster"))
    return Space::SharedCluster;
  if (takeAny({"shared", "shared::cta"}))
    return Space::Shared;
  if (take("local"))
    return Space::Local;
  if (takeAny({"param", "param::entry", "param::func"}))
    return Space::Param;
  return std::nullopt;
}

std::optional<Rounding> Decoder::takeRounding() {
  constexpr std::array modes{nearestEven, Rounding::TowardZero, Rounding::TowardNegative,
                             Rounding::TowardPositive, Rounding::NearestTiesToAway};
  if (std::optional<unsigned> index = takeAny({"rn", "rz", "rm", "rp", "rna"}))
    return modes[*index];
  return std::nullopt;
}

const Operand &Decoder::next() {
  static const Operand missing;
  if (!operands.empty())
    return operands.consume_front();
  fail("has too few operands");
  return missing;
}

unsigned Decoder::peekVector(unsigned ahead) const {
  bool isVector = ahead < operands.size() && operands[ahead].kind == Operand::Vector;
  return isVector ? operands[ahead].parts.size() : 0;
}

bool Decoder::isOneOf(Words families) const {
  return llvm::is_contained(families, StringRef(instruction.opcode).split('.').first);
}

void Decoder::checkRegister(const Operand &operand, Type type) {
  if (operand.kind != Operand::Register)
    return;
  Type held = operand.type;
  StringRef opcode = instruction.opcode;
  bool mayBeWider = isOneOf({"ld", "ldu", "st", "cvt"}) &&
                    llvm::none_of(std::array{"bf16", "tf32", "e4m3", "e5m2", "ue8m0"},
                                  [&](StringRef exact) { return opcode.contains(exact); }) &&
                    (!type.isFloat() || held.kind == Type::Bits);
  bool agrees = held.kind == Type::Bits || type.kind == Type::Bits ||
                (type.isFloat() ? held.kind == type.kind : !held.isFloat() && type.count == 1);
  if ((operand.bits == 1) != (type.kind == Type::Pred))
    fail(operand.bits == 1 ? "has a predicate where it needs a number"
                           : "has a number where it needs a predicate");
  else if (mayBeWider ? operand.bits < type.totalBits() : operand.bits != type.totalBits())
    fail("has a " + llvm::Twine(operand.bits) + "-bit register where it needs " +
         llvm::Twine(type.totalBits()) + " bits");
  else if (!agrees)
    fail(llvm::Twine("has ") + (held.isFloat() ? "a float" : "an integer") +
         " register that does not suit its type; a .b register suits any");
}

void Decoder::checkLiteral(const Operand &operand, Type type) {
  bool isReal = type.kind == Type::F32 || type.kind == Type::F64;
  if (!isReal && (type.isFloat() || type.count > 1))
    fail("takes no constant of its type; put it in a register");
  else if (operand.kind == Operand::Integer && isReal)
    fail("has an integer where it needs a float, such as 1.0");
  else if (operand.kind != Operand::Integer && !isReal &&
           (type.kind != Type::Bits || type.bits != (operand.kind == Operand::Float32 ? 32 : 64)))
    fail("has a float constant that does not suit its type");
}

Slot Decoder::noteRead(Slot slot, Type type) {
  instruction.readBits.push_back(type.totalBits());
  return instruction.reads.emplace_back(slot);
}

void Decoder::transport(unsigned count) {
  setFlow(Instruction::Flow::Transports);
  if (!lexer.failed())
    std::fill_n(instruction.readBits.rbegin(), count, 0);
}

Slot Decoder::read(const Operand &operand, Type type) {
  if (operand.negated)
    fail("cannot negate that operand");
  switch (operand.kind) {
  case Operand::Register:
    checkRegister(operand, type);
    return noteRead(operand.slot, type);
  case Operand::ReadOnly:
    if (operand.space == Space::Generic ? !isOneOf({"mov", "cvt"})
                                        : !isOneOf({"mov", "cvta", "mapa", "getctarank"}))
      fail("cannot take a special register or a variable; mov it to a register first");
    else if (type.isFloat() || (isOneOf({"cvt"}) && StringRef(instruction.opcode).contains('f')))
      fail("cannot mix a special register or a variable with floats");
    else if (operand.bits < type.totalBits())
      fail("has a 32-bit special register where it needs 64 bits");
    return noteRead(operand.slot, type);
  case Operand::Integer:
  case Operand::Float32:
  case Operand::Float64:
    checkLiteral(operand, type);
    return noteRead(constant(getLiteralBits(operand, type)), type);
  default:
    fail("needs a register or a number as its source");
    return sinkSlot;
  }
}

Slot Decoder::write(const Operand &operand, Type type) {
  if ((operand.kind != Operand::Register && operand.kind != Operand::Sink) || operand.negated)
    fail("needs a register as its destination");
  checkRegister(operand, type);
  getKernel().registerBits.resize(getKernel().slotCount);
  getKernel().registerBits[operand.slot] = operand.bits;
  instruction.writes.push_back(operand.slot);
  return operand.slot;
}

Slot Decoder::dest(Type type) { return write(next(), type); }

Slot Decoder::source(Type type) { return read(next(), type); }

std::pair<Slot, Slot> Decoder::destPair(Type type) {
  const Operand &operand = next();
  if (operand.kind != Operand::Pair)
    return {write(operand, type), sinkSlot};
  return {write(operand.parts[0], type), write(operand.parts[1], predType)};
}

llvm::ArrayRef<Operand> Decoder::nextElements(unsigned count) {
  const Operand &operand = next();
  llvm::ArrayRef<Operand> elements(operand);
  if (operand.kind == Operand::Vector)
    elements = operand.parts;
  if (elements.size() != count)
    fail("needs a vector of " + llvm::Twine(count) + ", not of " + llvm::Twine(elements.size()));
  return elements;
}

Slots Decoder::dests(Type type, unsigned count) {
  Slots slots;
  for (const Operand &element : nextElements(count))
    slots.push_back(write(element, type));
  return slots;
}

Slots Decoder::sources(Type type, unsigned count) {
  Slots slots;
  for (const Operand &element : nextElements(count))
    slots.push_back(read(element, type));
  return slots;
}

Predicate Decoder::predicate() {
  Operand operand = next();
  bool negated = std::exchange(operand.negated, false);
  return {read(operand, predType), negated};
}

int64_t Decoder::immediate() {
  const Operand &operand = next();
  if (operand.kind != Operand::Integer)
    fail("needs a constant integer");
  return static_cast<int64_t>(operand.value);
}

Address Decoder::address(Space space, unsigned rank, Slots *coordinates) {
  const Operand &operand = next();
  if (operand.kind != Operand::Address || operand.parts.size() != rank + 1) {
    fail(rank ? "needs a tensor map with " + std::to_string(rank) + " coordinates"
              : "needs an address in brackets");
    return {};
  }
  const Operand &base = operand.parts.front();
  for (const Operand &coordinate : llvm::drop_begin(operand.parts))
    coordinates->push_back(read(coordinate, u32Type));
  bool isRegister = base.kind == Operand::Register;
  if (base.negated || (isRegister ? base.type.isFloat() || base.bits == 1
                                  : base.kind != Operand::Integer && base.space == Space::Generic))
    fail("needs an integer register, a variable or an integer as its address");
  else if (base.kind == Operand::Integer && space != Space::Local)
    fail("can have a constant address only in local memory");
  Slot slot = noteRead(base.kind == Operand::Integer ? constant(base.value) : base.slot, u64Type);
  // The parameters of calls are kept in local memory.
  if (space == Space::Param && (base.space == Space::Local || names.isInFunction()))
    space = Space::Local;
  if (space != Space::Generic && base.space != Space::Generic &&
      base.space != (space == Space::SharedCluster ? Space::Shared : space))
    fail("names a variable of another state space");
  // The generic address of a variable is an address in that variable's space.
  return {space == Space::Generic ? base.space : space, slot, lowBits(base.bits), operand.value};
}

Slot Decoder::members() {
  instruction.together = Instruction::Together::Members;
  return instruction.members = source(u32Type);
}

void Decoder::takeCacheHint() {
  if (take("L2::cache_hint"))
    source(u64Type);
}

void Decoder::requireAligned() {
  require({"sync"});
  require({"aligned"});
  setAligned();
}

void Decoder::requireArchitecture(unsigned first) {
  if (getKernel().architecture < first)
    fail("needs .target sm_" + llvm::Twine(first) + " or later");
}

void Decoder::requireTarget(Words choices) {
  if (!llvm::is_contained(choices, target))
    fail("needs .target " + llvm::join(choices, " or "));
}

} // namespace raddle::emulator
