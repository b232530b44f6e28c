// When a wgmma happens.
//
// An operation belongs to a warpgroup. It can execute once all four warps have
// issued it, and must have when one of them has waited for it. So, as on the
// hardware, one thread may hand back the operands' buffer for its whole group.

#include "Instructions/Instructions.h"
#include "Instructions/WgmmaMath.h"
#include "Sanitizer/Shadow.h"

namespace raddle::emulator {

struct WgmmaOperation {
  struct Move {
    LaneMask mask;
    Slot to, from;
  };
  /// One warp's share.
  struct Part {
    Warp *warp = nullptr;
    LaneMask accumulating = 0;
    std::optional<AsyncUse> a, b;
    /// Moves of the result that were issued before it arrived.
    std::vector<Move> moves;
  };

  const WgmmaForm *form = nullptr;
  uint64_t descriptorA = 0, descriptorB = 0;
  std::array<Part, warpsPerGroup> parts;
  /// For the sanitizer: how far the warps had come when they issued it.
  Clock reached;
  unsigned issuers = 0;
  bool executed = false;
};

static WgmmaQueue &getQueue(Warp &warp) {
  return warp.block.wgmmaQueues[warp.index / warpsPerGroup];
}

static void execute(WgmmaOperation &operation) {
  if (std::exchange(operation.executed, true))
    return;
  const WgmmaForm &form = *operation.form;
  const AsyncUse &useOfB = *operation.parts.front().b;
  const uint8_t *shared = useOfB.getBlock().shared.data();
  Panel b = readSharedOperand(form.b, useOfB.getChunks(), shared);
  for (WgmmaOperation::Part &part : operation.parts) {
    Panel a = part.a ? readSharedOperand(form.a, part.a->getChunks(), shared)
                     : readRegisterOperand(form, *part.warp);
    multiply(form, *part.warp, a, b, part.accumulating);
    for (auto [mask, to, from] : part.moves)
      part.warp->copy(mask, to, from);
  }
}

// Compilers copy accumulators in flight, and ptxas makes both names one register.
bool deferMove(Warp &warp, LaneMask mask, Slot to, Slot from) {
  WgmmaProgress &progress = warp.wgmma;
  uint64_t writer = progress.uses[from].writer;
  if (writer <= progress.awaited)
    return false;
  progress.uses[to].writer = writer;
  progress.uses[to].instruction = progress.uses[from].instruction;
  WgmmaQueue &queue = getQueue(warp);
  if (writer <= queue.finished)
    return false;
  WgmmaOperation &operation = *queue.operations[writer - queue.finished - 1];
  if (!operation.executed)
    operation.parts[warp.index % warpsPerGroup].moves.push_back({mask, to, from});
  return !operation.executed;
}

static bool requireWholeGroup(Warp &warp, LaneMask mask) {
  if ((warp.index / warpsPerGroup + 1) * warpsPerGroup > warp.block.warps.size())
    warp.fault("wgmma needs a whole warpgroup of 128 threads");
  return warp.requireAllLanes(mask) && !warp.launch.failed();
}

static uint64_t readDescriptor(Warp &warp, Slot slot) {
  if (!llvm::all_equal(llvm::ArrayRef(warp[slot], warpSize)))
    warp.fault("the lanes of a warp have different matrix descriptors");
  return warp[slot][0];
}

static void noteRegisterUses(Warp &warp, const WgmmaForm &form) {
  WgmmaProgress &progress = warp.wgmma;
  progress.uses.resize(warp.launch.kernel.slotCount);
  for (Slot slot : form.aRegisters) {
    progress.uses[slot].reader = progress.issued;
    progress.uses[slot].instruction = warp.actor().instruction;
  }
  for (Slot slot : form.accumulators) {
    progress.uses[slot].writer = progress.issued;
    progress.uses[slot].instruction = warp.actor().instruction;
  }
}

static Row getGroupRow(const Warp &warp) {
  return warp.timeline->getRow(Timeline::Wgmmas) - warp.index % warpsPerGroup;
}

static void noteOperandReads(Warp &warp, WgmmaOperation &operation) {
  const WgmmaOperation::Part &part = operation.parts[warp.index % warpsPerGroup];
  if (part.a)
    checkBaseOffset(warp, operation.descriptorA, *part.a);
  checkBaseOffset(warp, operation.descriptorB, *part.b);
  Knowledge known = warp.timeline->release(allLanes);
  operation.reached.join(known.reached);
  auto event = llvm::makeIntrusiveRefCnt<Event>(warp.actor(), Access::Read, Route::AsyncProxy);
  event->row = getGroupRow(warp);
  event->time = warp.wgmma.issued;
  Probe probe{warp.actor(), event, /*lanes=*/1, known};
  for (const std::optional<AsyncUse> *use : {&part.a, &part.b})
    for (uint32_t offset : *use ? (*use)->getChunks() : llvm::ArrayRef<uint32_t>())
      warp.block.shadow.touch(probe, offset, chunkBytes);
}

/// Defines an instruction that all four warps must execute.
template <typename Function>
static void defineForGroup(Decoder &d, Function function) {
  d.define([=](Warp &warp, LaneMask mask) {
    if (!requireWholeGroup(warp, mask))
      return;
    if (warp.timeline)
      warp.block.groups[warp.index / warpsPerGroup].follow(warp.actor());
    function(warp);
  });
}

static void issue(Warp &warp, const WgmmaForm &form, uint64_t descriptorA, uint64_t descriptorB,
                  LaneMask accumulating) {
  WgmmaQueue &queue = getQueue(warp);
  size_t position = warp.wgmma.issued++ - queue.finished;
  noteRegisterUses(warp, form);
  if (position == queue.operations.size()) {
    WgmmaOperation &fresh = *queue.operations.emplace_back(std::make_shared<WgmmaOperation>());
    std::tie(fresh.form, fresh.descriptorA, fresh.descriptorB) =
        std::tuple(&form, descriptorA, descriptorB);
  }
  WgmmaOperation &operation = *queue.operations[position];
  if (operation.form != &form)
    return warp.fault("the warps of a warpgroup execute different wgmma instructions");
  if (operation.descriptorA != descriptorA || operation.descriptorB != descriptorB)
    return warp.fault("the warps of a warpgroup have different matrix descriptors");

  unsigned quarter = warp.index % warpsPerGroup;
  WgmmaOperation::Part &part = operation.parts[quarter];
  part.warp = &warp;
  part.accumulating = accumulating;
  if (form.aRegisters.empty()) {
    std::vector<uint32_t> chunks = form.a.findChunks(descriptorA);
    size_t share = chunks.size() / warpsPerGroup;
    part.a.emplace(warp.actor(), warp.block,
                   llvm::ArrayRef(chunks).slice(quarter * share, share).vec(), Access::Read);
  }
  part.b.emplace(warp.actor(), warp.block, form.b.findChunks(descriptorB), Access::Read);
  if (warp.timeline)
    noteOperandReads(warp, operation);

  // Most execute as late as they may, which exposes missing waits and early releases.
  bool isNext = position == 0 || queue.operations[position - 1]->executed;
  if (++operation.issuers == warpsPerGroup && isNext && !warp.launch.failed() &&
      warp.launch.random(4) == 0)
    execute(operation);
}

static bool takeFlag(Decoder &d, int64_t off, int64_t on) {
  int64_t value = d.immediate();
  if (value != off && value != on)
    d.fail("has an operand that must be " + llvm::Twine(off) + " or " + llvm::Twine(on));
  return value == on;
}

static void takeShapeAndTypes(Decoder &d, WgmmaForm &form) {
  auto takeOperandType = [&] {
    return d.takeType({"f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8"});
  };
  Type sum = form.accumulatorType = d.takeType({"f32", "f16", "s32"});
  Type a = takeOperandType(), b = takeOperandType();
  form.a = {a, warpsPerGroup * WgmmaForm::rowsPerWarp};
  form.b.type = b;
  bool areBytes = a.bits == 8 && b.bits == 8;
  if (a.isFloat() != sum.isFloat() || b.isFloat() != sum.isFloat() ||
      (!areBytes && (a.kind != b.kind || (sum.kind == Type::F16 && a.kind != Type::F16))))
    return d.fail("cannot combine these types");
  form.saturates = !sum.isFloat() && d.take("satfinite");
  auto [n, k] = d.takeNumbered("m64n").split('k');
  unsigned &columns = form.b.extent, depth = 0;
  if (n.getAsInteger(10, columns) || k.getAsInteger(10, depth) || depth != form.getDepth() ||
      columns == 0 || columns % (sum.isFloat() || columns < 32 ? 8 : 16) ||
      columns > WgmmaForm::maxColumns)
    d.fail("needs a shape m64nNk" + llvm::Twine(form.getDepth()) +
           " where N is a multiple of 8 up to 256" + (sum.isFloat() ? "" : ", and of 16 from 32"));
}

static void decodeMultiply(Decoder &d) {
  auto form = std::make_shared<WgmmaForm>();
  takeShapeAndTypes(d, *form);
  Type held = form->accumulatorType;
  held.count = 32 / held.bits;
  form->accumulators = d.dests(held, form->b.extent * held.bits / 64);
  Slot descriptorA = d.constant(0);
  if (d.peekVector())
    form->aRegisters = d.sources(b32Type, 4);
  else
    descriptorA = d.source(u64Type);
  Slot descriptorB = d.source(u64Type);
  Predicate accumulates = d.predicate();
  if (form->accumulatorType.isFloat()) {
    form->negates = takeFlag(d, 1, -1);
    form->negates ^= takeFlag(d, 1, -1);
  }
  if (form->a.type.bits == 16) {
    form->a.isTransposed = form->aRegisters.empty() && takeFlag(d, 0, 1);
    form->b.isTransposed = takeFlag(d, 0, 1);
  }

  d.setKind(Instruction::Kind::Wgmma);
  defineForGroup(d, [=](Warp &warp) {
    size_t needed = form->accumulators.size() + form->aRegisters.size();
    if (warp.registerBudget && needed > warp.registerBudget)
      warp.fault(llvm::formatv("an impossible register budget of {0}: this wgmma alone needs {1}",
                               warp.registerBudget, needed));
    if (warp.timeline)
      checkFenced(warp.actor(), form->accumulators, form->aRegisters);
    if (!warp.undefined.isEmpty())
      for (Slot slot : form->accumulators)
        warp.undefined.checkUse(warp.actor(), slot, warp.test(accumulates));
    uint64_t a = readDescriptor(warp, descriptorA), b = readDescriptor(warp, descriptorB);
    if (!warp.launch.failed())
      issue(warp, *form, a, b, warp.test(accumulates));
  });
}

/// Finishes the warpgroup's first `count` operations, if all its warps have issued them.
static bool tryToFinish(Warp &warp, uint64_t count) {
  WgmmaQueue &queue = getQueue(warp);
  if (count > queue.finished &&
      queue.operations[count - queue.finished - 1]->issuers < warpsPerGroup)
    return false;
  for (; queue.finished < count; ++queue.finished) {
    WgmmaOperation &operation = *queue.operations.front();
    execute(operation);
    for (WgmmaOperation::Part &part : operation.parts) {
      if (part.a)
        part.a->end();
      part.b->end();
    }
    queue.reached.join(operation.reached);
    queue.operations.pop_front();
  }
  if (warp.timeline && count > warp.wgmma.awaited) {
    Knowledge news{queue.reached};
    news.learn(getGroupRow(warp), allLanes, count);
    warp.timeline->acquire(allLanes, news);
  }
  warp.wgmma.awaited = count;
  return true;
}

static void decodeWait(Decoder &d) {
  uint32_t allowed = d.immediate();
  defineForGroup(d, [=](Warp &warp) {
    uint64_t count = warp.wgmma.awaited;
    for (auto &commits = warp.wgmma.commits; commits.size() > allowed; commits.pop_front())
      count = commits.front();
    warp.suspend({[=, &warp] { return tryToFinish(warp, count); },
                  [] { return "the rest of its warpgroup to issue the same wgmma"; }});
  });
}

static void decodeWgmma(Decoder &d) {
  enum { Multiply, Fence, Commit, Await };
  d.requireTarget({"sm_90a"});
  d.requireAligned();
  unsigned action = d.require({"mma_async", "fence", "commit_group", "wait_group"});
  if (action == Multiply)
    decodeMultiply(d);
  else if (action == Fence)
    defineForGroup(d, [](Warp &warp) {
      ++warp.wgmma.fences;
      warp.wgmma.uses.resize(warp.launch.kernel.slotCount);
    });
  else if (action == Commit)
    defineForGroup(d, [](Warp &warp) { warp.wgmma.commits.push_back(warp.wgmma.issued); });
  else
    decodeWait(d);
}

void addWgmma(InstructionTable &table) { table["wgmma"] = decodeWgmma; }

} // namespace raddle::emulator
