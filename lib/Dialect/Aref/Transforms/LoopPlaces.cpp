// Writes a solved schedule on a loop's ops, as a person would write one by hand.

#include "LoopModel.h"

#include "raddle/Analysis/ValueFlow.h"

#include <set>

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;
using scheduling::Schedule;

/// Turns cost a barrier each, and gain nothing unless the other work is this part of the period.
static constexpr int64_t kLeastShareForTurns = 8;
/// Phases are used if they make the period longer by at most one part in this many.
static constexpr int64_t kPhasesMayLose = 8;

static bool touchesWritten(Operation *root) {
  WalkResult result = root->walk([](tile::AccessOpInterface access) -> WalkResult {
    return failure(isWritten(access.getArray()));
  });
  return result.wasInterrupted();
}

/// The groups are held to the solved order at the matrix unit, and at no other: that one is enough
/// to keep them apart, and they can share the others instruction by instruction.
SmallVector<SmallVector<unsigned>> LoopModel::findSections(const Schedule &schedule,
                                                           ArrayRef<unsigned> order) const {
  int64_t groups = problem.roles[computer].groups, other = 0;
  for (unsigned step : order) {
    // These need all groups at once.
    if (Operation *op = steps[step].ops.front();
        contains<StageOp>(op) || isa<FetchOp>(op) || touchesWritten(op) ||
        (op->getNumRegions() && contains<MmaOp, FetchOp>(op)))
      return {};
    other += is<MmaOp>(step) ? 0 : groups * problem.steps[step].busy;
  }
  if (groups == 1 || target.hasTensorMemory() || other * kLeastShareForTurns < schedule.ii)
    return {};

  auto dots = llvm::filter_to_vector(order, [&](unsigned step) { return is<MmaOp>(step); });
  auto getPhase = [&](unsigned step, int64_t group) {
    return schedule.places[step].starts[group] % schedule.ii;
  };
  auto follows = [&](unsigned first, unsigned second) {
    return llvm::all_of(llvm::seq(groups), [&](int64_t group) {
      auto since = [&](unsigned step, int64_t in) {
        return llvm::mod(getPhase(step, in) - getPhase(first, group) - 1, schedule.ii);
      };
      return llvm::all_of(dots, [&](unsigned dot) {
        return llvm::all_of(llvm::seq(groups),
                            [&](int64_t in) { return since(dot, in) >= since(second, group); });
      });
    });
  };

  // A turn cannot hold a loop or a condition, and one that is in no step could be anywhere.
  bool mayJoin = llvm::none_of(*scf::ForOp(loop).getBody(), [&](Operation &op) {
    return op.getNumRegions() && !stepOf.contains(&op);
  });
  SmallVector<SmallVector<unsigned>> sections;
  bool open = false;
  for (unsigned step : order) {
    if (!is<MmaOp>(step)) {
      open &= steps[step].ops.front()->getNumRegions() == 0;
      continue;
    }
    if (!open || !follows(sections.back().back(), step))
      sections.emplace_back();
    sections.back().push_back(step);
    open = mayJoin;
  }
  return sections;
}

/// While one group is in a run of dots, the other does all that lies between two runs.
SmallVector<SmallVector<unsigned>> LoopModel::findPhases(const Schedule &schedule,
                                                         ArrayRef<unsigned> order) const {
  if (problem.roles[computer].groups == 1 || !isInnermost(loop) ||
      touchesWritten(scf::ForOp(loop)) ||
      llvm::any_of(*scf::ForOp(loop).getBody(), [](Operation &op) {
        return op.getNumRegions() && contains<WarpDotOp, FetchOp, StageOp>(&op);
      }))
    return {};
  SmallVector<SmallVector<unsigned>> runs;
  SmallVector<int64_t> dots, others = {0};
  for (auto [position, step] : llvm::enumerate(order)) {
    if (!is<WarpDotOp>(step)) {
      others.back() += problem.steps[step].hold;
      continue;
    }
    if (position == 0 || !is<WarpDotOp>(order[position - 1])) {
      runs.emplace_back();
      dots.push_back(0);
      others.push_back(0);
    }
    runs.back().push_back(step);
    dots.back() += problem.steps[step].hold;
  }
  others.front() = others.back() += others.front();
  int64_t period = 0;
  for (auto [index, cycles] : llvm::enumerate(dots))
    period += std::max(cycles, others[index]) + std::max(cycles, others[index + 1]);
  if (period > schedule.ii + schedule.ii / kPhasesMayLose)
    runs.clear();
  return runs;
}

