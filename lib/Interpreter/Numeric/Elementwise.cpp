// Finds the function of an elementwise op, and applies it to whole tiles.

#include "Elementwise.h"

#include "llvm/ADT/StringMap.h"

using namespace raddle;
using namespace raddle::interpreter;
using llvm::ArrayRef;

const ElementwiseOp *interpreter::findElementwiseOp(llvm::StringRef name) {
  static const auto byName = [] {
    llvm::StringMap<const ElementwiseOp *> ops;
    for (ArrayRef<ElementwiseOp> table : {getIntegerOps(), getFloatOps()})
      for (const ElementwiseOp &op : table)
        ops[op.name] = &op;
    return ops;
  }();
  return byName.lookup(name);
}

Tile interpreter::map(ElementFunction function, ArrayRef<const Tile *> tiles, Element result) {
  Operands operands;
  operands.result = result;
  for (size_t i = 0; i < tiles.size(); ++i)
    operands.types[i] = tiles[i]->element;

  Tile mapped(result, tiles.front()->shape);
  for (size_t index = 0; index < mapped.bits.size(); ++index) {
    for (size_t i = 0; i < tiles.size(); ++i)
      operands.u[i] = tiles[i]->bits[index];
    mapped.bits[index] = function(operands) & result.getMask();
  }
  return mapped;
}
