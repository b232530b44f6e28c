// Checks each access against the earlier ones that it conflicts with.

#include "Sanitizer/Shadow.h"

#include "Machine/Cluster.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace raddle::emulator {

Event::Event(const Actor &actor, Access kind, Route route, Scope scope)
    : instruction(actor.instruction), position(actor.warp->block.position),
      issuer(actor.warp->timeline->getRow()), block(issuer - actor.warp->index),
      cluster(actor.warp->cluster.firstRow), row(issuer), time(actor.warp->timeline->getTime()),
      kind(kind), route(route), scope(scope) {}

uint64_t Event::getDomain(Scope around) const {
  Row first = around == Scope::Block ? block : around == Scope::Cluster ? cluster : 0;
  return uint64_t{first} << 8 | static_cast<uint8_t>(around);
}

std::string Event::describe(const Kernel &kernel) const {
  return formatv("{0} in warp {1} of block {2}", kernel.describe(*instruction), issuer - block,
                 position.str());
}

namespace {
enum Class : uint8_t {
  WeakRead = 1,
  WeakWrite = 2,
  StrongRead = 4,
  StrongWrite = 8,
  /// A strong access that may be outside the scope of another.
  Narrow = 16
};
} // namespace

static uint8_t classify(const Event &event, const Block *owner) {
  if (event.scope == Scope::None)
    return event.writes() ? WeakWrite : WeakRead;
  bool isNarrow = owner ? event.position != owner->position : event.scope != Scope::Device;
  return (event.writes() ? StrongWrite : StrongRead) | (isNarrow ? Narrow : 0);
}

static bool mayConflict(uint8_t a, uint8_t b) {
  constexpr uint8_t reads = WeakRead | StrongRead, writes = WeakWrite | StrongWrite;
  uint8_t rivals = a & writes ? reads | writes : writes;
  if (a & (StrongRead | StrongWrite) && !((a | b) & Narrow))
    rivals &= WeakRead | WeakWrite;
  return b & rivals;
}

/// "Morally strong" in the ISA: each access has a scope that includes the other's thread.
static bool areMutuallyAtomic(const Event &a, const Event &b) {
  Scope narrower = std::min(a.scope, b.scope);
  return std::max(a.scope, b.scope) != Scope::None &&
         a.getDomain(narrower) == b.getDomain(narrower);
}

/// The lanes of an earlier access that are not known to be over.
static LaneMask findUnordered(const Event &earlier, LaneMask lanes, const Probe &probe,
                              bool isShared) {
  bool isSameWarp = earlier.row == probe.event->issuer;
  if (earlier.route == Route::MatrixLoad || (earlier.route == Route::Barrier && !earlier.writes()))
    return isSameWarp ? 0 : probe.known.reached.findBehind(earlier.row, lanes, earlier.time);
  if (isSameWarp)
    lanes &= ~probe.lanes;
  if (lanes)
    lanes = probe.known.ordered.findBehind(earlier.row, lanes, earlier.time);
  if (lanes && isShared)
    lanes = probe.known.sharedOrdered.findBehind(earlier.row, lanes, earlier.time);
  if (lanes && earlier.route == Route::Barrier && probe.event->route == Route::Barrier)
    lanes = probe.known.initFenced.findBehind(earlier.row, lanes, earlier.time);
  return lanes;
}

/// Whether both accesses write the same value, so that their order cannot matter. A replicated
/// layout has several threads store or copy an element, and CUTLASS has 32 lanes issue one TMA
/// store.
static bool isReplica(const Event &earlier, const Probe &probe) {
  const Event &event = *probe.event;
  if (!earlier.writes() || !event.writes() || earlier.route != event.route ||
      earlier.source != event.source)
    return false;
  if (event.route == Route::AsyncProxy)
    return earlier.row == event.row && earlier.time == event.time && event.time != Event::never;
  return event.route == Route::Copy ? earlier.instruction == event.instruction
                                    : probe.changesNothing;
}

std::string Shadow::describe(uint64_t address, const Actor &actor) const {
  if (!owner) {
    DeviceMemory::Range range = actor.warp->launch.memory.findBelow(address);
    return formatv("global memory at offset {0} in an allocation of {1} bytes",
                   address - range.start(), range.size);
  }
  return formatv("shared memory at offset {0}{1}", address - reservedSharedBytes,
                 owner == &actor.warp->block ? "" : " of block " + owner->position.str());
}

