// Constants, and the elementwise ops of arith and math.

#include "Machine.h"
#include "Numeric/Elementwise.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::interpreter;

static Step constant(arith::ConstantOp op, Role &role) {
  Attribute value = op.getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    value = splat.getSplatValue<Attribute>();
  if (isa<IntegerAttr, FloatAttr>(value)) {
    role.setTile(op, getFilled(op.getType(), getBits(value)));
    return Step::Done;
  }
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value);
  if (!dense)
    return badInput(op.emitOpError("can be interpreted only with a number or dense<...>"));
  Tile tile = getFilled(op.getType(), 0);
  llvm::transform(dense.getValues<Attribute>(), tile.bits.begin(), getBits);
  role.setTile(op, std::move(tile));
  return Step::Done;
}

/// Floats get NaN and integers all bits: they may be computed with, if the result is dropped.
static Step poison(Operation *op, Role &role) {
  Value result = op->getResult(0);
  std::optional<Element> element = getElement(result.getType());
  if (element && !isa<MemRefType>(result.getType()))
    role.setTile(result, getFilled(result.getType(), element->getPoison()));
  else
    role.set(result, Datum());
  return Step::Done;
}

std::string interpreter::getFunctionName(Operation *op) {
  std::string name = op->getName().getStringRef().str();
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return name + " " + stringifyEnum(compare.getPredicate()).str();
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return name + " " + stringifyEnum(compare.getPredicate()).str();
  if (auto truncate = dyn_cast<arith::TruncFOp>(op); truncate && truncate.getRoundingmode())
    return name + " " + stringifyEnum(*truncate.getRoundingmode()).str();
  return name;
}

static Step elementwise(Operation *op, Role &role) {
  SmallVector<const Tile *, Operands::kMaxCount> tiles;
  for (Value operand : op->getOperands()) {
    if (isa<MemRefType>(operand.getType()))
      return badInput(op->emitOpError("cannot be interpreted on an array; load a tile first"));
    tiles.push_back(&role.getTile(operand));
  }
  const ElementwiseOp *entry = findElementwiseOp(getFunctionName(op));
  for (OpResult result : op->getResults()) {
    ElementFunction function = result.getResultNumber() == 0 ? entry->first : entry->second;
    role.setTile(result, map(function, tiles, *getElement(result.getType())));
  }
  return Step::Done;
}

/// With a scalar condition it chooses between values of any type, borrows included.
static Step choose(arith::SelectOp op, Role &role) {
  if (isa<ShapedType>(op.getCondition().getType()))
    return elementwise(op, role);
  Value chosen = role.getInteger(op.getCondition()) ? op.getTrueValue() : op.getFalseValue();
  role.set(op.getResult(), role.get(chosen));
  return Step::Done;
}

void interpreter::addArithHandlers(Handlers &handlers) {
  for (ArrayRef<ElementwiseOp> table : {getIntegerOps(), getFloatOps()})
    for (const ElementwiseOp &op : table)
      handlers.add(op.name.split(' ').first, elementwise);
  handlers.add(choose);
  handlers.add(constant);
  handlers.add("ub.poison", poison);
}
