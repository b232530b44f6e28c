// Layout inference over classes of tiles.

#include "LayoutInference.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"

#include <numeric>

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// A tile of this many registers is not worth a trip through shared memory to spread it better.
static constexpr int64_t kFewRegisters = 8;

static Value getTile(tile::AccessOpInterface access) {
  return access->getNumResults() ? access->getResult(0) : access->getOperand(0);
}

/// A layout for the result of `broadcast` in which the threads that all hold an element of the
/// source share its copies, so that nothing moves.
static RegisterLayout spreadCopies(tile::BroadcastOp broadcast, RegisterLayout layout) {
  for (int64_t along : broadcast.getAlong()) {
    auto axis = static_cast<int>(along);
    int64_t left = broadcast.getType().getDimSize(axis);
    RegisterLayout wider = layout.insert(axis, 1);
    SmallVector<Digit> digits;
    for (Digit digit : wider.getDigits()) {
      if (digit.axis == kReplicated) {
        int64_t taken = std::gcd(digit.size, left);
        digits.push_back({digit.hardware, taken, axis});
        digit.size /= taken;
        left /= taken;
      }
      digits.push_back(digit);
    }
    digits.push_back({Hardware::Register, left, axis});
    layout = RegisterLayout(wider.getRank(), digits);
  }
  return layout;
}

/// The layout in which warps that multiply one by one take a computed A, if each can compute its
/// own part of it and no other needs that.
static std::optional<RegisterLayout> findComputedOperand(const Target &target, tile::DotOp dot,
                                                         int64_t groups) {
  Value source = dot.getA();
  while (auto transpose = source.getDefiningOp<tile::TransposeOp>())
    source = transpose.getSource();
  Type element = getElementTypeOrSelf(source);
  if (!isFlexibleElement(element) || source.getDefiningOp<tile::LoadOp>())
    return std::nullopt;
  WarpTiling tiling = WarpTiling::get(target, dot, groups);
  int64_t k = dot.getA().getType().getDimSize(1), run = target.matrix.fragment.front().size;
  if (tiling.warps[1] * tiling.copies > 1 || k % tiling.getStepK(element, run))
    return std::nullopt;
  return tiling.getOperandLayout(0, k, run);
}

bool LayoutInference::isGenerated(Value tile) { return raddle::isGenerated(tile, generated); }

const RegisterLayout *LayoutInference::find(Value tile) const {
  if (!classes.contains(tile))
    return nullptr;
  auto found = layouts.find(classes.getLeaderValue(tile));
  return found == layouts.end() ? nullptr : &found->second;
}

bool LayoutInference::offer(Value tile, const RegisterLayout &layout) {
  return classes.contains(tile) && layouts.try_emplace(classes.getLeaderValue(tile), layout).second;
}

RegisterLayout LayoutInference::getBlocked(Value tile, int innerAxis) const {
  auto type = cast<ShapedType>(tile.getType());
  // The vector does not depend on alignment, so that all variants reduce in the same order.
  int64_t vector = kChunkBytes / tile::getElementBytes(type.getElementType());
  return RegisterLayout::blocked(type.getShape(), innerAxis, vector, target.lanes,
                                 groups * target.warpsPerGroup);
}

RegisterLayout LayoutInference::getOrBlocked(Value tile, int innerAxis) {
  return isGenerated(tile) ? getBlocked(tile, innerAxis) : get(tile);
}

bool LayoutInference::isBalanced(Value tile, const RegisterLayout &layout) const {
  int last = std::max(layout.getRank() - 1, 0);
  return layout.count(Hardware::Register) <=
         std::max(kFewRegisters, 2 * getBlocked(tile, last).count(Hardware::Register));
}

std::optional<RegisterLayout>
LayoutInference::findResultLayout(tile::RemapOp remap, const RegisterLayout &source) const {
  for (const RegisterLayout &guess :
       guessLayouts(source, remap.getSource().getType().getShape(), remap.getType().getShape()))
    if ((guess.count(Hardware::Register) <= source.count(Hardware::Register) ||
         isBalanced(remap, guess)) &&
        planRemap(remap, source, guess))
      return guess;
  return std::nullopt;
}

std::optional<RegisterLayout>
LayoutInference::findSourceLayout(tile::RemapOp remap, const RegisterLayout &result) const {
  // A tile that is cut into several slices takes the registers of them all.
  int64_t slices = llvm::count_if(remap.getSource().getUsers(), llvm::IsaPred<tile::RemapOp>);
  for (const RegisterLayout &guess :
       guessLayouts(result, remap.getType().getShape(), remap.getSource().getType().getShape()))
    if ((guess.count(Hardware::Register) <= slices * result.count(Hardware::Register) ||
         isBalanced(remap.getSource(), guess)) &&
        planRemap(remap, guess, result))
      return guess;
  return std::nullopt;
}

