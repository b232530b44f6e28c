// Rewrites the kernel with the layouts and copies chosen for it.

#include "Splitter.h"

#include "Rearranging.h"

#include "raddle/Dialect/Aref/IR/Aref.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// Beyond this many shuffles for each register, a trip through shared memory is shorter.
static constexpr size_t kMaxShufflesPerRegister = 4;
/// The partial results of a reduction that one thread reads back, at most.
static constexpr int64_t kMaxGatheredParts = 32;

bool Splitter::isFetchable(Value tile) {
  auto load = tile.getDefiningOp<tile::LoadOp>();
  return load && !isWritten(load.getArray());
}

bool Splitter::convertsInWarp(const RegisterLayout &from, const RegisterLayout &to) {
  Conversion kind = classifyConversion(from, to);
  if (kind != Conversion::Shuffles)
    return kind == Conversion::Renaming;
  return llvm::all_of(llvm::seq(to.count(Hardware::Register)), [&](int64_t reg) {
    return getSourceRegisters(from, to, reg).size() <= kMaxShufflesPerRegister;
  });
}

SharedNeeds Splitter::getNeeds(SharedForm form) const {
  auto found = needs.find(form);
  return found != needs.end() ? found->second : SharedNeeds(cast<ShapedType>(form.first.getType()));
}

RegisterLayout Splitter::getOwnLayout(Value tile) {
  auto rank = static_cast<int>(cast<ShapedType>(tile.getType()).getRank());
  return layouts.getOrBlocked(tile, std::max(rank - 1, 0));
}

/// Moves `value`, which has a layout, to `layout`, at the builder's position.
Value Splitter::convert(Value value, const RegisterLayout &layout) {
  auto from = cast<ShapedType>(value.getType());
  RankedTensorType to = withLayout(from, layout);
  if (from == to)
    return value;
  if (convertsInWarp(getLayout(from), layout))
    return ConvertOp::create(builder, value.getLoc(), to, value);
  SharedType type = getStagingType(cast<RankedTensorType>(from));
  return ReadOp::create(builder, value.getLoc(), to,
                        StageOp::create(builder, value.getLoc(), type, value));
}

/// Copies an op that moves no data, with its results in `layout`.
Operation *Splitter::cloneAs(Operation *op, const RegisterLayout &layout) {
  return cloneWithLayout(op, layout,
                         [&](Value tile) { return as(tile, getOperandLayout(op, layout)); });
}

/// `tile` in `layout`. A new form is made where the tile is, so once for all its uses.
Value Splitter::as(Value tile, const RegisterLayout &layout) {
  std::pair<Value, Type> key(tile, withLayout(cast<ShapedType>(tile.getType()), layout));
  if (Value known = forms.lookup(key))
    return known;
  Value form;
  if (layouts.isGenerated(tile)) {
    form = cloneAs(tile.getDefiningOp(), layout)->getResult(cast<OpResult>(tile).getResultNumber());
  } else {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointAfterValue(primary.at(tile));
    form = convert(primary.at(tile), layout);
  }
  return forms[key] = form;
}

Value Splitter::inShared(SharedForm form) {
  if (Value known = shared.lookup(form))
    return known;
  auto [tile, inner] = form;
  RegisterLayout layout = getOwnLayout(tile);
  Value source = as(tile, layout);
  OpBuilder after(kernel.getContext());
  after.setInsertionPointAfterValue(source);
  SharedType type =
      getNeeds(form).getType(target, cast<ShapedType>(tile.getType()),
                             inner == kAnyAxis ? layout.getFastestAxis() : inner, &layout);
  return shared[form] = StageOp::create(after, tile.getLoc(), type, source);
}

