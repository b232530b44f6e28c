// Where the copies of a kernel with one role start.
//
// A slot can be filled again after the first barrier that follows its last reader. A copy goes just
// there, so that it needs no barrier of its own, and works as many iterations ahead as that leaves.

#include "Arena.h"
#include "Partition.h"

#include "raddle/Analysis/ValueFlow.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

/// More slots hide little more latency, and leave less room for other blocks on the processor.
static constexpr int64_t kDefaultSlots = 3;

using Times = DenseMap<Operation *, Time>;

/// The first and the last time at which the loop's body uses the tile.
static std::pair<Time, Time> getSpan(Operation *fill, const Times &times) {
  auto uses = llvm::map_to_vector(fill->getUsers(), [&](Operation *user) {
    return times.lookup(fill->getBlock()->findAncestorOpInBlock(*user));
  });
  return {*llvm::min_element(uses), *llvm::max_element(uses)};
}

/// The orders after which all warps are known to have passed the earlier readers of a slot. That
/// is the end of a turn, or else the barrier before the first reader of a tile.
static SmallVector<int64_t> findBarriers(Block &body, ArrayRef<FetchOp> streams, const Times &times,
                                         int64_t slots) {
  SmallVector<int64_t> orders;
  for (auto &[turn, sections] : getSections(body))
    orders.push_back(times.lookup(sections.front().last).order);
  if (!orders.empty()) {
    llvm::sort(orders);
    return orders;
  }
  auto firsts = llvm::map_to_vector(
      streams, [&](FetchOp fetch) { return getSpan(fetch, times).first.order; });
  llvm::sort(firsts);
  // One barrier serves all tiles that were started before it, and those read with no dot between.
  for (int64_t first : firsts)
    if (orders.empty() || (slots == 1 && llvm::any_of(body.getOps<WarpDotOp>(), [&](WarpDotOp dot) {
                             int64_t order = times.lookup(dot).order;
                             return orders.back() < order && order < first;
                           })))
      orders.push_back(first);
  return orders;
}

static int64_t countSlots(scf::ForOp loop, const Target &target) {
  if (std::optional<unsigned> stages = getMapping(loop).getStages())
    return *stages;
  int64_t room = getRoomInArena(loop, target), streamed = 0;
  for (Operation &op : *loop.getBody()) {
    if (!fillsShared(&op))
      continue;
    int64_t bytes = getSlotBytes(op.getResultTypes()[0]);
    auto slots = op.getAttrOfType<IntegerAttr>(kSlotsAttr);
    if (isStreamed(&op))
      streamed += bytes;
    else
      room -= bytes * (slots ? slots.getInt() : 1);
  }
  return std::clamp<int64_t>(room / streamed, 1, kDefaultSlots);
}

/// Moves `op` up before `place`, unless it needs more from there on than scalars that can move too.
static bool hoist(Operation *op, Operation *place) {
  for (Value operand : op->getOperands()) {
    Operation *maker = operand.getDefiningOp();
    if (maker && maker->getBlock() == place->getBlock() && !maker->isBeforeInBlock(place) &&
        (maker == place || getPlace(maker).role || maker->getNumRegions() || !hoist(maker, place)))
      return false;
  }
  op->moveBefore(place);
  return true;
}

/// Whether `op` must stay in the iteration that computes.
static bool holdsBack(Operation *op) {
  WalkResult result = op->walk([](Operation *inner) -> WalkResult {
    auto access = dyn_cast<tile::AccessOpInterface>(inner);
    return failure(isa<WarpDotOp, FmaDotOp>(inner) || isStreamed(inner) ||
                   (access && isWritten(access.getArray())));
  });
  return result.wasInterrupted();
}

DenseSet<Operation *> aref::findLead(scf::ForOp loop) {
  DenseSet<Operation *> lead;
  if (!isInnermost(loop))
    return lead;
  DenseMap<Operation *, SmallVector<Operation *>> sources;
  for (Dependence dependence : getDependences(*loop.getBody()))
    sources[dependence.to].push_back(dependence.from);
  for (Operation &stream : *loop.getBody()) {
    if (!isStreamed(&stream))
      continue;
    SetVector<Operation *> needs(llvm::from_range, sources.lookup(&stream));
    for (size_t next = 0; next < needs.size(); ++next)
      needs.insert_range(sources.lookup(needs[next]));
    if (llvm::any_of(needs, holdsBack))
      continue;
    lead.insert(&stream);
    lead.insert_range(needs);
  }
  return lead;
}

void aref::startCopiesEarly(scf::ForOp loop, const DenseSet<Operation *> &lead, Times &times,
                            const Target &target) {
  auto leads = [&](Operation *op) { return isStreamed(op) && lead.contains(op); };
  Block &body = *loop.getBody();
  auto streams = llvm::filter_to_vector(body.getOps<FetchOp>(), leads);
  if (!streams.empty()) {
    int64_t slots = countSlots(loop, target);
    SmallVector<int64_t> barriers = findBarriers(body, streams, times, slots);
    for (FetchOp fetch : streams) {
      auto [first, last] = getSpan(fetch, times);
      const auto *next = llvm::upper_bound(barriers, last.order);
      Time time = next != barriers.end() ? Time{last.stage - slots, *next + 1}
                                         : Time{last.stage - slots + 1, barriers.front() + 1};
      times[fetch] = time < first ? time : Time{last.stage - slots, last.order + 1};
      // The times alone would let the copy wait for a slot that was only just released.
      Place place = getPlace(fetch);
      place.depth = place.depth.value_or(slots);
      setPlace(fetch, place);
    }
    // Copies that start together can share a ring, if neither tile is read before both are named.
    for (auto [first, next] : llvm::zip(streams, llvm::drop_begin(streams)))
      if (Operation *after = first->getNextNode(); times[first] == times[next] && after != next)
        hoist(next, after);
  }
  // A tile in transit has its registers for a whole iteration.
  for (tile::LoadOp load : llvm::make_filter_range(body.getOps<tile::LoadOp>(), leads)) {
    Time last = getSpan(load, times).second;
    times[load] = {last.stage - 1, last.order + 1};
  }
  // So do the indices of its rows, if they are loaded.
  for (tile::LoadOp rows : body.getOps<tile::LoadOp>()) {
    if (times.contains(rows) || !lead.contains(rows))
      continue;
    SetVector<Operation *> users;
    users.insert(rows);
    std::optional<Time> first;
    for (size_t next = 0; next < users.size(); ++next) {
      if (auto time = times.find(users[next]); time != times.end())
        first = std::min(first.value_or(time->second), time->second);
      else
        for (Operation *user : users[next]->getUsers())
          if (Operation *step = body.findAncestorOpInBlock(*user))
            users.insert(step);
    }
    if (first && rows.getRows().empty())
      times[rows] = {first->stage - 1, first->order + 1};
  }

  int64_t least = 0;
  for (Time time : times.values())
    least = std::min(least, time.stage);
  for (Time &time : llvm::make_second_range(times))
    time.stage -= least;
}
