// -tilegpu-skip-masks

#include "raddle/Analysis/IndexFacts.h"
#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/TileGPU/Transforms/Passes.h"
#include "raddle/Support/Int.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

namespace raddle::tilegpu {
#define GEN_PASS_DEF_TILEGPUSKIPMASKSPASS
#include "raddle/Dialect/TileGPU/Transforms/TileGPUPasses.h.inc"
} // namespace raddle::tilegpu

using namespace mlir;
using namespace raddle;
using namespace raddle::tile;

/// A smaller mask costs less than the test for it.
static constexpr int64_t kLeastElements = 2048;
/// Keeps spans far from overflow, and a mask whose terms are shared from taking exponential time.
static constexpr int64_t kMaxFactor = 1 << 10, kMaxSpan = 1 << 28, kMaxDepth = 12;

namespace {
/// Each element of an integer tile is `base` plus something from `least` to `greatest`, wrapping.
struct Span {
  Int base;
  int64_t least = 0, greatest = 0;
};

/// Builds scalar conditions about whole tiles. What it builds in vain is dead code.
class Prover {
public:
  /// `unwrapped` has the comparisons and the divisions whose operands are far from overflow.
  Prover(Location loc, const OpBuilder &at, const DenseSet<Operation *> &unwrapped)
      : builder(loc, at), unwrapped(unwrapped) {}

  /// A scalar that implies that all of `mask` is `wanted`.
  std::optional<Int> implies(Value mask, bool wanted, int depth = 0);

  /// Makes a generated tile afresh, so that nothing of it is computed or kept outside the branch.
  /// Comparisons in `unwrapped` are made in 32 bits where they can be.
  Value regenerate(Value tile);

private:
  /// What a tile with a span adds to its base, in i32.
  Value getOffsets(Value tile);
  Value narrow(arith::CmpIOp comparison);
  std::optional<Span> getSpan(Value tile, int depth);
  std::optional<Int> compare(arith::CmpIOp comparison, bool wanted, int depth);

  ImplicitLocOpBuilder builder;
  const DenseSet<Operation *> &unwrapped;
  IRMapping copies;
};
} // namespace

static Value skipShapes(Value tile) {
  while (isa_and_present<BroadcastOp, TransposeOp>(tile.getDefiningOp()))
    tile = tile.getDefiningOp()->getOperand(0);
  return tile;
}

/// The positive constant by which `op` divides, if it does.
static std::optional<int64_t> getDivisor(Operation *op) {
  APInt constant;
  if (!isa<arith::FloorDivSIOp, arith::DivSIOp, arith::DivUIOp, arith::ShRSIOp, arith::ShRUIOp>(
          op) ||
      !matchPattern(op->getOperand(1), m_ConstantInt(&constant)))
    return std::nullopt;
  if (isa<arith::ShRSIOp, arith::ShRUIOp>(op))
    return constant.ult(62) ? std::optional(int64_t{1} << constant.getZExtValue()) : std::nullopt;
  return constant.isStrictlyPositive() ? std::optional(constant.getSExtValue()) : std::nullopt;
}

std::optional<Span> Prover::getSpan(Value tile, int depth) {
  tile = skipShapes(tile);
  Type element = getElementTypeOrSelf(tile);
  if (tile.getType() == element)
    return Span{{builder, tile}};
  APInt constant;
  if (matchPattern(tile, m_ConstantInt(&constant)))
    return Span{Int::constant(builder, element, constant.getSExtValue())};
  Operation *op = tile.getDefiningOp();
  if (auto iota = dyn_cast<IotaOp>(op))
    return Span{Int::constant(builder, element, 0), 0, iota.getType().getDimSize(0) - 1};
  std::optional<int64_t> divisor = unwrapped.contains(op) ? getDivisor(op) : std::nullopt;
  if (!(divisor || isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op)) || depth == kMaxDepth)
    return std::nullopt;

  std::optional<Span> a = getSpan(op->getOperand(0), depth + 1);
  if (a && divisor)
    return Span{(a->base + a->least).max(0) / *divisor, 0,
                llvm::divideCeilSigned(a->greatest - a->least, *divisor)};
  std::optional<Span> b = a ? getSpan(op->getOperand(1), depth + 1) : std::nullopt;
  if (!b)
    return std::nullopt;
  std::optional<Span> span;
  if (isa<arith::AddIOp>(op))
    span = {a->base + b->base, a->least + b->least, a->greatest + b->greatest};
  else if (isa<arith::SubIOp>(op))
    span = {a->base - b->base, a->least - b->greatest, a->greatest - b->least};
  else if (matchPattern(op->getOperand(1), m_ConstantInt(&constant)) && constant.ule(kMaxFactor))
    span = {a->base * b->base, a->least * constant.getSExtValue(),
            a->greatest * constant.getSExtValue()};
  return span && span->greatest - span->least < kMaxSpan ? span : std::nullopt;
}