static llvm::StringRef describeKind(const Event &event) {
  if (event.route == Route::Barrier)
    return event.writes() ? "a change to whether an mbarrier is initialised"
                          : "a use of an mbarrier";
  if (event.isAsync())
    return event.writes() ? "an asynchronous write" : "an asynchronous read";
  return event.kind == Access::Update ? "an update" : event.writes() ? "a write" : "a read";
}

void Shadow::reportRace(const Probe &probe, const Event &earlier, LaneMask lanes,
                        uint64_t address) const {
  Launch &launch = probe.actor.warp->launch;
  const Event &event = *probe.event;
  auto describeAccess = [&](const Event &access, LaneMask by) {
    std::string text =
        formatv("\n  {0} by {1}", describeKind(access), access.describe(launch.kernel));
    if (access.instruction->kind != Instruction::Kind::Wgmma)
      text += formatv(", lane {0}", std::countr_zero(by));
    return text;
  };
  launch.suspicion.clear();
  launch.fail("data race on " + describe(address, probe.actor) + ": nothing orders" +
              describeAccess(earlier, lanes) + ", and" + describeAccess(event, probe.lanes));
}

/// Checks the records, and drops what a weak write supersedes. True if it met a replica.
bool Shadow::scan(Records &records, const Probe &probe, uint64_t address, uint16_t bytes) const {
  const Event &event = *probe.event;
  bool supersedes = event.writes() && event.scope == Scope::None, metReplica = false;
  for (Record &record : records) {
    const Event &earlier = *record.event;
    if (!(record.bytes & bytes) || (!earlier.writes() && !event.writes()) ||
        areMutuallyAtomic(earlier, event))
      continue;
    uint64_t where = address + std::countr_zero<uint16_t>(record.bytes & bytes);
    if (LaneMask lanes = findUnordered(earlier, record.lanes, probe, owner != nullptr)) {
      if (!isReplica(earlier, probe)) {
        reportRace(probe, earlier, lanes, where);
        break;
      }
      metReplica = true;
      continue;
    }
    const Clock &fenced = owner ? probe.known.sharedFenced : probe.known.globalFenced;
    bool isCopy = earlier.route == Route::Copy;
    // Triton lets TMA overwrite the address of an allocation, which it has read.
    if (event.route == Route::AsyncProxy && earlier.writes() &&
        !earlier.instruction->opcode.starts_with("tcgen05") &&
        (isCopy ? !probe.actor.warp->launch.waives(WaiveCopyFence)
                : earlier.route == Route::Thread) &&
        fenced.findBehind(earlier.row, record.lanes, earlier.time)) {
      probe.actor.fault(formatv("{0} is {1} through the asynchronous proxy with no "
                                "fence.proxy.async after {2}",
                                describe(where, probe.actor), event.writes() ? "written" : "read",
                                earlier.describe(probe.actor.warp->launch.kernel)));
      break;
    }
    if (supersedes)
      record.bytes &= ~bytes;
  }
  if (supersedes)
    llvm::erase_if(records, [](const Record &record) { return !record.bytes; });
  return metReplica;
}

/// Drops accesses that a lane has made again since, if one counter ends both. In global memory,
/// other clusters count as one lane and only the newest records stay, or the log would grow with
/// the work.
void Shadow::compact(Chunk &chunk, Row cluster) const {
  constexpr size_t globalLimit = 16, sharedLimit = 1 << 14;
  llvm::SmallDenseMap<std::pair<uint64_t, Row>, std::array<LaneMask, chunkBytes>, 8> repeated;
  size_t kept = 0;
  chunk.logged = 0;
  for (Record &record : llvm::reverse(chunk.log)) {
    const Event &event = *record.event;
    bool isForeign = event.cluster != cluster;
    uint8_t classes = classify(event, owner);
    uint64_t who = isForeign ? 0 : uint64_t{event.issuer} + 1;
    auto &lanesByByte = repeated[{who << 16 | classes << 8 | static_cast<uint8_t>(event.route),
                                  isForeign ? 0 : event.row}];
    LaneMask lanes = isForeign ? allWaveLanes : record.lanes, fresh = 0;
    for (unsigned byte : Lanes{record.bytes}) {
      fresh |= lanes & ~lanesByByte[byte];
      lanesByByte[byte] |= lanes;
    }
    if (fresh && (isForeign || ++kept <= (owner ? sharedLimit : globalLimit)))
      chunk.logged |= classes;
    else
      record.bytes = 0;
  }
  llvm::erase_if(chunk.log, [](const Record &record) { return !record.bytes; });
  chunk.compactAt = 2 * chunk.log.size() + 4;
}

