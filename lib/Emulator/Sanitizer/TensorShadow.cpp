// The ISA's memory consistency model for tcgen05.
//
// Its fences compose with relaxed synchronization too, so everything here travels in
// `Knowledge::reached`.

#include "Sanitizer/TensorShadow.h"

#include "Machine/Cluster.h"
#include "Machine/TensorMemory.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace raddle::emulator {

static bool isSameThread(const TensorStep &a, const TensorStep &b) {
  return a.actor.warp == b.actor.warp && a.lanes == b.lanes;
}

bool TensorStep::isPipelinedWith(const TensorStep &later) const {
  if (isCollective() || later.isCollective())
    return false;
  if (later.kind == Commit)
    return isSameThread(*this, later);
  if (kind == Commit)
    return false;
  return actor.warp->launch.waives(WaiveMmaOrder) ||
         (later.kind == Mma && (kind == Copy || accumulator == later.accumulator));
}

static Timeline::Track getTrack(TensorStep::Kind kind) {
  return kind == TensorStep::Load    ? Timeline::TensorLoads
         : kind == TensorStep::Store ? Timeline::TensorStores
                                     : Timeline::Mmas;
}

Timeline::Track TensorStep::getTrack() const { return emulator::getTrack(kind); }

static Row getFencedRow(const Warp &warp, Timeline::Track track) {
  return warp.timeline->getRow(static_cast<Timeline::Track>(track + 1));
}

TensorProgress &TensorProgress::get(Warp &warp) {
  if (!warp.tensor)
    warp.tensor = std::make_shared<TensorProgress>();
  return *warp.tensor;
}

TensorStep TensorProgress::start(Warp &warp, TensorStep::Kind kind, LaneMask lanes) {
  TensorStep step{warp.actor(), kind, lanes, 0};
  step.number = ++(step.isCollective() ? started[kind] : operations);
  return step;
}

void noteTensorWait(Warp &warp, TensorStep::Kind kind) {
  TensorProgress &progress = TensorProgress::get(warp);
  if (kind == TensorStep::Load)
    progress.loading.clear();
  if (std::exchange(progress.awaited[kind], progress.started[kind]) != progress.started[kind])
    warp.timeline->acquire(
        allLanes, {Clock(warp.timeline->getRow(getTrack(kind)), allLanes, progress.awaited[kind])});
}

void noteFenceBeforeSync(Warp &warp, LaneMask lanes) {
  TensorProgress &progress = TensorProgress::get(warp);
  Knowledge news;
  if (progress.operations)
    news.reached = {getFencedRow(warp, Timeline::Mmas), lanes, progress.operations};
  for (TensorStep::Kind kind : {TensorStep::Load, TensorStep::Store})
    if (progress.awaited[kind])
      news.reached.join({getFencedRow(warp, getTrack(kind)), allLanes, progress.awaited[kind]});
  warp.timeline->acquire(lanes, news);
}

void noteFenceAfterSync(Warp &warp, LaneMask lanes) {
  for (unsigned lane : Lanes{lanes})
    TensorProgress::get(warp).fenced[lane] = warp.timeline->getKnown(lane).reached;
}

void checkLoadedRegisters(const Actor &actor) {
  auto &loading = actor.warp->tensor->loading;
  if (loading.empty())
    return;
  const Instruction &instruction = *actor.instruction;
  // A move only gives the register a new name.
  if (instruction.kind == Instruction::Kind::Move)
    if (const Instruction *load = loading.lookup(instruction.reads[0])) {
      loading[instruction.writes[0]] = load;
      return;
    }
  for (Slot slot : llvm::concat<const Slot>(instruction.reads, instruction.writes))
    if (const Instruction *load = slot == sinkSlot ? nullptr : loading.lookup(slot))
      return actor.fault("a register is used while " + actor.warp->launch.kernel.describe(*load) +
                         " is in flight; it needs a tcgen05.wait::ld first");
}

/// What any of `lanes` knows, as a warp executes a load or a store as one.
static Clock findReached(const Warp &warp, LaneMask lanes) {
  Clock reached;
  for (unsigned lane : Lanes{lanes})
    reached.join(warp.timeline->getKnown(lane).reached);
  return reached;
}

static bool knowsOver(const Clock &clock, const TensorStep &step) {
  return !clock.findBehind(step.actor.warp->timeline->getRow(step.getTrack()), step.lanes,
                           step.number);
}

static bool knowsFenced(const Clock &clock, const TensorStep &step) {
  return !clock.findBehind(getFencedRow(*step.actor.warp, step.getTrack()), step.lanes,
                           step.number);
}

static const char *describeCompletion(const TensorStep &step) {
  return step.kind == TensorStep::Load    ? "a tcgen05.wait::ld"
         : step.kind == TensorStep::Store ? "a tcgen05.wait::st"
                                          : "a tcgen05.commit and a wait for its mbarrier";
}

