// The elementwise ops of arith and math, as a table of functions on single elements.

#ifndef RADDLE_LIB_INTERPRETER_NUMERIC_ELEMENTWISE_H
#define RADDLE_LIB_INTERPRETER_NUMERIC_ELEMENTWISE_H

#include "Tile.h"

#include "llvm/ADT/StringRef.h"

#include <array>

namespace raddle::interpreter {

/// One element of each operand of an op.
struct Operands {
  static constexpr size_t kMaxCount = 3;

  /// The operands as unsigned numbers.
  std::array<Bits, kMaxCount> u{};
  std::array<Element, kMaxCount> types;
  Element result;

  /// An operand as a signed number.
  int64_t s(size_t index) const { return types[index].toSigned(u[index]); }
  /// An operand as a float.
  double f(size_t index) const { return types[index].toReal(u[index]); }
};

/// Bits above the result's width are dropped.
using ElementFunction = Bits (*)(const Operands &);

struct ElementwiseOp {
  /// The op's name, then its predicate or rounding mode if it has one: "arith.cmpi slt".
  llvm::StringLiteral name;
  ElementFunction first;
  ElementFunction second = nullptr;
};

llvm::ArrayRef<ElementwiseOp> getIntegerOps();
llvm::ArrayRef<ElementwiseOp> getFloatOps();

/// The op with this name, or null.
const ElementwiseOp *findElementwiseOp(llvm::StringRef name);

/// Applies `function` to tiles of one shape.
Tile map(ElementFunction function, llvm::ArrayRef<const Tile *> tiles, Element result);

} // namespace raddle::interpreter

#endif // RADDLE_LIB_INTERPRETER_NUMERIC_ELEMENTWISE_H