Shadow::Chunk &Shadow::getChunk(uint64_t address) {
  uint64_t index = address / chunkBytes, number = index / chunksPerPage;
  if (!recentPage || number != recentNumber) {
    std::unique_ptr<Page> &page = pages[number];
    if (!page)
      page = std::make_unique<Page>();
    recentPage = page.get();
    recentNumber = number;
  }
  return (*recentPage)[index % chunksPerPage];
}

/// `done` bytes of the access lie in earlier chunks.
void Shadow::touchChunk(const Probe &probe, uint64_t address, uint16_t bytes, unsigned done) {
  Chunk &chunk = getChunk(address);
  const Event &event = *probe.event;
  if (owner && event.route != Route::Barrier) {
    if (uint16_t hit = chunk.barrier & bytes)
      return probe.actor.fault(describe(address + std::countr_zero(hit), probe.actor) +
                               " holds an mbarrier; it needs an mbarrier.inval first");
    uint16_t blank = bytes & ~chunk.initialised;
    if (probe.undefinedBytes && event.kind == Access::Read)
      *probe.undefinedBytes |= blank >> std::countr_zero(bytes) << done;
    else if (blank && event.kind != Access::Write)
      probe.actor.suspect([&] {
        return "read of uninitialised " + describe(address + std::countr_zero(blank), probe.actor);
      });
    chunk.initialised |= event.writes() ? bytes : 0;
    if (probe.undefinedBytes && event.writes())
      chunk.initialised &= ~((*probe.undefinedBytes >> done << std::countr_zero(bytes)) & bytes);
  }

  uint8_t classes = classify(event, owner);
  bool isReplicated = scan(chunk.writes, probe, address, bytes);
  if (mayConflict(classes, isReplicated ? chunk.logged & ~WeakWrite : chunk.logged))
    scan(chunk.log, probe, address, bytes);
  if (chunk.log.empty())
    chunk.logged = 0;

  bool isLogged = classes != WeakWrite || isReplicated;
  Records &records = isLogged ? chunk.log : chunk.writes;
  if (!records.empty() && records.back().event == probe.event && records.back().bytes == bytes)
    records.back().lanes |= probe.lanes;
  else
    records.push_back({probe.event, probe.lanes, bytes});
  chunk.logged |= isLogged ? classes : 0;
  if (chunk.log.size() >= chunk.compactAt)
    compact(chunk, event.cluster);
}

void Shadow::touch(const Probe &probe, uint64_t address, uint64_t size) {
  for (uint64_t done = 0; done < size && !probe.actor.warp->launch.failed();) {
    uint64_t skipped = address % chunkBytes, count = std::min(size - done, chunkBytes - skipped);
    touchChunk(probe, address - skipped, lowBits(count) << skipped, done);
    address += count;
    done += count;
  }
}

void Shadow::forEachLastWrite(uint64_t address, uint64_t size,
                              llvm::function_ref<void(const Event &, LaneMask)> visit) {
  for (uint64_t done = 0; done < size; done += chunkBytes)
    for (const Record &record : getChunk(address + done).writes)
      visit(*record.event, record.lanes);
}

void Shadow::markBarrier(uint32_t offset, bool isValid) {
  Chunk &chunk = getChunk(offset);
  uint16_t bytes = 0xff << offset % chunkBytes;
  chunk.barrier = isValid ? chunk.barrier | bytes : chunk.barrier & ~bytes;
  chunk.initialised &= ~bytes;
}

void Shadow::checkExit(const Actor &actor, const Clock &reached) const {
  auto mayComeLate = [&](const Record &record) {
    const Event &event = *record.event;
    bool isCommit = event.route == Route::Barrier && event.row != event.issuer;
    return (event.route == Route::AsyncProxy || isCommit || event.position != owner->position) &&
           reached.findBehind(event.row, record.lanes, event.time);
  };
  for (const auto &[number, page] : pages)
    for (const Chunk &chunk : *page)
      for (const Records *records : {&chunk.writes, &chunk.log})
        if (const auto *late = llvm::find_if(*records, mayComeLate); late != records->end())
          return actor.fault("the block exits while its shared memory may still be in use by " +
                             late->event->describe(actor.warp->launch.kernel));
}

} // namespace raddle::emulator