void LayoutInference::joinClasses(Operation *kernel) {
  auto join = [&](Value tile, ValueRange others) {
    for (Value other : others)
      if (isa<RankedTensorType>(other.getType()) && !isGenerated(other))
        classes.unionSets(tile, other);
  };
  forEachValue(kernel, [&](Value value) {
    if (!isa<RankedTensorType>(value.getType()) || isGenerated(value))
      return;
    classes.insert(value);
    join(value, getMergedValues(value));
    Operation *op = value.getDefiningOp();
    if (!op)
      return;
    if (op->hasTrait<OpTrait::Elementwise>() || isa<tile::GatherOp, tile::AtomicAddOp>(op)) {
      join(value, op->getOperands());
      join(value, op->getResults());
    } else if (auto take = dyn_cast<tile::TakeOp>(op)) {
      join(value, take.getIndices());
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      join(value, loop.getRegionIterArg(cast<OpResult>(value).getResultNumber()));
    } else if (auto dot = dyn_cast<tile::DotOp>(op)) {
      join(value, dot.getAcc());
    } else if (isa<tile::ReduceOp, tile::BroadcastOp, tile::TransposeOp, tile::RemapOp>(op)) {
      links.push_back(op);
    }
  });
  kernel->walk([&](tile::AccessOpInterface access) {
    if (auto box = dyn_cast<tile::BoxOpInterface>(*access); box && !box.getRows().empty())
      links.push_back(box);
    if (isa<tile::ScatterOp>(*access) && !isGenerated(getTile(access)))
      join(getTile(access), access->getOperands());
  });
}

bool LayoutInference::spreadThrough(Operation *op) {
  bool changed = false;
  if (auto access = dyn_cast<tile::BoxOpInterface>(op)) {
    if (const RegisterLayout *layout = find(getTile(access)))
      for (RegisterLayout line = layout->drop(1); Value rows : access.getRows())
        changed |= offer(rows, line);
    return changed;
  }

  Value source = op->getOperand(0), result = op->getResult(0);
  const RegisterLayout *from = find(source), *to = find(result);
  std::optional<RegisterLayout> layout;
  if (to && !from && classes.contains(source)) {
    if (auto remap = dyn_cast<tile::RemapOp>(op))
      layout = findSourceLayout(remap, *to);
    else if (!isa<tile::ReduceOp>(op))
      layout = getOperandLayout(op, *to);
  } else if (from && !to) {
    if (auto remap = dyn_cast<tile::RemapOp>(op))
      layout = findResultLayout(remap, *from);
    else if (auto reduce = dyn_cast<tile::ReduceOp>(op))
      layout = from->drop(static_cast<int>(reduce.getAxis()));
    else if (auto transpose = dyn_cast<tile::TransposeOp>(op))
      layout = from->transpose(transpose.getPermutation());
  }
  return layout && offer(to ? source : result, *layout);
}

void LayoutInference::spread() {
  for (bool changed = true; std::exchange(changed, false);)
    for (Operation *op : links)
      changed |= spreadThrough(op);
}

LayoutInference::LayoutInference(Operation *kernel, const Target &target, int64_t groups)
    : target(target), groups(groups) {
  joinClasses(kernel);

  for (bool matrix : {true, false}) {
    kernel->walk([&](tile::DotOp dot) {
      if (usesMatrixUnit(dot) == matrix)
        offer(dot, getAccumulatorLayout(target, dot, groups));
    });
  }
  spread();
  kernel->walk([&](tile::DotOp dot) {
    for (Value scales : dot.getScales())
      offer(scales, getScaleLayout(target, cast<ShapedType>(scales.getType()), groups));
    RankedTensorType a = dot.getA().getType();
    if (int64_t k = a.getDimSize(1); !target.matrix.perWarp &&
                                     isFlexibleElement(a.getElementType()) &&
                                     k % getInstructionK(target, dot.getA()) == 0)
      offer(dot.getA(), MatrixTiling::get(target, dot.getType(), groups).getOperandLayout(k));
    else if (target.matrix.perWarp)
      if (std::optional<RegisterLayout> layout = findComputedOperand(target, dot, groups))
        offer(dot.getA(), *layout);
  });
  spread();

  // A loop that spreads a dot's statistics over a tile of its own keeps them where they are, unless
  // memory has a say in that tile's layout.
  DenseSet<Value> accessed;
  kernel->walk([&](tile::AccessOpInterface access) {
    if (Value tile = getTile(access); classes.contains(tile))
      accessed.insert(classes.getLeaderValue(tile));
  });
  kernel->walk([&](tile::BroadcastOp broadcast) {
    const RegisterLayout *source = find(broadcast.getSource());
    if (!source || !getInnerLoop(broadcast) || accessed.contains(classes.getLeaderValue(broadcast)))
      return;
    RegisterLayout layout = spreadCopies(broadcast, *source);
    if (isBalanced(broadcast, layout) && offer(broadcast, layout))
      spread();
  });

  // Loads and stores come before the other tiles of their size, and so set the inner axis.
  SmallVector<std::pair<Value, int>> seeds;
  kernel->walk([&](tile::BoxOpInterface access) {
    seeds.emplace_back(getTile(access), getInnerAxis(access));
  });
  forEachValue(kernel, [&](Value value) {
    if (classes.contains(value))
      seeds.emplace_back(value, cast<ShapedType>(value.getType()).getRank() - 1);
  });
  auto size = [](Value tile) {
    auto type = cast<ShapedType>(tile.getType());
    return std::pair(type.getRank(), type.getNumElements());
  };
  llvm::stable_sort(seeds, [&](auto a, auto b) { return size(a.first) > size(b.first); });
  for (auto [tile, innerAxis] : seeds)
    if (!find(tile) && offer(tile, getBlocked(tile, innerAxis)))
      spread();
}