/// With a short period and long latencies, roles lie many stages apart. Only their order matters,
/// since rings join them. The last stage is left for waits.
static void closeGaps(MutableArrayRef<Time> times) {
  constexpr int64_t kLast = kMaxStage - 1;
  std::set<int64_t> stages;
  for (Time time : times)
    stages.insert(time.stage);
  if (*stages.rbegin() > kLast)
    for (Time &time : times)
      time.stage = std::min(kLast, std::distance(stages.begin(), stages.find(time.stage)));
}

/// Each role has stages of its own in the solution. Cutting all of them at one time leaves every
/// role the same sequence of steps, and only moves the head of its body. The best cut is the one
/// that leaves the least work to be repeated before and after the loop.
SmallVector<Time> LoopModel::getTimes(const Schedule &schedule, ArrayRef<unsigned> placed) const {
  auto getStart = [&](unsigned step) { return schedule.places[step].starts.front(); };
  SmallVector<Time> best;
  for (auto [step, place] : llvm::enumerate(schedule.places))
    best.push_back({place.stage, getStart(step) - place.stage * schedule.ii});
  if (!cast.multiplies || llvm::all_of(placed, [&](unsigned step) { return !best[step].stage; }))
    return best;

  int64_t first = *llvm::min_element(llvm::map_to_vector(placed, getStart)), least = INT64_MAX;
  for (unsigned head : placed) {
    int64_t zero = first - llvm::mod(first - getStart(head), schedule.ii), repeated = 0;
    SmallVector<Time> times(steps.size());
    for (unsigned step : placed)
      times[step] = {(getStart(step) - zero) / schedule.ii, (getStart(step) - zero) % schedule.ii};
    for (unsigned step : placed) {
      int64_t span = 0;
      for (unsigned other : placed)
        if (schedule.places[other].role == schedule.places[step].role)
          span = std::max(span, std::abs(times[other].stage - times[step].stage));
      repeated += span * problem.steps[step].hold;
    }
    if (std::exchange(least, std::min(least, repeated)) > repeated)
      best = times;
  }
  closeGaps(best);
  return best;
}

void LoopModel::apply(const Schedule &schedule, unsigned &nextTurn) const {
  auto order = llvm::filter_to_vector(llvm::seq<unsigned>(steps.size()),
                                      [&](unsigned step) { return !isLoaders(step); });
  SmallVector<Time> times = getTimes(schedule, order);
  llvm::stable_sort(order, [&](unsigned a, unsigned b) { return times[a].order < times[b].order; });
  for (auto [position, step] : llvm::enumerate(order)) {
    for (Operation *op : steps[step].ops) {
      // -aref-schedule reports a fetch that the loader cannot make, when it gives that its role.
      std::optional<unsigned> role = getPlace(op).role;
      if (!is<FetchOp>(step) && !drivesMatrixUnit(op))
        role = schedule.places[step].role - !cast.loads;
      setPlace(op, {role, times[step].stage, position, {}, {}});
    }
  }
  for (ArrayRef<unsigned> section :
       target.hasRoles() ? findSections(schedule, order) : findPhases(schedule, order)) {
    for (unsigned step : section) {
      Place place = getPlace(steps[step].ops.front());
      place.turn = nextTurn;
      setPlace(steps[step].ops.front(), place);
    }
    ++nextTurn;
  }

  Builder builder(scf::ForOp(loop).getContext());
  for (auto [value, depth, maker] : llvm::zip(problem.values, schedule.depths, makers))
    if (value.bytes && !isStreamed(maker))
      maker->setAttr(kSlotsAttr, builder.getI64IntegerAttr(depth));
}