std::optional<Int> Prover::compare(arith::CmpIOp comparison, bool wanted, int depth) {
  using Predicate = arith::CmpIPredicate;
  Predicate predicate = comparison.getPredicate();
  predicate = wanted ? predicate : arith::invertPredicate(predicate);
  if (getElementBytes(getElementTypeOrSelf(comparison.getLhs())) < 4 ||
      !llvm::is_contained({Predicate::slt, Predicate::sle, Predicate::sgt, Predicate::sge},
                          predicate))
    return std::nullopt;
  std::optional<Span> low = getSpan(comparison.getLhs(), depth);
  std::optional<Span> high = getSpan(comparison.getRhs(), depth);
  if (!low || !high)
    return std::nullopt;
  if (predicate == Predicate::sgt || predicate == Predicate::sge)
    std::swap(low, high);

  auto isBelow = [&](Int a, Int b, bool strictly) {
    return Int(builder, builder.createOrFold<arith::CmpIOp>(
                            strictly ? Predicate::slt : Predicate::sle, a, b));
  };
  // A span is far shorter than its type's range, so it wraps only if its ends are out of order.
  Int holds = isBelow(low->base + low->greatest, high->base + high->least,
                      predicate == Predicate::slt || predicate == Predicate::sgt);
  if (unwrapped.contains(comparison))
    return holds;
  for (Span span : {*low, *high})
    holds = holds & isBelow(span.base + span.least, span.base + span.greatest, /*strictly=*/false);
  return holds;
}

std::optional<Int> Prover::implies(Value mask, bool wanted, int depth) {
  mask = skipShapes(mask);
  if (!isa<ShapedType>(mask.getType()))
    return Int(builder, mask) ^ (wanted ? 0 : -1);
  Operation *op = mask.getDefiningOp();
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return compare(comparison, wanted, depth);
  if (depth == kMaxDepth)
    return std::nullopt;
  if (isa<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
    return implies(op->getOperand(0), !wanted, depth + 1);
  if (!isa<arith::AndIOp, arith::OrIOp>(op))
    return std::nullopt;
  std::optional<Int> a = implies(op->getOperand(0), wanted, depth + 1);
  std::optional<Int> b = implies(op->getOperand(1), wanted, depth + 1);
  if (isa<arith::AndIOp>(op) == wanted)
    return a && b ? std::optional(*a & *b) : std::nullopt;
  if (a && b)
    return *a | *b;
  return a ? a : b;
}

Value Prover::getOffsets(Value tile) {
  Type type = withElement(tile.getType(), builder.getI32Type());
  Operation *op = tile.getDefiningOp();
  if (!isa<ShapedType>(type) || isa<arith::ConstantOp>(op))
    return Int::constant(builder, type, 0);
  if (getDivisor(op)) {
    Value base = BroadcastOp::create(builder, tile.getType(), getSpan(tile, 0)->base);
    return (Int(builder, regenerate(tile)) - base).to(type);
  }
  if (auto product = dyn_cast<arith::MulIOp>(op)) {
    APInt factor;
    matchPattern(product.getRhs(), m_ConstantInt(&factor));
    return Int(builder, getOffsets(product.getLhs())) * factor.getSExtValue();
  }
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value part) { return getOffsets(part); });
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  return copy->getResult(0);
}

/// Compares the offsets, with the distance between the bases on one side. Beyond the spans it does
/// not matter how great that is.
Value Prover::narrow(arith::CmpIOp comparison) {
  std::optional<Span> a = getSpan(comparison.getLhs(), 0), b = getSpan(comparison.getRhs(), 0);
  if (!a || !b || comparison.getPredicate() > arith::CmpIPredicate::sge)
    return {};
  Int distance = (b->base - a->base).max(-4 * kMaxSpan).min(4 * kMaxSpan).to(builder.getI32Type());
  Value left = getOffsets(comparison.getLhs());
  Int right = Int(builder, getOffsets(comparison.getRhs())) +
              Value(BroadcastOp::create(builder, left.getType(), distance));
  return arith::CmpIOp::create(builder, comparison.getPredicate(), left, right);
}

Value Prover::regenerate(Value tile) {
  if (!isa<ShapedType>(tile.getType()) || copies.contains(tile))
    return copies.lookupOrDefault(tile);
  Operation *op = tile.getDefiningOp();
  auto comparison = dyn_cast<arith::CmpIOp>(op);
  if (Value narrowed = comparison && unwrapped.contains(op) ? narrow(comparison) : Value()) {
    copies.map(tile, narrowed);
  } else {
    for (Value operand : op->getOperands())
      regenerate(operand);
    builder.clone(*op, copies);
  }
  return copies.lookup(tile);
}

static bool mayMask(Operation *op) {
  auto tile =
      isa<arith::SelectOp>(op) ? dyn_cast<RankedTensorType>(op->getResultTypes()[0]) : nullptr;
  return tile && tile.getNumElements() >= kLeastElements;
}

