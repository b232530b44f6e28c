// Runs a kernel's scalar code on samples of each loop, and weighs every op that it passes.

#include "raddle/Interpreter/Census.h"

#include "Machine.h"
#include "Numeric/Elementwise.h"

#include "raddle/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::interpreter;
namespace json = llvm::json;

/// The trips assumed of a loop whose bounds are read from memory.
static constexpr int64_t kUnknownTrips = 4;
/// Loops take fewer samples once those around them have taken this many together.
static constexpr int64_t kManySamples = 256, kMostSamples = 4096;

namespace {
/// How often a run of some code stands for, and how many such runs are made.
struct Weight {
  double runs = 1;
  int64_t samples = 1;
};

struct Count {
  double runs = 0;
  /// Of a loop, its iterations. Of a dot or an access, the work that is not padding.
  double amount = 0;
};

class Census {
public:
  void run(Block &block, Weight weight);
  json::Value describe(func::FuncOp kernel) const;

  /// What is not here is not known.
  DenseMap<Value, int64_t> integers;
  /// An array's extents, or those of the part of a tile that is not padding.
  DenseMap<Value, Shape> extents;

private:
  std::optional<int64_t> get(Value value) const {
    auto found = integers.find(value);
    return found == integers.end() ? std::nullopt : std::optional(found->second);
  }
  Shape getLive(Value tile) const {
    auto found = extents.find(tile);
    return found != extents.end() ? found->second
                                  : Shape(cast<ShapedType>(tile.getType()).getShape());
  }
  void sample(Value index, std::optional<int64_t> start, std::optional<int64_t> stop,
              std::optional<int64_t> step, Weight weight, function_ref<void(Weight)> body);
  void runGrid(tile::GridOp grid, size_t axis, Weight weight);
  void runIf(scf::IfOp branch, Weight weight);
  double runAccess(tile::AccessOpInterface access);
  double runDot(tile::DotOp dot);
  void runElementwise(Operation *op);

  DenseMap<Operation *, Count> counts;
  DenseMap<Operation *, const ElementwiseOp *> functions;
  /// The elements that ops have given so far, and the most in one tile of the grid.
  double elements = 0, mostElements = 0, tiles = 0;
  bool isExact = true;
};
} // namespace

static double multiply(ArrayRef<int64_t> shape) {
  return llvm::product_of(llvm::map_range(shape, llvm::StaticCastTo<double>), 1.0);
}

/// The first and last trips are taken by themselves, as they have the edges. The others are taken
/// in pairs around the middle.
void Census::sample(Value index, std::optional<int64_t> start, std::optional<int64_t> stop,
                    std::optional<int64_t> step, Weight weight, function_ref<void(Weight)> body) {
  int64_t span = 0;
  if (!start || !stop || step < 1 || llvm::SubOverflow(*stop, *start, span)) {
    isExact = false;
    integers.erase(index);
    return body({weight.runs * kUnknownTrips, weight.samples});
  }
  int64_t trips = span > 0 ? (span - 1) / *step + 1 : 0;
  int64_t inner = weight.samples < kManySamples ? 4 : 2, taken = std::min(trips, inner + 2);
  auto take = [&](int64_t trip, double share) {
    integers[index] = *start + trip * *step;
    body({weight.runs * share, weight.samples * taken});
  };
  if (weight.samples >= kMostSamples && trips > 1) {
    taken = 1;
    return take(trips / 2, static_cast<double>(trips));
  }
  if (trips == taken) {
    for (int64_t trip : llvm::seq(trips))
      take(trip, 1);
    return;
  }
  for (int64_t pair : llvm::seq(inner / 2 + 1)) {
    int64_t trip = pair ? 1 + (trips - 2) / inner * (2 * pair - 1) / 2 : 0;
    for (int64_t each : {trip, trips - 1 - trip})
      take(each, pair ? static_cast<double>(trips - 2) / static_cast<double>(inner) : 1);
  }
}

