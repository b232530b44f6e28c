// What the search needs of a solver: clauses over Booleans and over differences of integers.

#ifndef RADDLE_LIB_SCHEDULING_ENGINE_H
#define RADDLE_LIB_SCHEDULING_ENGINE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace raddle::scheduling {

/// A Boolean variable or its negation. Variable 0 is false.
struct Literal {
  static constexpr Literal constant(bool value) { return {value}; }
  Literal operator!() const { return {code ^ 1}; }
  bool operator==(const Literal &) const = default;

  /// Twice the variable, plus 1 if it is negated.
  unsigned code = 0;
};

inline constexpr Literal never = Literal::constant(false), always = Literal::constant(true);

struct Term {
  Literal literal;
  int64_t weight;
};

enum class Answer { Yes, No, Unknown };

class Engine {
public:
  virtual ~Engine() = default;

  /// Forgets all literals and constraints, and makes that many integers.
  virtual void reset(unsigned integers) = 0;
  virtual Literal makeBoolean() = 0;
  /// Whether integer `to` less integer `from` is at least `gap`.
  virtual Literal makeAtom(unsigned from, unsigned to, int64_t gap) = 0;
  virtual void addClause(llvm::ArrayRef<Literal> literals) = 0;
  /// The weights of the true literals, which are positive, add up to at most `limit`.
  virtual void addAtMost(llvm::ArrayRef<Term> terms, int64_t limit) = 0;

  /// Gives up after about `limit` work.
  virtual Answer solve(llvm::ArrayRef<Literal> assumptions, uint64_t limit) = 0;
  /// These read the last solution that was found.
  virtual bool getValue(Literal literal) = 0;
  virtual int64_t getInteger(unsigned index) = 0;

  /// All work so far, in about half microseconds. It depends only on the calls that were made.
  virtual uint64_t getWork() const = 0;
  /// The first fault of the solver itself. After one, every answer is unknown.
  virtual llvm::Error getFault() const = 0;
};

/// Engines share nothing, so each thread may have its own.
llvm::Expected<std::unique_ptr<Engine>> createZ3Engine();

} // namespace raddle::scheduling

#endif // RADDLE_LIB_SCHEDULING_ENGINE_H
