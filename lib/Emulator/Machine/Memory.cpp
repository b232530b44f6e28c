// Resolves addresses in each state space.

#include "Machine/Memory.h"

#include "Machine/Cluster.h"
#include "Sanitizer/Accesses.h"
#include "raddle/Emulator/Traffic.h"

#include "llvm/Support/FormatVariadic.h"

#include <cstring>

using llvm::formatv;

namespace raddle::emulator {

Space classifyAddress(uint64_t address) {
  for (Space space : {Space::SharedCluster, Space::Local, Space::Param})
    if (address >> 32 == getWindow(space) >> 32)
      return space;
  return Space::Global;
}

static Place locateGlobal(const Actor &actor, uint64_t address, uint64_t size) {
  DeviceMemory &memory = actor.warp->launch.memory;
  if (uint8_t *data = memory.find(address, size))
    return {data};
  std::string text = formatv("out-of-bounds global access of {0} bytes at {1:x}", size, address);
  constexpr uint64_t nearby = 1 << 20;
  DeviceMemory::Range range = memory.findBelow(address);
  if (range.data && address - range.start() < range.size + nearby)
    text +=
        formatv(", offset {0} in an allocation of {1} bytes", address - range.start(), range.size);
  actor.fault(text);
  return {};
}

static Place locateShared(const Actor &actor, Space space, uint32_t address, uint64_t size) {
  Warp &warp = *actor.warp;
  uint32_t rank = address >> rankShift, offset = address & lowBits(rankShift);
  bool isVisible =
      space == Space::Shared ? rank == warp.block.rank : rank < warp.launch.cluster.volume();
  if (!isVisible) {
    actor.fault(formatv("out-of-bounds shared access at {0:x}, which is not in this {1}", address,
                        space == Space::Shared ? "block" : "cluster"));
    return {};
  }
  Block &block = rank == warp.block.rank ? warp.block : warp.cluster.blocks[rank];
  if (offset < reservedSharedBytes || offset + size > block.shared.size()) {
    bool lacksSize = warp.launch.kernel.hasDynamicShared && !warp.launch.dynamicSharedBytes;
    actor.fault(formatv("out-of-bounds shared access of {0} bytes at offset {1} of {2}{3}", size,
                        int64_t{offset} - reservedSharedBytes,
                        block.shared.size() - reservedSharedBytes,
                        lacksSize ? "; the kernel uses dynamic shared memory, but the launch gives "
                                    "it none (raddle-run --shared BYTES)"
                                  : ""));
    return {};
  }
  if (block.hasExited()) {
    actor.fault("block " + block.position.str() +
                " exits while its shared memory may still be in use");
    return {};
  }
  return {block.shared.data() + offset, Space::Shared, &block, offset};
}

Place locate(const Actor &actor, unsigned lane, Space space, uint64_t address, uint64_t size,
             uint32_t alignment) {
  if (space == Space::Generic) {
    space = classifyAddress(address);
    address -= getWindow(space);
  }
  if (address & (alignment - 1)) {
    actor.fault(
        formatv("misaligned address {0:x}: it must be a multiple of {1}", address, alignment));
    return {};
  }
  if (space == Space::Global)
    return locateGlobal(actor, address, size);
  if (space == Space::Shared || space == Space::SharedCluster)
    return locateShared(actor, space, address, size);

  Warp &warp = *actor.warp;
  bool isLocal = space == Space::Local;
  uint64_t limit = isLocal ? warp.launch.kernel.localBytes : warp.launch.parameters.size();
  uint64_t offset = static_cast<uint32_t>(address);
  if (offset + size > limit) {
    actor.fault(formatv("out-of-bounds {0} access of {1} bytes at offset {2} of {3}",
                        isLocal ? "local" : "parameter", size, offset, limit));
    return {};
  }
  uint8_t *base = isLocal ? warp.local.data() + lane * limit : warp.launch.parameters.data();
  return {base + offset, space};
}

Place access(Warp &warp, unsigned lane, Space space, uint64_t address, uint32_t size,
             uint32_t alignment, Access kind, const Manner &manner) {
  Place place = locate(warp.actor(), lane, space, address, size, alignment);
  if (place.space == Space::Param && kind != Access::Read) {
    warp.fault("kernel parameters are read-only");
    return {};
  }
  if (place.block && warp.launch.banks)
    warp.launch.banks->noteLane(lane, place.offset, size, kind);
  if (place && place.space == Space::Global)
    if (TrafficCounter *traffic = TrafficCounter::current())
      traffic->noteLane(address, size, kind != Access::Write, kind != Access::Read);
  if (place && warp.timeline)
    noteAccess(warp, lane, place, size, kind, manner);
  return place;
}

void storeBytes(Warp &warp, const Place &place, unsigned offset, const void *bytes, unsigned size) {
  if (!std::memcmp(place.data + offset, bytes, size))
    return;
  if (place.space == Space::Global)
    warp.launch.noteProgress();
  warp.launch.spins.noteChange();
  std::memcpy(place.data + offset, bytes, size);
}

std::function<void()> startSmallCopy(Warp &warp, unsigned lane, const Place &to, uint64_t from,
                                     uint32_t size, uint32_t valid, uint32_t alignment,
                                     const Knowledge *known) {
  Actor actor = warp.actor();
  if (valid && !locate(actor, lane, Space::Global, from, valid, alignment))
    return nullptr;
  if (warp.launch.banks)
    warp.launch.banks->noteLane(lane, to.offset, size, Access::Write);
  if (TrafficCounter *traffic = TrafficCounter::current())
    traffic->noteLane(from, valid, /*reads=*/true, /*writes=*/false);
  if (warp.timeline) {
    auto start = [&](Access kind) {
      Probe own = startAsync(warp, lane, kind, Route::Copy, warp.timeline->getRow(Timeline::Copies),
                             warp.copies.started);
      return Probe{actor, own.event, own.lanes, known ? *known : own.known};
    };
    warp.launch.shadow->touch(start(Access::Read), from, valid);
    Probe write = start(Access::Write);
    write.event->source = {valid ? from : 0, valid};
    to.block->shadow.touch(write, to.offset, size);
  }
  return [=, target = to.data] {
    actor.warp->launch.spins.noteChange();
    std::memset(target, 0, size);
    if (const uint8_t *data = valid ? accessGlobalAsync(actor, from, valid, Access::Read) : nullptr)
      std::memcpy(target, data, valid);
  };
}

uint8_t *accessGlobalAsync(const Actor &actor, uint64_t address, uint64_t size, Access kind) {
  if (kind != Access::Read)
    actor.warp->launch.noteProgress();
  return locateGlobal(actor, address, size).data;
}

AsyncUse::AsyncUse(const Actor &actor, Block &block, std::vector<uint32_t> offsets, Access kind)
    : block(&block), chunks(std::move(offsets)) {
  if (!chunks.empty()) {
    auto [lowest, highest] = std::ranges::minmax(chunks);
    for (uint32_t offset : {lowest, highest})
      if (!locateShared(actor, Space::SharedCluster, makeSharedAddress(block.rank, offset),
                        chunkBytes))
        chunks.clear();
  }
  entry = block.sharedUsers.insert(block.sharedUsers.end(), actor);
  if (kind == Access::Write)
    for (uint32_t offset : chunks)
      fillWithPoison(&block.shared[offset], chunkBytes);
}

void AsyncUse::end() {
  if (!entry)
    return;
  block->sharedUsers.erase(*entry);
  entry.reset();
}

} // namespace raddle::emulator
