// Completes the stages and orders of a schedule.

#include "Partition.h"

#include "raddle/Analysis/ValueFlow.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

/// The slots of a ring inside one role, unless the mapping says otherwise.
static constexpr int64_t kDefaultOwnSlots = 3;
/// Each stage between a fetch and its use adds copies of the loop's body.
static constexpr int64_t kMaxPrefetch = 3;
static constexpr int64_t kLastOrder = INT64_MAX;

namespace {
/// Orders are doubled here, which leaves room between the given ones. Ops of equal order run the
/// oldest iteration first, and then in program order.
class BlockTimer {
public:
  BlockTimer(Block &block, int64_t slots, const Target &target);
  LogicalResult run();

private:
  bool isInnermostLoop() const;
  void prefetch();
  void prefetchStreams();
  /// Takes `trial` for the times, unless it goes against a dependence.
  void tryTimes(DenseMap<Operation *, Time> trial, Operation *load);
  void fillIn();
  StringRef findObstacle(WaitOp wait) const;
  void placeWait(WaitOp wait);

  Block &block;
  /// How many slots the rings of this block can have.
  int64_t slots;
  const Target &target;
  SmallVector<Dependence> dependences;
  DenseMap<Operation *, Time> times;
};
} // namespace

BlockTimer::BlockTimer(Block &block, int64_t slots, const Target &target)
    : block(block), slots(slots), target(target), dependences(getDependences(block)) {
  for (Operation &op : block.without_terminator())
    if (getPlace(&op).stage)
      times[&op] = {getTime(&op).stage, 2 * getTime(&op).order};
}

bool aref::isInnermost(scf::ForOp loop) {
  return !isGridLoop(loop) && llvm::none_of(*loop.getBody(), [](Operation &op) {
    return contains<scf::ForOp>(&op) &&
           (contains<tile::AccessOpInterface>(&op) || holdsMatrixDot(&op));
  });
}

bool BlockTimer::isInnermostLoop() const {
  auto loop = dyn_cast<scf::ForOp>(block.getParentOp());
  return loop && isInnermost(loop);
}

void BlockTimer::tryTimes(DenseMap<Operation *, Time> trial, Operation *load) {
  std::swap(times, trial);
  fillIn();
  if (llvm::any_of(dependences,
                   [&](Dependence d) { return times[d.to] + d.distance < times[d.from]; })) {
    reportFallback(load,
                   "the loads of this loop do not run ahead, because they depend on its previous "
                   "iteration");
    times = trial;
  }
}

void BlockTimer::prefetchStreams() {
  auto streams = llvm::filter_to_vector(llvm::make_pointer_range(block), isStreamed);
  if (!streams.empty() && !isInnermostLoop() && getInnerLoop(streams.front()) &&
      isa<scf::IfOp>(block.getParentOp()))
    reportFallback(streams.front(), "this load does not run ahead, because it is under a "
                                    "condition; bound the loop instead");
  if (streams.empty() || !isInnermostLoop())
    return;
  auto loop = cast<scf::ForOp>(block.getParentOp());
  DenseSet<Operation *> lead = findLead(loop);
  if (llvm::any_of(streams, [&](Operation *op) { return times.contains(op) && lead.contains(op); }))
    return;
  for (Operation *stream : streams)
    if (!lead.contains(stream))
      reportFallback(stream,
                     "this load does not run ahead, because its place depends on a dot, on "
                     "an array that the kernel writes, or on another load that feeds a dot");
  DenseMap<Operation *, Time> trial = times;
  if (times.empty())
    for (auto [index, op] : llvm::enumerate(block.without_terminator()))
      if (!lead.contains(&op) && (getPlace(&op).role || op.getNumRegions()))
        trial[&op] = {0, 2 * static_cast<int64_t>(index)};
  startCopiesEarly(loop, lead, trial, target);
  tryTimes(trial, streams.front());
}

/// In an innermost loop whose role both fetches and computes, lets the fetches run ahead.
void BlockTimer::prefetch() {
  auto fetches = block.getOps<FetchOp>();
  if (!times.empty() || fetches.empty() || !isInnermostLoop())
    return;
  // One slot is in use, and one more is held until the next dot has started.
  int64_t wanted = getMapping(block.getParentOp()).getStages().value_or(kDefaultOwnSlots);
  int64_t ahead = std::min(std::min(slots, wanted) - 2, kMaxPrefetch);
  std::optional<unsigned> loader = getPlace(*fetches.begin()).role;
  auto computes = [&](Operation &op) {
    return !isa<FetchOp>(op) && getPlace(&op).role == loader && !servesFetch(&op);
  };
  if (ahead <= 0 || llvm::none_of(block, computes))
    return;
  DenseMap<Operation *, Time> trial;
  for (Operation &op : block.without_terminator()) {
    if (isa<FetchOp>(op) || (getPlace(&op).role && servesFetch(&op)))
      trial[&op] = {0, 0};
    else if (getPlace(&op).role ||
             (op.getNumRegions() && contains<tile::AccessOpInterface, TensorDotOp>(&op)))
      trial[&op] = {ahead, 2};
  }
  tryTimes(trial, *fetches.begin());
}

