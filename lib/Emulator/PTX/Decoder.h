// Hands an instruction's modifiers and operands to the function that gives it a meaning.

#ifndef RADDLE_LIB_EMULATOR_PTX_DECODER_H
#define RADDLE_LIB_EMULATOR_PTX_DECODER_H

#include "PTX/Operands.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"

namespace raddle::emulator {

struct Address {
  Space space = Space::Generic;
  Slot base = sinkSlot;
  /// The bits of the base register that count.
  uint64_t baseMask = 0;
  uint64_t offset = 0;
};

/// A predicate operand that may be written `!p`.
struct Predicate {
  Slot slot = sinkSlot;
  bool negated = false;
};

using Slots = llvm::SmallVector<Slot, 4>;

/// Modifiers are taken in any order and operands from left to right. Whatever
/// is left over at the end is an error, so nothing is ever silently ignored.
class Decoder {
public:
  using Words = std::initializer_list<llvm::StringRef>;

  Decoder(Instruction &instruction, llvm::ArrayRef<Operand> operands, Names &names, Lexer &lexer,
          llvm::StringRef target);

  bool has(llvm::StringRef modifier) const { return llvm::is_contained(modifiers, modifier); }
  bool take(llvm::StringRef modifier);
  /// The position in `choices` of the one that is present.
  std::optional<unsigned> takeAny(Words choices);
  unsigned require(Words choices);
  /// Takes the modifier that starts with `prefix` and a digit, and returns what follows `prefix`.
  llvm::StringRef takeNumbered(llvm::StringRef prefix);
  /// Takes the first type, which must be one of `allowed` if that is given.
  Type takeType(Words allowed = {});
  /// The first type, left in place.
  Type peekType() const;
  std::optional<Space> takeSpace();
  std::optional<Rounding> takeRounding();

  bool hasOperand() const { return !operands.empty(); }
  size_t countOperands() const { return operands.size(); }
  /// The length of the operand `ahead` of the next one if it is a vector, or else 0.
  unsigned peekVector(unsigned ahead = 0) const;
  bool peekAddress() const { return hasOperand() && operands.front().kind == Operand::Address; }
  bool peekPredicate() const { return hasOperand() && operands.front().bits == 1; }
  Slot dest(Type type);
  /// Takes `d` or `d|p`.
  std::pair<Slot, Slot> destPair(Type type);
  Slots dests(Type type, unsigned count);
  Slot source(Type type);
  Slots sources(Type type, unsigned count);
  Predicate predicate();
  int64_t immediate();
  /// Takes `[base+offset]`, or `[base, {...}]` with `rank` coordinates.
  Address address(Space space, unsigned rank = 0, Slots *coordinates = nullptr);
  /// Takes the member mask of a `.sync` instruction.
  Slot members();
  /// Takes the operand that goes with `.L2::cache_hint`, if that is present.
  void takeCacheHint();
  Slot constant(uint64_t value) { return names.getConstant(value); }

  /// Takes `.sync.aligned`, which the whole warp must execute together.
  void requireAligned();
  Kernel &getKernel() { return names.getKernel(); }
  void requireTarget(Words choices);
  void requireArchitecture(unsigned first);
  void setKind(Instruction::Kind kind) { instruction.kind = kind; }
  void setFlow(Instruction::Flow flow) { instruction.flow = flow; }
  /// Says that the last `count` sources are only moved elsewhere.
  void transport(unsigned count);
  void setAligned() { instruction.together = Instruction::Together::WholeWarp; }
  void define(Semantics semantics) { instruction.execute = std::move(semantics); }
  void fail(const llvm::Twine &message);
  void finish();

private:
  const Operand &next();
  Slot read(const Operand &operand, Type type);
  Slot write(const Operand &operand, Type type);
  void checkRegister(const Operand &operand, Type type);
  void checkLiteral(const Operand &operand, Type type);
  Slot noteRead(Slot slot, Type type);
  bool isOneOf(Words families) const;
  llvm::ArrayRef<Operand> nextElements(unsigned count);

  Instruction &instruction;
  llvm::SmallVector<llvm::StringRef, 8> modifiers;
  llvm::ArrayRef<Operand> operands;
  Names &names;
  Lexer &lexer;
  llvm::StringRef target;
};

using DecodeFunction = void (*)(Decoder &);

/// Looks up the part of an opcode before its first dot. Null if it is unknown.
const DecodeFunction *findDecodeFunction(llvm::StringRef family);
/// Why PTX has no such combination of modifiers, or an empty string.
std::string findSyntaxError(llvm::StringRef opcode);
/// Such as 90, for an opcode that sm_80 lacks, and otherwise 0.
unsigned findFirstArchitecture(llvm::StringRef opcode);
/// Null unless the driver provides that function. Its operands are the addresses of its result
/// and its arguments.
DecodeFunction findSystemCall(llvm::StringRef name);
/// Puts the time in `clock` before each execution.
Semantics withClock(Slot clock, Semantics semantics);

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_PTX_DECODER_H