/// The comparisons of index tiles whose difference cannot overflow, and the divisions of those that
/// cannot be negative either.
static DenseSet<Operation *> findUnwrapped(Operation *kernel) {
  IndexFacts facts(kernel);
  DenseSet<Operation *> found;
  kernel->walk([&](Operation *op) {
    if (!isa<arith::CmpIOp>(op) &&
        !(getDivisor(op) && facts.getRange(op->getOperand(0)).first >= 0))
      return;
    if (llvm::all_of(op->getOperands(), [&](Value tile) {
          auto [least, greatest] = facts.getRange(tile);
          return getElementTypeOrSelf(tile).isIndex() && llvm::isInt<62>(least) &&
                 llvm::isInt<62>(greatest);
        }))
      found.insert(op);
  });
  return found;
}

/// The select and, if they can all move into a branch there, the ops that follow from it up to its
/// last use. An arm that only passed on a dot's result would have the assembler copy the tile.
static SetVector<Operation *> findTail(arith::SelectOp select) {
  SetVector<Operation *> tail, alone;
  tail.insert(select);
  alone.insert(select);
  for (Operation *op = select->getNextNode();
       !llvm::all_of(select->getUsers(), [&](Operation *user) { return tail.contains(user); });
       op = op->getNextNode()) {
    bool follows = op->walk([&](Operation *inner) -> WalkResult {
                       return failure(llvm::any_of(inner->getOperands(), [&](Value operand) {
                         return tail.contains(operand.getDefiningOp());
                       }));
                     }).wasInterrupted();
    if (!follows)
      continue;
    if (!(op->hasTrait<OpTrait::Elementwise>() || isa<ReduceOp, BroadcastOp>(op)) || mayMask(op) ||
        !op->getDiscardableAttrs().empty())
      return alone;
    tail.insert(op);
  }
  return tail;
}

static void skipMask(arith::SelectOp select, const DenseSet<Operation *> &unwrapped) {
  DenseMap<Value, bool> generated;
  bool wanted = isGenerated(select.getFalseValue(), generated);
  if (!isGenerated(select.getCondition(), generated) ||
      wanted == isGenerated(select.getTrueValue(), generated))
    return;
  std::optional<Int> whole =
      Prover(select.getLoc(), OpBuilder(select), unwrapped).implies(select.getCondition(), wanted);
  if (!whole)
    return tilegpu::reportFallback(
        select, "this mask is computed in every step, because it is not made of <, <=, > or >= on "
                "sums of scalars and ranges");
  Value kept = wanted ? select.getTrueValue() : select.getFalseValue();
  SetVector<Operation *> tail = findTail(select);
  SmallVector<Value> results;
  for (Operation *op : tail)
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUsers(), [&](Operation *user) { return !tail.contains(user); }))
        results.push_back(result);

  auto finish = [&](OpBuilder &arm, Value masked) {
    IRMapping copies;
    copies.map(select.getResult(), masked);
    for (Operation *op : llvm::drop_begin(tail))
      arm.clone(*op, copies);
    scf::YieldOp::create(arm, select.getLoc(),
                         llvm::map_to_vector(results, [&](Value v) { return copies.lookup(v); }));
  };
  OpBuilder builder(tail.back());
  auto branch = scf::IfOp::create(
      builder, select.getLoc(), *whole, [&](OpBuilder &arm, Location) { finish(arm, kept); },
      [&](OpBuilder &arm, Location loc) {
        Prover prover(loc, arm, unwrapped);
        auto operands = llvm::map_to_vector(select->getOperands(), [&](Value operand) {
          return operand == kept ? kept : prover.regenerate(operand);
        });
        finish(arm, arith::SelectOp::create(arm, loc, operands[0], operands[1], operands[2]));
      });
  for (auto [old, result] : llvm::zip(results, branch.getResults()))
    old.replaceUsesWithIf(result, [&](OpOperand &use) { return !tail.contains(use.getOwner()); });
}

namespace {
struct SkipMasks : tilegpu::impl::TileGPUSkipMasksPassBase<SkipMasks> {
  void runOnOperation() override {
    SmallVector<arith::SelectOp> selects;
    getOperation().walk([&](arith::SelectOp select) {
      scf::ForOp loop = getInnerLoop(select);
      // An op with a place of its own is meant to be a step of its own.
      if (mayMask(select) && loop && tilegpu::holdsMatrixDot(loop) &&
          select->getDiscardableAttrs().empty())
        selects.push_back(select);
    });
    if (selects.empty())
      return;
    DenseSet<Operation *> unwrapped = findUnwrapped(getOperation());
    for (arith::SelectOp select : selects)
      skipMask(select, unwrapped);
    IRRewriter rewriter(&getContext());
    (void)runRegionDCE(rewriter, getOperation().getBody());
  }
};
} // namespace
