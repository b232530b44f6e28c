// The tensor maps of a kernel, and which accesses can have one.

#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;
using bundle::Expr;

/// Expressions are trees, so the depth bounds their size.
static constexpr int kMaxExprDepth = 16;

static std::optional<Expr> toExpr(Value value, int depth) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    if (!isa<func::FuncOp>(argument.getOwner()->getParentOp()) || value.getType().isInteger(1))
      return std::nullopt;
    return Expr::scalar(argument.getArgNumber());
  }
  if (auto dim = value.getDefiningOp<memref::DimOp>(); dim && isa<BlockArgument>(dim.getSource()))
    return Expr::extent(cast<BlockArgument>(dim.getSource()).getArgNumber(),
                        *dim.getConstantIndex());
  // Narrower integers wrap, which expressions do not.
  Operation *op = value.getDefiningOp();
  if (!value.getType().isIndex() || depth == kMaxExprDepth)
    return std::nullopt;
  if (isa<arith::IndexCastOp>(op))
    return toExpr(op->getOperand(0), depth + 1);

  using Kind = std::optional<Expr::Op>;
  Kind kind = TypeSwitch<Operation *, Kind>(op)
                  .Case([](arith::AddIOp) { return Expr::Op::Add; })
                  .Case([](arith::SubIOp) { return Expr::Op::Sub; })
                  .Case([](arith::MulIOp) { return Expr::Op::Mul; })
                  .Case([](arith::MinSIOp) { return Expr::Op::Min; })
                  .Case([](arith::MaxSIOp) { return Expr::Op::Max; })
                  .Case([](arith::FloorDivSIOp) { return Expr::Op::FloorDiv; })
                  .Case([](arith::CeilDivSIOp) { return Expr::Op::CeilDiv; })
                  .Default([](Operation *) { return std::nullopt; });
  if (!kind)
    return std::nullopt;
  std::optional<Expr> lhs = toExpr(op->getOperand(0), depth + 1);
  std::optional<Expr> rhs = lhs ? toExpr(op->getOperand(1), depth + 1) : std::nullopt;
  if (!rhs)
    return std::nullopt;
  return Expr::binary(*kind, *lhs, *rhs);
}

std::optional<Expr> tilegpu::getLaunchValue(Value value) { return toExpr(value, 0); }

std::vector<Expr> tilegpu::collectLaunchValues(Operation *kernel) {
  std::vector<Expr> values;
  kernel->walk([&](Operation *op) {
    if (op->hasAttr(kAtLaunchAttr))
      if (Expr value = *getLaunchValue(op->getResult(0)); !llvm::is_contained(values, value))
        values.push_back(value);
  });
  return values;
}

SmallVector<tile::ViewOp> tilegpu::getViews(Value array) {
  SmallVector<tile::ViewOp> views;
  for (; auto view = array.getDefiningOp<tile::ViewOp>(); array = view.getSource())
    views.push_back(view);
  return views;
}

SmallVector<int64_t> tilegpu::getRaggedAxes(Value array) {
  SetVector<int64_t> axes;
  for (tile::ViewOp view : getViews(array))
    if (!getLaunchValue(view.getStart()) || !getLaunchValue(view.getStop()))
      axes.insert(view.getAxisAttr().getInt());
  return llvm::to_vector(axes);
}

std::optional<std::string> tilegpu::findArrayObstacle(const Target &target,
                                                      tile::BoxOpInterface access) {
  MemRefType array = access.getArray().getType();
  std::optional<int> unit = tile::getUnitAxis(array);
  if (std::optional<std::string> obstacle = findClassObstacle(array))
    return obstacle;
  if (!access.getRows().empty())
    return "its rows are picked by indices";
  SmallVector<int64_t> ragged = getRaggedAxes(access.getArray());
  if (llvm::is_contained(ragged, *unit) || ragged.size() > 1)
    return llvm::formatv("the array is sliced on {0}, by bounds that are not known at launch",
                         ragged.size() > 1 ? "two axes" : "its axis of unit stride");
  if (int64_t most = target.copies.maxRank - (ragged.empty() ? 0 : kRaggedAxes);
      array.getRank() > most)
    return llvm::formatv(
        "the array {0}has more than {1} axes",
        ragged.empty() ? "" : "is sliced by bounds that are not known at launch, and ", most);
  return std::nullopt;
}

static TensorMap describe(tile::BoxOpInterface access, const SharedLayout &layout,
                          ArrayRef<int64_t> box) {
  TensorMap map{cast<BlockArgument>(tile::getRoot(access.getArray())).getArgNumber(),
                {},
                {},
                layout.getSwizzleBytes(),
                {},
                {}};
  SmallVector<int64_t> axes = access.getArrayAxes();
  for (int place : llvm::seq(layout.getRank())) {
    int tileAxis = place ^ layout.innerAxis;
    map.axes.push_back(axes[tileAxis]);
    map.box.push_back(box[tileAxis]);
  }
  for (int64_t axis = access.getArray().getType().getRank() - 1; axis >= 0; --axis) {
    if (!llvm::is_contained(axes, axis)) {
      map.axes.push_back(axis);
      map.box.push_back(1);
    }
  }
  SmallVector<int64_t> ragged = getRaggedAxes(access.getArray());
  for (SmallVector<tile::ViewOp> views = getViews(access.getArray());
       tile::ViewOp view : llvm::reverse(views))
    if (int64_t axis = view.getAxisAttr().getInt(); !llvm::is_contained(ragged, axis))
      map.slices.push_back(
          {axis, *getLaunchValue(view.getStart()), *getLaunchValue(view.getStop())});
  if (!ragged.empty()) {
    map.raggedAxis = ragged.front();
    llvm::append_range(map.axes, llvm::seq(std::ssize(map.box), std::ssize(map.box) + kRaggedAxes));
    map.box.append(kRaggedAxes, 1);
  }
  return map;
}

std::optional<TensorMap> tilegpu::getTensorMap(const Target &target, Operation *op) {
  if (auto copy = dyn_cast<CopyOp>(op); copy && copy.getPath() == CopyPath::Engine) {
    SharedLayout layout = copy.getDestination().getType().getLayout();
    return describe(copy, layout, getFetchBox(target, layout, copy.countSharers()));
  }
  if (auto store = dyn_cast<BufferedStoreOp>(op); store && store.getPath() == CopyPath::Engine)
    if (auto box = getStoreBox(store.getValue().getType(), getInnerAxis(store)))
      return describe(store, *box, box->extents);
  return std::nullopt;
}

SmallVector<TensorMap> tilegpu::collectTensorMaps(const Target &target, Operation *kernel) {
  SmallVector<TensorMap> maps;
  kernel->walk([&](Operation *op) {
    if (std::optional<TensorMap> map = getTensorMap(target, op);
        map && !llvm::is_contained(maps, *map))
      maps.push_back(*map);
  });
  return maps;
}