void Census::runGrid(tile::GridOp grid, size_t axis, Weight weight) {
  if (axis < grid.getSteps().size())
    return sample(grid.getBody()->getArgument(axis), 0, get(grid.getExtents()[axis]),
                  grid.getSteps()[axis], weight,
                  [&](Weight each) { runGrid(grid, axis + 1, each); });
  double elementsBefore = elements, tilesBefore = tiles;
  run(*grid.getBody(), weight);
  if (tiles == tilesBefore && elements > elementsBefore) {
    tiles += weight.runs;
    mostElements = std::max(mostElements, (elements - elementsBefore) / weight.runs);
  }
}

void Census::runIf(scf::IfOp branch, Weight weight) {
  std::optional<int64_t> condition = get(branch.getCondition());
  isExact &= condition.has_value();
  for (Region &arm : branch->getRegions()) {
    if (arm.empty() || (condition && (*condition != 0) == (arm.getRegionNumber() != 0)))
      continue;
    run(arm.front(), {weight.runs / (condition ? 1 : 2), weight.samples});
    for (auto [result, value] : llvm::zip(branch.getResults(), arm.front().back().getOperands()))
      if (std::optional<int64_t> number = get(value); number && condition)
        integers[result] = *number;
  }
}

double Census::runAccess(tile::AccessOpInterface access) {
  Value tile = access->getNumResults() ? access->getResult(0) : access->getOperand(0);
  Shape live(cast<ShapedType>(tile.getType()).getShape()), whole = getLive(access.getArray());
  auto box = dyn_cast<tile::BoxOpInterface>(*access);
  if (!box)
    return multiply(live);
  SmallVector<int64_t> axes = box.getArrayAxes();
  ArrayRef<int64_t> picked = box.getRowAxesAttr() ? box.getRowAxesAttr() : ArrayRef<int64_t>();
  bool isInside = true;
  for (auto [axis, offset] : llvm::enumerate(box.getOffsets())) {
    std::optional<int64_t> start = get(offset);
    if (!start || llvm::is_contained(picked, axis))
      continue;
    const int64_t *along = llvm::find(axes, axis);
    int64_t one = 1, &length = along == axes.end() ? one : live[along - axes.begin()];
    length = *start < 0 ? std::clamp<int64_t>(*start + length, 0, whole[axis])
                        : std::clamp<int64_t>(whole[axis] - *start, 0, length);
    isInside &= length > 0;
  }
  if (!isInside)
    llvm::fill(live, 0);
  if (!access.isWrite())
    extents[tile] = live;
  return multiply(live);
}

double Census::runDot(tile::DotOp dot) {
  Shape a = getLive(dot.getA()), b = getLive(dot.getB());
  extents[dot] = {a[0], b[1]};
  return multiply({a[0], b[1], std::min(a[1], b[0])});
}

void Census::runElementwise(Operation *op) {
  Value result = op->getResult(0);
  if (isa<ShapedType>(result.getType())) {
    Shape live(cast<ShapedType>(result.getType()).getShape());
    for (Value operand : op->getOperands())
      if (auto found = extents.find(operand); found != extents.end())
        for (auto [own, other] : llvm::zip(live, found->second))
          own = std::min(own, other);
    extents[result] = live;
    return;
  }
  auto [entry, isNew] = functions.try_emplace(op);
  if (isNew)
    entry->second = findElementwiseOp(getFunctionName(op));
  std::optional<Element> type = getElement(result.getType());
  if (!entry->second || !type || type->isFloat() || op->getNumOperands() > Operands::kMaxCount)
    return;
  Operands operands;
  operands.result = *type;
  for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
    std::optional<int64_t> number = get(operand);
    if (!number)
      return;
    operands.types[index] = *getElement(operand.getType());
    operands.u[index] = *number & operands.types[index].getMask();
  }
  integers[result] = type->toSigned(entry->second->first(operands));
}