/// What is missing between two conflicting accesses, or an empty string.
static std::string findMissing(const TensorStep &earlier, const TensorStep &later,
                               const Clock &reached, const Clock &fenced) {
  constexpr const char *before = "a tcgen05.fence::before_thread_sync before the synchronization",
                       *after = "a tcgen05.fence::after_thread_sync after the synchronization";
  const Warp &issuer = *earlier.actor.warp;
  bool isOver = knowsOver(reached, earlier), isPipelined = earlier.isPipelinedWith(later);
  bool needsFences = !issuer.launch.waives(WaiveTensorFence);
  if (isPipelined && isSameThread(earlier, later))
    return "";
  if (isOver && !earlier.isCollective())
    return !needsFences || knowsOver(fenced, earlier) ? "" : after;
  bool isOwn = &issuer == later.actor.warp;
  if (!isOver && !isPipelined)
    return describeCompletion(earlier) +
           std::string(earlier.isCollective() && !isOwn ? ", and then synchronization" : "");
  if (isOver && (isOwn || !needsFences))
    return "";
  return !knowsFenced(reached, earlier) ? before : knowsFenced(fenced, earlier) ? "" : after;
}

std::string TensorShadow::describe(uint32_t address, const Actor &actor) const {
  return describeTensorAddress(address) +
         (&owner == &actor.warp->block ? "" : " of block " + owner.position.str());
}

/// Calls `check(step, whether it wrote, address)` for the steps that conflict with an access, and
/// `update(cell, address)` for each cell.
template <typename Check, typename Update>
void TensorShadow::visit(TensorRegion region, bool writes, Check check, Update update) {
  llvm::SmallVector<TensorStepRef, 8> checked;
  for (unsigned band : Lanes{region.bands}) {
    for (uint32_t column = region.column; column < region.column + region.columns; ++column) {
      Cell &cell = cells[band * tensorColumns + column];
      uint32_t address = makeTensorAddress(band * bandLanes, column);
      auto checkOnce = [&](const TensorStepRef &step, bool wrote) {
        if (step && !llvm::is_contained(llvm::reverse(checked), step))
          check(*checked.emplace_back(step), wrote, address);
      };
      checkOnce(cell.write, true);
      for (const TensorStepRef &read : writes ? cell.reads : llvm::ArrayRef<TensorStepRef>())
        checkOnce(read, false);
      update(cell, address);
    }
  }
}

void TensorShadow::touch(const TensorStepRef &step, TensorRegion region, Access kind) {
  const Actor &actor = step->actor;
  Launch &launch = actor.warp->launch;
  Clock reached = findReached(*actor.warp, step->lanes), fenced;
  for (unsigned lane : Lanes{step->lanes})
    fenced.join(actor.warp->tensor->fenced[lane]);
  bool writes = kind != Access::Read;

  auto check = [&](const TensorStep &earlier, bool wrote, uint32_t address) {
    if (&earlier == step.get()) {
      if (wrote != writes)
        actor.fault("an MMA's result overlaps its own operand in " + describe(address, actor));
      return;
    }
    std::string missing = findMissing(earlier, *step, reached, fenced);
    if (missing.empty() || launch.failed())
      return;
    launch.suspicion.clear();
    launch.fail(formatv("data race on {0}: nothing orders\n  a {1} by {2}, and\n  a {3} by {4}\n"
                        "  It needs {5}.",
                        describe(address, actor), wrote ? "write" : "read",
                        earlier.actor.describe(), writes ? "write" : "read", actor.describe(),
                        missing));
  };
  visit(region, writes, check, [&](Cell &cell, uint32_t address) {
    // A load's result is followed to its use instead.
    if (!cell.write && kind != Access::Write && step->kind != TensorStep::Load)
      actor.suspect([&] { return "read of uninitialised " + describe(address, actor); });
    if (writes) {
      cell.write = step;
      return cell.reads.clear();
    }
    llvm::erase_if(cell.reads,
                   [&](const TensorStepRef &read) { return isSameThread(*read, *step); });
    cell.reads.push_back(step);
  });
}

void TensorShadow::release(const Actor &actor, TensorRegion region) {
  Clock reached = findReached(*actor.warp, allLanes);
  auto check = [&](const TensorStep &earlier, bool, uint32_t address) {
    if (!knowsOver(reached, earlier))
      actor.fault(formatv("{0} is deallocated while it may be in use by {1}; it needs {2}, and "
                          "then synchronization",
                          describe(address, actor), earlier.actor.describe(),
                          describeCompletion(earlier)));
  };
  visit(region, /*writes=*/true, check, [](Cell &cell, uint32_t) { cell = {}; });
}

} // namespace raddle::emulator
