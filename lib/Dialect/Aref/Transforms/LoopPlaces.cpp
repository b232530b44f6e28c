// Writes a solved schedule on a loop's ops, as a person would write one by hand.

#include "LoopModel.h"
#include "Partition.h"

#include "raddle/Analysis/ValueFlow.h"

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
  int64_t groups = problem.roles[kComputerRole].groups, other = 0;
  for (unsigned step : order) {
    // These need all groups at once.
    if (Operation *op = steps[step].ops.front();
        contains<StageOp>(op) || isa<FetchOp>(op) || touchesWritten(op) ||
        (op->getNumRegions() && contains<MmaOp, FetchOp>(op)))
      return {};
    other += is<MmaOp>(step) ? 0 : groups * problem.steps[step].busy;
  }
  if (groups == 1 || other * kLeastShareForTurns < schedule.ii)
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
  if (problem.roles[kComputerRole].groups == 1 || !isInnermost(loop) ||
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

void LoopModel::apply(const Schedule &schedule, unsigned &nextTurn) const {
  auto order = llvm::filter_to_vector(llvm::seq<unsigned>(steps.size()),
                                      [&](unsigned step) { return !isLoaders(step); });
  auto getOffset = [&](unsigned step) {
    return schedule.places[step].starts.front() - schedule.places[step].stage * schedule.ii;
  };
  llvm::stable_sort(order, [&](unsigned a, unsigned b) { return getOffset(a) < getOffset(b); });
  for (auto [position, step] : llvm::enumerate(order)) {
    const Schedule::Place &place = schedule.places[step];
    // -aref-schedule reports a fetch that the loader cannot make, when it gives that its role.
    std::optional<unsigned> role;
    if (!is<FetchOp>(step))
      role = free.empty() || !target.hasRoles() ? 0 : place.role;
    for (Operation *op : steps[step].ops)
      setPlace(op, {role, place.stage, position, {}, {}});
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
  for (auto [value, depth] : llvm::zip(problem.values, schedule.depths))
    if (value.bytes && !isStreamed(steps[value.producer].ops.front()))
      steps[value.producer].ops.front()->setAttr(kSlotsAttr, builder.getI64IntegerAttr(depth));
}