void Census::run(Block &block, Weight weight) {
  for (Operation &op : block) {
    for (Value result : op.getResults())
      integers.erase(result);
    double amount = 0;
    TypeSwitch<Operation *>(&op)
        .Case([&](tile::GridOp grid) { runGrid(grid, 0, weight); })
        .Case([&](scf::IfOp branch) { runIf(branch, weight); })
        .Case([&](scf::ForOp loop) {
          sample(loop.getInductionVar(), get(loop.getLowerBound()), get(loop.getUpperBound()),
                 get(loop.getStep()), weight, [&](Weight each) {
                   amount += each.runs / weight.runs;
                   run(*loop.getBody(), each);
                 });
        })
        .Case([&](scf::WhileOp loop) {
          isExact = false;
          amount = kUnknownTrips;
          for (Region &region : loop->getRegions())
            run(region.front(), {weight.runs * amount, weight.samples});
        })
        .Case([&](arith::ConstantOp constant) {
          if (auto number = dyn_cast<IntegerAttr>(constant.getValue()))
            integers[constant] = number.getValue().getSExtValue();
        })
        .Case([&](memref::DimOp dim) {
          Shape whole = getLive(dim.getSource());
          if (std::optional<int64_t> axis = get(dim.getIndex());
              axis >= 0 && axis < std::ssize(whole))
            integers[dim] = whole[*axis];
        })
        .Case([&](tile::ViewOp view) {
          Shape part = getLive(view.getSource());
          int64_t &length = part[view.getAxis()];
          isExact &= get(view.getStart()) && get(view.getStop());
          int64_t start = std::clamp<int64_t>(get(view.getStart()).value_or(0), 0, length);
          length = std::clamp(get(view.getStop()).value_or(length), start, length) - start;
          extents[view] = part;
        })
        .Case([&](tile::AccessOpInterface access) { amount = runAccess(access); })
        .Case([&](tile::DotOp dot) { amount = runDot(dot); })
        .Case([&](tile::TransposeOp transpose) {
          Shape live = getLive(transpose.getSource());
          extents[transpose] = llvm::map_to_vector<4>(transpose.getPermutation(),
                                                      [&](int64_t axis) { return live[axis]; });
        })
        .Default([&](Operation *) {
          if (op.hasTrait<OpTrait::Elementwise>())
            runElementwise(&op);
        });
    Count &count = counts[&op];
    count.runs += weight.runs;
    count.amount += weight.runs * amount;
    if (isa<tile::AccessOpInterface, tile::DotOp>(op))
      elements += weight.runs * (1 + amount);
  }
}

static bool feedsDot(Value tile) {
  return llvm::any_of(tile.getUsers(), [](Operation *user) {
    return isa<tile::DotOp>(user) || (isa<tile::TransposeOp>(user) && feedsDot(user->getResult(0)));
  });
}

/// The floats that `op` computes on the arithmetic units, and those on the transcendental one.
static std::pair<double, double> countFloats(Operation *op) {
  bool folds = isa<tile::ReduceOp, tile::ScanOp, tile::SortOp>(op);
  if (!folds && (!op->hasTrait<OpTrait::Elementwise>() ||
                 isa<arith::SelectOp, arith::BitcastOp, arith::NegFOp>(op)))
    return {};
  auto type = dyn_cast<RankedTensorType>((folds ? op->getOperand(0) : op->getResult(0)).getType());
  if (!type || !(folds || isa<FloatType>(type.getElementType())))
    return {};
  double all = multiply(type.getShape()), plain = 1;
  if (isa<math::ExpOp, math::Exp2Op, math::TanhOp, math::SqrtOp, math::RsqrtOp>(op))
    plain = tile::getPolynomialShare(op);
  return {all * plain, all * (1 - plain)};
}

static json::Object describeAccess(tile::AccessOpInterface access, BlockArgument array) {
  Value tile = access->getNumResults() ? access->getResult(0) : access->getOperand(0);
  auto type = cast<ShapedType>(tile.getType());
  auto store = dyn_cast<tile::StoreOp>(*access);
  json::Object object{{"argument", array.getArgNumber()},
                      {"writes", access.isWrite()},
                      {"adds", isa<tile::AtomicAddOp>(*access) || (store && store.getAdd())},
                      {"feeds_dot", !access.isWrite() && feedsDot(tile)},
                      {"elements", type.getNumElements()},
                      {"box", nullptr}};
  if (auto box = dyn_cast<tile::BoxOpInterface>(*access)) {
    std::vector<int64_t> lengths(box.getOffsets().size(), 1);
    for (auto [index, axis] : llvm::enumerate(box.getArrayAxes()))
      if (index || box.getRows().empty())
        lengths[axis] = type.getDimSize(index);
    object["box"] = lengths;
  }
  return object;
}