/// An op without a time goes with its first user in the same iteration or, having none, with the
/// last op that it depends on.
void BlockTimer::fillIn() {
  DenseSet<Operation *> given(llvm::from_range, times.keys());
  auto placeBeforeUsers = [&] {
    for (bool changed = true; std::exchange(changed, false);) {
      for (auto [from, to, distance] : llvm::reverse(dependences)) {
        if (given.contains(from) || !times.contains(to) || (distance && !times.contains(from)))
          continue;
        Time bound = times[to] + distance;
        auto [time, added] = times.try_emplace(from, bound);
        changed |= added || bound < time->second;
        time->second = std::min(time->second, bound);
      }
    }
  };
  placeBeforeUsers();

  DenseSet<Operation *> placed(llvm::from_range, times.keys());
  for (Operation &op : block.without_terminator())
    times.try_emplace(&op);
  for (bool changed = true; std::exchange(changed, false);) {
    for (auto [from, to, distance] : dependences) {
      if (Time bound = times[from] + -int64_t{distance};
          !placed.contains(to) && times[to] < bound) {
        times[to] = bound;
        changed = true;
      }
    }
  }
  // What only the next iteration needs, such as a cursor's step, must still be in time for that.
  placeBeforeUsers();
}

/// Why a dot that only feeds the next iteration's cannot stay in flight until then, if it cannot.
StringRef BlockTimer::findObstacle(WaitOp wait) const {
  // Those registers would have to be copied while the dot still reads them.
  if (!llvm::all_of(wait.getReading().getTypes(), llvm::IsaPred<SharedType>))
    return "its first operand is computed in registers";
  if (llvm::any_of(block, [](Operation &op) { return op.getNumRegions() && contains<MmaOp>(&op); }))
    return "the loop holds a loop or a condition with another dot";
  return slots > 1 ? "" : "shared memory holds only one copy of its operands; use a smaller tile";
}

/// A wait goes just before the first op that needs its result.
void BlockTimer::placeWait(WaitOp wait) {
  Operation *dot = wait.getFuture().getDefiningOp();
  MmaOp next = getChainedDot(wait);
  if (next && getPlace(next).role == getPlace(wait).role) {
    StringRef obstacle = findObstacle(wait);
    // With one slot pinned, waiting at once is what the user asked for.
    bool pinned =
        getMapping(wait).getStages() == 1U || llvm::any_of(wait.getReading(), [](Value tile) {
          auto fetch = tile.getDefiningOp<FetchOp>();
          return fetch && getPlace(fetch).depth == 1U;
        });
    if (obstacle.empty() && !pinned) {
      times[wait] = times[next] + 1;
      for (MmaOp other : block.getOps<MmaOp>())
        times[wait].order = std::max(times[wait].order, times[other].order + 1);
      return;
    }
    if (!pinned && !getPlace(dot).stage)
      reportFallback(wait, "this dot does not overlap the next iteration's, because " + obstacle);
  }

  // An accumulator cannot move to other registers in flight, so the wait stays in the dot's stage.
  Time time = {times[dot].stage, kLastOrder};
  Operation *firstUser = block.getTerminator();
  for (auto [from, to, distance] : dependences) {
    if (from != wait)
      continue;
    time = std::min(time, times[to] + distance);
    if (distance == 0 && to->isBeforeInBlock(firstUser))
      firstUser = to;
  }
  if (next)
    time = std::min(time, times[next] + 1);
  times[wait] = std::max(time, times[dot]);
  wait->moveBefore(firstUser);
}

LogicalResult BlockTimer::run() {
  if (target.hasRoles())
    prefetch();
  else
    prefetchStreams();
  fillIn();
  for (WaitOp wait : llvm::to_vector(block.getOps<WaitOp>()))
    if (!getPlace(wait).stage && wait.getFuture().getParentBlock() == &block)
      placeWait(wait);

  auto ops = llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
  llvm::stable_sort(ops, [&](Operation *a, Operation *b) {
    return std::pair(times[a].order, -times[a].stage) < std::pair(times[b].order, -times[b].stage);
  });
  for (auto [order, op] : llvm::enumerate(ops)) {
    if (times[op].stage > kMaxStage)
      return op->emitError("this op would be in stage ")
             << times[op].stage << ", but the last is " << kMaxStage;
    setTime(op, {times[op].stage, static_cast<int64_t>(order)});
  }
  return success();
}

/// How many copies of the shared tiles of `block` fit beside one copy of all the others.
static int64_t countSlots(func::FuncOp kernel, Block *block, const Target &target) {
  int64_t own = 0, others = 0;
  kernel.walk([&](Operation *op) {
    if (auto alloc = dyn_cast<AllocOp>(op))
      others += static_cast<int64_t>(alloc.getBytes());
    else if (fillsShared(op))
      (op->getBlock() == block ? own : others) +=
          getSlotBytes(op->getResultTypes()[0]) + 2 * target.barrierBytes;
  });
  return (target.sharedBytes - others) / std::max<int64_t>(own, 1);
}

LogicalResult aref::assignTimes(func::FuncOp kernel, const Target &target) {
  kernel.walk([](MmaOp dot) {
    if (isa<scf::IfOp>(dot->getParentOp()) && getInnerLoop(dot))
      reportFallback(dot, "this dot does not overlap the next iteration, because it is under a "
                          "condition; bound the loop instead");
  });
  std::optional<unsigned> stages = getMapping(kernel).getStages();
  WalkResult result = kernel.walk([&](Block *block) -> WalkResult {
    return BlockTimer(*block, stages ? *stages : countSlots(kernel, block, target), target).run();
  });
  return failure(result.wasInterrupted());
}