void Splitter::rewriteLoad(tile::LoadOp load) {
  SharedForm form(load, kAnyAxis);
  if (!target.hasRoles() && isFetchable(load) &&
      (load.getRows().empty() || copies.canStream(load))) {
    Value tile =
        !needs.contains(form) && copies.canStream(load) ? skipWidening(load) : load.getResult();
    for (int inner : {kAnyAxis, 0, 1})
      if (auto found = needs.find({tile, inner}); found != needs.end())
        shared[found->first] = copies.createStream(
            load, tile, found->second, inner == kAnyAxis ? getInnerAxis(load) : inner, groups,
            [&](const RegisterLayout &layout) { return cloneAs(load, layout); });
    fetched.erase(load);
    // A tile that the matrix unit does not read is in shared memory for its other users.
    if (needs.contains(form) && needs.at(form).readers.empty()) {
      primary[load] = ReadOp::create(builder, load.getLoc(),
                                     withLayout(load.getType(), layouts.get(load)), shared[form]);
      return;
    }
  }
  if (!fetched.contains(load)) {
    if (isWritten(load.getArray()) && !tile::isOnChip(load.getArray().getType()) &&
        (needs.contains(form) || llvm::any_of(load->getUsers(), llvm::IsaPred<tile::DotOp>)))
      reportFallback(load, "this load does not run ahead of its dot, because the kernel also "
                           "writes the array");
    Operation *direct = cloneAs(load, layouts.get(load));
    copies.vectorize(cast<tile::BoxOpInterface>(direct));
    primary[load] = direct->getResult(0);
    return;
  }
  auto rows =
      llvm::map_to_vector(load.getRows(), [&](Value tile) { return inShared({tile, kAnyAxis}); });
  FetchOp fetch = copies.createFetch(load, getNeeds(form), rows);
  shared[form] = fetch;
  primary[load] =
      ReadOp::create(builder, load.getLoc(), withLayout(load.getType(), layouts.get(load)), fetch);
}

void Splitter::rewriteStore(tile::StoreOp store) {
  RegisterLayout layout = layouts.getOrBlocked(store.getValue(), getInnerAxis(store));
  if (ShapedType type = store.getTileType(); copies.shouldRegroup(store, layout))
    layout = RegisterLayout::blocked(type.getShape(), getInnerAxis(store),
                                     kChunkBytes / tile::getElementBytes(type.getElementType()),
                                     target.lanes, groups * target.warpsPerGroup);
  store.getValueMutable().assign(as(store.getValue(), layout));
  for (OpOperand &rows : store.getRowsMutable())
    rows.set(as(rows.get(), getOperandLayout(store, layout)));
  copies.selectStore(store);
}

void Splitter::rewriteScatter(tile::ScatterOp scatter) {
  Value leader = scatter.getValue();
  for (Value index : scatter.getIndices())
    if (layouts.isGenerated(leader) && isa<RankedTensorType>(index.getType()))
      leader = index;
  cloneAs(scatter, getOwnLayout(leader));
  replaced.push_back(scatter);
}

void Splitter::rewriteAtomic(tile::AtomicAddOp atomic) {
  const RegisterLayout &layout = layouts.get(atomic);
  Value old = cloneAs(atomic, layout)->getResult(0);
  // Of the threads that hold one element, only the first adds it.
  if (layout.isReplicated()) {
    SharedType type = getStagingType(cast<RankedTensorType>(old.getType()));
    old = ReadOp::create(builder, atomic.getLoc(), old.getType(),
                         StageOp::create(builder, atomic.getLoc(), type, old));
  }
  primary[atomic] = old;
  replaced.push_back(atomic);
}

void Splitter::rewriteLocal(tile::LocalOp local) {
  MemRefType type = local.getType();
  int64_t bytes = type.getNumElements() * tile::getElementBytes(type.getElementType());
  auto top = OpBuilder::atBlockBegin(&kernel.front());
  Value memory = AllocOp::create(top, local.getLoc(), llvm::alignTo(bytes, kChunkBytes),
                                 kChunkBytes, /*offset=*/IntegerAttr());
  Value array = ArrayOp::create(top, local.getLoc(), type, memory);
  aref::setPlace(FillOp::create(builder, local.getLoc(), local.getFill(), array),
                 aref::getPlace(local));
  local.replaceAllUsesWith(array);
}

