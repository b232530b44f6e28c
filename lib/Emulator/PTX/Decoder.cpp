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

void Decoder::checkWidth(const Operand &operand, Type type) {
  if (operand.kind != Operand::Register)
    return;
  if ((operand.bits == 1) != (type.kind == Type::Pred))
    fail(operand.bits == 1 ? "has a predicate where it needs a number"
                           : "has a number where it needs a predicate");
  else if (operand.bits < type.totalBits())
    fail("has a " + llvm::Twine(operand.bits) + "-bit register where it needs " +
         llvm::Twine(type.totalBits()) + " bits");
}

Slot Decoder::read(const Operand &operand, Type type) {
  if (operand.negated)
    fail("cannot negate that operand");
  checkWidth(operand, type);
  switch (operand.kind) {
  case Operand::Register:
  case Operand::ReadOnly:
    instruction.reads.push_back(operand.slot);
    return operand.slot;
  case Operand::Integer:
  case Operand::Float32:
  case Operand::Float64:
    return instruction.reads.emplace_back(constant(getLiteralBits(operand, type)));
  default:
    fail("needs a register or a number as its source");
    return sinkSlot;
  }
}

Slot Decoder::write(const Operand &operand, Type type) {
  if ((operand.kind != Operand::Register && operand.kind != Operand::Sink) || operand.negated)
    fail("needs a register as its destination");
  checkWidth(operand, type);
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
  // The parameters of calls are kept in local memory.
  if (space == Space::Param && (base.space == Space::Local || names.isInFunction()))
    space = Space::Local;
  // The generic address of a variable is an address in that variable's space.
  return {space == Space::Generic ? base.space : space, read(base, u32Type), lowBits(base.bits),
          operand.value};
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

void Decoder::requireTarget(StringRef needed) {
  if (!target.starts_with(needed))
    fail("needs .target " + needed);
}

} // namespace raddle::emulator