json::Value Census::describe(func::FuncOp kernel) const {
  struct Loop {
    json::Object object;
    double arithmetic = 0, transcendental = 0;
  };
  llvm::MapVector<Operation *, Loop> loops;
  json::Array dots, accesses, described;
  auto locate = [](Operation *op, json::Object object) {
    auto place = op->getLoc()->findInstanceOf<FileLineColRange>();
    object["file"] = json::fixUTF8(place ? place.getFilename().getValue() : "");
    object["line"] = place ? place.getStartLine() : 0;
    return object;
  };
  loops[kernel].object =
      locate(kernel, json::Object{{"loop", nullptr}, {"runs", tiles}, {"trips", tiles}});
  kernel.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    Operation *outer = op->getParentOp();
    while (!loops.contains(outer))
      outer = outer->getParentOp();
    Count count = counts.lookup(op);
    auto add = [&](json::Object object) {
      object["loop"] = loops.find(outer) - loops.begin();
      object["runs"] = count.runs;
      return locate(op, std::move(object));
    };
    auto [plain, special] = countFloats(op);
    loops[outer].arithmetic += count.runs * plain;
    loops[outer].transcendental += count.runs * special;
    if (isa<scf::ForOp, scf::WhileOp>(op)) {
      json::Object object = add(json::Object{{"trips", count.amount}});
      loops[op].object = std::move(object);
    } else if (auto dot = dyn_cast<tile::DotOp>(op)) {
      RankedTensorType a = dot.getA().getType();
      dots.push_back(add(
          json::Object{{"shape", {a.getDimSize(0), dot.getType().getDimSize(1), a.getDimSize(1)}},
                       {"bytes", tile::getElementBytes(a.getElementType())},
                       {"is_float", isa<FloatType>(dot.getType().getElementType())},
                       {"fast", dot.getFast()},
                       {"useful", count.amount}}));
    } else if (auto access = dyn_cast<tile::AccessOpInterface>(op)) {
      if (auto array = dyn_cast<BlockArgument>(tile::getRoot(access.getArray()))) {
        json::Object object = describeAccess(access, array);
        object["useful"] = count.amount;
        accesses.push_back(add(std::move(object)));
      }
    }
  });
  for (Loop &loop : llvm::make_second_range(loops)) {
    loop.object["arithmetic"] = loop.arithmetic;
    loop.object["transcendental"] = loop.transcendental;
    described.push_back(std::move(loop.object));
  }
  return json::Object{{"exact", isExact},
                      {"longest", elements > 0 ? mostElements * tiles / elements : 1},
                      {"loops", std::move(described)},
                      {"dots", std::move(dots)},
                      {"accesses", std::move(accesses)}};
}

FailureOr<json::Value> interpreter::countWork(func::FuncOp kernel,
                                              ArrayRef<std::vector<int64_t>> sizes) {
  if (sizes.size() != kernel.getNumArguments())
    return kernel.emitError("the kernel has ")
           << kernel.getNumArguments() << " parameters, but there are " << sizes.size() << " sizes";
  Census census;
  for (auto [argument, size] : llvm::zip(kernel.getArguments(), sizes)) {
    auto array = dyn_cast<MemRefType>(argument.getType());
    int64_t count = array ? array.getRank() : argument.getType().isIntOrIndex();
    if (std::ssize(size) != count || (array && llvm::any_of(size, [](int64_t n) { return n < 0; })))
      return kernel.emitError("parameter ") << argument.getArgNumber() << " needs " << count
                                            << (array ? " extents, none negative" : " numbers");
    if (array)
      census.extents[argument] = Shape(size.begin(), size.end());
    else if (count)
      census.integers[argument] = size.front();
  }
  census.run(kernel.front(), {});
  return census.describe(kernel);
}