void Splitter::rewriteReduce(tile::ReduceOp reduce) {
  auto axis = static_cast<int>(reduce.getAxis());
  RankedTensorType type = reduce.getSource().getType();
  RegisterLayout layout = getOwnLayout(reduce.getSource());
  Value source = as(reduce.getSource(), layout);
  aref::Place place = aref::getPlace(reduce);

  if (int64_t warps = layout.count(Hardware::Warp, axis); warps > 1) {
    SmallVector<int64_t> shape(type.getShape());
    shape[axis] = warps;
    RegisterLayout parts = layout.reduceInWarps(axis);
    auto partial =
        PartialReduceOp::create(builder, reduce.getLoc(), withLayout(type.clone(shape), parts),
                                reduce.getKind(), source, axis);
    aref::setPlace(partial, place);
    // A thread that needs many results would need too many parts, so the threads then share the
    // last step and exchange its results.
    layout = parts.gatherFromWarps(axis);
    if (layout.count(Hardware::Register) > kMaxGatheredParts) {
      ArrayRef<int64_t> rest = reduce.getType().getShape();
      layout = RegisterLayout::blocked(rest, static_cast<int>(rest.size()) - 1, /*vector=*/1,
                                       target.lanes, groups * target.warpsPerGroup)
                   .insert(axis, warps);
    }
    source = convert(partial, layout);
  }
  auto result = tile::ReduceOp::create(builder, reduce.getLoc(),
                                       withLayout(reduce.getType(), layout.drop(axis)),
                                       reduce.getKind(), source, axis);
  aref::setPlace(result, place);
  primary[reduce] = convert(result, layouts.get(reduce));
}

void Splitter::pick(Operation *op, function_ref<Value(int64_t)> getIndices) {
  Value source = op->getOperand(0), result = op->getResult(0);
  const RegisterLayout &layout = layouts.get(result);
  SmallVector<Value> indices;
  for (int64_t axis : llvm::seq(cast<ShapedType>(source.getType()).getRank()))
    indices.push_back(as(getIndices(axis), layout));
  auto picked =
      PickOp::create(builder, op->getLoc(), withLayout(cast<ShapedType>(result.getType()), layout),
                     inShared({source, kAnyAxis}), indices);
  aref::setPlace(picked, aref::getPlace(op));
  primary[result] = picked;
}

void Splitter::rewriteRemap(tile::RemapOp remap) {
  Value source = remap.getSource();
  RegisterLayout from = getOwnLayout(source), to = layouts.get(remap);
  if (!planRemap(remap, from, to)) {
    std::optional<RegisterLayout> before = layouts.findSourceLayout(remap, to), after;
    if (before && (layouts.isGenerated(source) || convertsInWarp(from, *before))) {
      from = *before;
    } else if (after = layouts.findResultLayout(remap, from); after && convertsInWarp(*after, to)) {
      to = *after;
    } else {
      ImplicitLocOpBuilder here(remap.getLoc(), builder);
      return pick(remap, [&](int64_t axis) {
        return evaluateIndex(here, remap.getType().getShape(), remap.getMap().getResult(axis));
      });
    }
  }
  auto moved = tile::RemapOp::create(builder, remap.getLoc(), withLayout(remap.getType(), to),
                                     as(source, from), remap.getMap());
  aref::setPlace(moved, aref::getPlace(remap));
  primary[remap] = convert(moved, layouts.get(remap));
}

void Splitter::rewrite(Operation *op) {
  builder.setInsertionPoint(op);
  TypeSwitch<Operation *>(op)
      .Case([&](tile::LoadOp load) { rewriteLoad(load); })
      .Case([&](tile::StoreOp store) { rewriteStore(store); })
      .Case([&](tile::ScatterOp scatter) { rewriteScatter(scatter); })
      .Case([&](tile::AtomicAddOp atomic) { rewriteAtomic(atomic); })
      .Case([&](tile::LocalOp local) { rewriteLocal(local); })
      .Case([&](tile::DotOp dot) { rewriteDot(dot); })
      .Case([&](tile::ReduceOp reduce) { rewriteReduce(reduce); })
      .Case([&](tile::RemapOp remap) { rewriteRemap(remap); })
      .Case([&](tile::TakeOp take) {
        ImplicitLocOpBuilder here(take.getLoc(), builder);
        pick(take, [&](int64_t axis) {
          return std::cmp_equal(axis, take.getAxis())
                     ? Value(take.getIndices())
                     : evaluateIndex(here, take.getType().getShape(), here.getAffineDimExpr(axis));
        });
      })
      .Case([&](tile::ItemOp item) {
        item.getSourceMutable().assign(as(item.getSource(), getOwnLayout(item.getSource())));
      })
      .Case<scf::ForOp, scf::YieldOp>([&](auto) {
        for (OpOperand &operand : op->getOpOperands())
          if (isa<RankedTensorType>(operand.get().getType()))
            operand.set(as(operand.get(), layouts.get(getMergeTarget(operand))));
      })
      .Default([&](Operation *) {
        if (op->getNumRegions() ||
            !llvm::any_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>) ||
            layouts.isGenerated(op->getResult(0)))
          return;
        Operation *clone = cloneAs(op, layouts.get(op->getResult(0)));
        for (auto [result, form] : llvm::zip(op->getResults(), clone->getResults()))
          primary[result] = form;
      });
}

/// Gives each use of a view a copy of its own, so that no schedule carries one round a loop.
static void sinkViews(Operation *op) {
  for (OpOperand &operand : op->getOpOperands()) {
    if (auto view = operand.get().getDefiningOp<tile::ViewOp>()) {
      Operation *copy = OpBuilder(op).clone(*view);
      operand.set(copy->getResult(0));
      sinkViews(copy);
    }
  }
}

/// With one role, a fill that does not run ahead takes shared memory only once it is needed.
static void sinkFill(Operation *fill) {
  Operation *first = fill->getBlock()->getTerminator();
  for (Operation *user : fill->getUsers())
    if (Operation *step = fill->getBlock()->findAncestorOpInBlock(*user);
        step->isBeforeInBlock(first))
      first = step;
  // One barrier serves both operands of a dot.
  while (
      isa<OperandOp>(first->getPrevNode()) &&
      (!isa<OperandOp>(first) || llvm::equal(first->getUsers(), first->getPrevNode()->getUsers())))
    first = first->getPrevNode();
  fill->moveBefore(first);
}

void Splitter::run() {
  kernel.walk([&](tile::DotOp dot) { planDot(dot); });
  kernel.walk([&](tile::LoadOp load) {
    if ((needs.contains({load, kAnyAxis}) && isFetchable(load)) ||
        copies.shouldFetch(load, layouts.get(load)))
      fetched.insert(load);
  });

  // Loops and conditions stay, and their values gain layouts in place.
  forEachValue(kernel, [&](Value value) {
    if (!isa<RankedTensorType>(value.getType()))
      return;
    if (!layouts.isGenerated(value) && !getMergedValues(value).empty()) {
      value.setType(withLayout(cast<ShapedType>(value.getType()), layouts.get(value)));
      primary[value] = value;
    }
  });
  SmallVector<Operation *> ops;
  kernel.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : ops)
    rewrite(op);

  // An old op may still have old users, which go with the dead code.
  for (Operation *op : replaced) {
    for (Value result : op->getResults())
      result.replaceAllUsesWith(primary.at(result));
    op->erase();
  }
  kernel.walk([](tile::AccessOpInterface access) { sinkViews(access); });
  kernel.walk([](PeekOp peek) { sinkViews(peek); });
  IRRewriter rewriter(builder);
  (void)runRegionDCE(rewriter, kernel.getBody());
  if (target.hasTensorMemory())
    carrySums();
  if (target.hasRoles())
    return;
  SmallVector<Operation *> fills;
  kernel.walk([&](Operation *op) {
    if (isa<tile::LoadOp>(op) && isStreamed(op)) {
      Operation *user = *op->user_begin();
      if (!isa<StageOp>(user))
        fills.push_back(*user->user_begin());
      fills.push_back(user);
    } else if (isa<FetchOp>(op) && !isStreamed(op)) {
      fills.push_back(op);
    }
  });
  llvm::for_each(fills, sinkFill);
}
