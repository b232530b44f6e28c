// TMA: bulk copies of tensor tiles and of plain bytes between global and shared memory.

#include "Instructions/Instructions.h"
#include "Machine/MBarrier.h"
#include "Machine/TensorMap.h"
#include "Sanitizer/Accesses.h"
#include "raddle/Emulator/Traffic.h"

#include <cstring>

using llvm::formatv;

namespace raddle::emulator {
namespace {

/// A copy, cut into the 16-byte chunks that it has in shared memory.
struct Transfer {
  /// Where a chunk's leading `valid` bytes are in global memory; the rest is padding.
  struct Source {
    uint64_t address;
    uint32_t valid;
  };

  Block *block = nullptr;
  std::vector<uint32_t> offsets;
  std::vector<Source> sources;
  /// The address of the tensor map if that is in global memory, or else 0.
  uint64_t globalMap = 0;
  bool padsWithNaN = false;
  bool roundsToTF32 = false;
  /// For a store that adds, the type of the elements.
  std::optional<Type> summed;
};

struct Operands {
  /// 0 for a copy of plain bytes.
  unsigned rank = 0;
  bool loads = false, adds = false;
  /// With `.cta_group::2`, the mbarrier may be in either block of the receiver's pair.
  bool isPaired = false;
  Address shared, global, barrier;
  Slots coordinates;
  Slot size = sinkSlot;
  std::optional<Slot> multicastMask;
};

} // namespace

static std::optional<TensorMap> readTensorMap(Warp &warp, unsigned lane, const Operands &operands) {
  TensorMap map;
  Place place = locate(warp.actor(), lane, operands.global.space,
                       warp.evaluate(operands.global, lane), sizeof map, TensorMap::alignment);
  if (!place)
    return std::nullopt;
  std::memcpy(&map, place.data, sizeof map);
  std::string error = map.findError();
  if (place.space != Space::Global && place.space != Space::Param)
    error = "it must be in global memory or be a grid-constant parameter";
  else if (error.empty() && map.getRank() != operands.rank)
    error = formatv("it has rank {0}, and the copy {1}", map.getRank(), operands.rank);
  else if (error.empty() && map.elementStrides[0] != 1)
    error = "the element stride of the innermost axis must be 1";
  // The layout that the hardware gives such a box is not documented.
  else if (error.empty() && map.swizzleMode &&
           map.box[0] * map.getElementBytes() < map.getSwizzleBytes())
    error = "rows that are narrower than their swizzle are not emulated";
  if (error.empty())
    return map;
  warp.fault("invalid tensor map: " + error);
  return std::nullopt;
}

static std::optional<Type> getSummedType(const TensorMap &map) {
  switch (map.element) {
  case TensorMap::F16:
    return Type{Type::F16, 16};
  case TensorMap::BF16:
    return Type{Type::BF16, 16};
  case TensorMap::F32:
    return Type{Type::F32, 32};
  default:
    return std::nullopt;
  }
}

static std::optional<Transfer> planTile(Warp &warp, unsigned lane, const Operands &operands) {
  std::optional<TensorMap> map = readTensorMap(warp, lane, operands);
  if (!map)
    return std::nullopt;
  std::array<int64_t, TensorMap::maxRank> origin = {}, counts = {};
  int64_t elementBytes = map->getElementBytes(), rowBytes = map->box[0] * elementBytes, rows = 1;
  for (unsigned axis = 0; axis < operands.rank; ++axis) {
    origin[axis] = static_cast<int32_t>(warp.read32(operands.coordinates[axis], lane));
    if (!operands.loads && origin[axis] < 0)
      warp.fault(formatv("a tensor store has the negative coordinate {0}", origin[axis]));
    counts[axis] = llvm::divideCeil(map->box[axis], map->elementStrides[axis]);
    rows *= axis > 0 ? counts[axis] : 1;
  }
  if (origin[0] * elementBytes % chunkBytes)
    warp.fault(formatv("the innermost coordinate {0} is not 16-byte aligned", origin[0]));
  if (operands.adds && !getSummedType(*map))
    warp.fault("TMA reductions are emulated only for f16, bf16 and f32");
  Place place = locate(warp.actor(), lane, operands.shared.space,
                       warp.evaluate(operands.shared, lane), rows * rowBytes, 128);
  if (warp.launch.failed())
    return std::nullopt;

  Transfer transfer;
  transfer.block = place.block;
  if (uint64_t address = warp.evaluate(operands.global, lane);
      classifyAddress(address) == Space::Global)
    transfer.globalMap = address;
  if (operands.adds)
    transfer.summed = getSummedType(*map);
  transfer.padsWithNaN = map->fillsWithNaN;
  transfer.roundsToTF32 = map->element >= TensorMap::TF32;
  int64_t extentBytes = (int64_t{map->lastIndices[0]} + 1) * elementBytes;
  for (int64_t row = 0; row < rows; ++row) {
    uint64_t rowAddress = map->address;
    bool inside = true;
    for (int64_t axis = 1, rest = row; axis < operands.rank; rest /= counts[axis++]) {
      int64_t index = origin[axis] + rest % counts[axis] * map->elementStrides[axis];
      inside &= index >= 0 && index <= map->lastIndices[axis];
      rowAddress += index * map->strides[axis - 1];
    }
    for (int64_t column = 0; column < rowBytes; column += chunkBytes) {
      int64_t start = origin[0] * elementBytes + column;
      uint32_t valid =
          inside && start >= 0 ? std::clamp<int64_t>(extentBytes - start, 0, chunkBytes) : 0;
      // A load clips exactly, but a store writes or skips a whole chunk.
      if (!operands.loads && !valid)
        continue;
      transfer.offsets.push_back(
          swizzle(place.offset + row * rowBytes + column, map->getSwizzleBytes()));
      transfer.sources.push_back({rowAddress + start, operands.loads ? valid : chunkBytes});
    }
  }
  return transfer;
}

static std::optional<Transfer> planBytes(Warp &warp, unsigned lane, const Operands &operands) {
  uint32_t size = warp.read32(operands.size, lane);
  uint64_t address = warp.evaluate(operands.global, lane);
  if (size % chunkBytes)
    warp.fault(formatv("a bulk copy of {0} bytes is not a multiple of 16", size));
  Place place = locate(warp.actor(), lane, operands.shared.space,
                       warp.evaluate(operands.shared, lane), size, chunkBytes);
  if (warp.launch.failed() || !locate(warp.actor(), lane, Space::Global, address, size, chunkBytes))
    return std::nullopt;
  Transfer transfer;
  transfer.block = place.block;
  for (uint32_t done = 0; done < size; done += chunkBytes) {
    transfer.offsets.push_back(place.offset + done);
    transfer.sources.push_back({address + done, chunkBytes});
  }
  return transfer;
}

static void fillChunk(const Actor &actor, const Transfer &transfer, size_t index, uint8_t *chunk) {
  auto [address, valid] = transfer.sources[index];
  std::memset(chunk, transfer.padsWithNaN ? 0xff : 0, chunkBytes);
  if (const uint8_t *data =
          valid ? accessGlobalAsync(actor, address, valid, Access::Read) : nullptr)
    std::memcpy(chunk, data, valid);
  for (uint32_t at = 0; transfer.roundsToTF32 && at < valid; at += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, chunk + at, sizeof value);
    uint32_t rounded = encodeFloat(value, {Type::TF32, 32});
    std::memcpy(chunk + at, &rounded, sizeof rounded);
  }
}

/// Shows the sanitizer one end of a copy. It is over when `row` comes to `time`.
static EventRef touchShared(Warp &warp, unsigned lane, const AsyncUse &use, Access kind, Row row,
                            Time time) {
  Probe probe = startAsync(warp, lane, kind, Route::AsyncProxy, row, time);
  for (uint32_t offset : use.getChunks())
    use.getBlock().shadow.touch(probe, offset, chunkBytes);
  return probe.event;
}

static EventRef touchGlobal(Warp &warp, unsigned lane, const Transfer &transfer, Access kind,
                            Row row, Time time) {
  Probe probe = startAsync(warp, lane, kind, Route::AsyncProxy, row, time);
  // A reduction is atomic on each element, at the scope of the device.
  if (transfer.summed)
    probe.event->scope = Scope::Device;
  if (!transfer.offsets.empty())
    probe.event->source = {transfer.offsets.front(), transfer.sources.front().address};
  for (auto [address, valid] : transfer.sources)
    warp.launch.shadow->touch(probe, address, valid);
  return probe.event;
}

static EventRef touchMap(Warp &warp, unsigned lane, const Transfer &transfer, Row row, Time time) {
  Probe probe = startAsync(warp, lane, Access::Read, Route::Copy, row, time);
  if (transfer.globalMap) {
    warp.launch.shadow->touch(probe, transfer.globalMap, sizeof(TensorMap));
    warp.block.maps.checkUse(warp, lane, transfer.globalMap);
  }
  return probe.event;
}

/// Delivers the data to one block, and then its size to the mbarrier at a cluster address.
/// With `tracksSource`, that mbarrier also tells when global memory has been read.
static void startLoad(Warp &warp, unsigned lane, const std::shared_ptr<const Transfer> &transfer,
                      Block &block, uint32_t barrierAddress, bool tracksSource) {
  Actor actor = warp.actor();
  auto use = std::make_shared<AsyncUse>(actor, block, transfer->offsets, Access::Write);
  // The data may land at once, so the barrier must be ready now as well as then.
  std::optional<MBarrier> ready = MBarrier::open(actor, Space::SharedCluster, barrierAddress);
  if (!ready)
    return;
  llvm::SmallVector<EventRef, 3> events;
  Knowledge known;
  if (Phases *phases = ready->getPhases()) {
    Row row = phases->getRow();
    ready->noteUse(1U << lane);
    events.push_back(touchShared(warp, lane, *use, Access::Write, row, Event::never));
    if (tracksSource)
      events.append({touchGlobal(warp, lane, *transfer, Access::Read, row, Event::never),
                     touchMap(warp, lane, *transfer, row, Event::never)});
    // The completion vouches for this copy alone, and not for the thread's other accesses.
    known.reached = warp.timeline->release(1U << lane).reached;
  }
  block.cluster.defer([=, &block] {
    for (auto [index, offset] : llvm::enumerate(use->getChunks()))
      fillChunk(actor, *transfer, index, &block.shared[offset]);
    use->end();
    std::optional<MBarrier> barrier = MBarrier::open(actor, Space::SharedCluster, barrierAddress);
    if (!barrier)
      return;
    if (Phases *phases = barrier->getPhases()) {
      phases->contribute(actor, known);
      for (const EventRef &event : events)
        event->time = phases->getEnd();
    }
    barrier->addPendingBytes(-static_cast<int64_t>(transfer->offsets.size() * chunkBytes));
  });
}

/// A multicast counts once, and padding not at all.
static void countTraffic(const Transfer &transfer, Access kind) {
  if (TrafficCounter *traffic = TrafficCounter::current())
    for (auto [address, valid] : transfer.sources)
      (kind == Access::Read ? traffic->read : traffic->written) += valid;
}

static void load(Warp &warp, unsigned lane, const Operands &operands, Transfer planned) {
  countTraffic(planned, Access::Read);
  auto transfer = std::make_shared<const Transfer>(std::move(planned));
  auto barrier =
      MBarrier::locate(warp.actor(), operands.barrier.space, warp.evaluate(operands.barrier, lane));
  if (!barrier)
    return;
  uint32_t ranks = 1U << transfer->block->rank;
  unsigned pairBit = operands.isPaired, barrierRank = barrier->getBlock().rank;
  if (operands.multicastMask)
    ranks = warp[*operands.multicastMask][lane] & 0xffff;
  else if ((barrierRank | pairBit) != (transfer->block->rank | pairBit))
    return warp.fault(llvm::Twine("the mbarrier must be in the block that receives the data") +
                      (pairBit ? ", or in its peer" : ""));
  if (ranks >> warp.cluster.blocks.size())
    return warp.fault(formatv("the multicast mask {0:x} names a block outside the cluster", ranks));
  unsigned tracker = ranks >> warp.block.rank & 1 ? warp.block.rank : std::countr_zero(ranks);
  for (unsigned rank : Lanes{ranks})
    startLoad(warp, lane, transfer, warp.cluster.blocks[rank],
              makeSharedAddress((rank & ~pairBit) | (barrierRank & pairBit), barrier->getOffset()),
              rank == tracker);
}

/// As in an atomic, the f32 addition flushes subnormals.
static void addChunk(uint8_t *to, const uint8_t *from, Type type) {
  auto flush = [&](uint64_t raw) { return type.bits == 32 ? flushSubnormal(raw, type) : raw; };
  auto read = [&](const uint8_t *data) {
    uint64_t raw = 0;
    std::memcpy(&raw, data, type.bytes());
    return decodeFloat(flush(raw), type);
  };
  for (uint32_t at = 0; at < chunkBytes; at += type.bytes()) {
    uint64_t sum = flush(encodeFloat(read(to + at) + read(from + at), type));
    std::memcpy(to + at, &sum, type.bytes());
  }
}

/// Reading shared memory and writing global memory happen at separate times.
static void store(Warp &warp, unsigned lane, Transfer transfer) {
  countTraffic(transfer, Access::Write);
  Actor actor = warp.actor();
  Block &block = warp.block;
  auto use = std::make_shared<AsyncUse>(actor, block, transfer.offsets, Access::Read);
  if (warp.timeline) {
    Row reads = warp.timeline->getRow(Timeline::BulkReads),
        writes = warp.timeline->getRow(Timeline::BulkWrites);
    Time number = warp.bulkCopies.started;
    touchShared(warp, lane, *use, Access::Read, reads, number);
    touchMap(warp, lane, transfer, reads, number);
    touchGlobal(warp, lane, transfer, transfer.summed ? Access::Update : Access::Write, writes,
                number);
  }
  auto data = std::make_shared<std::vector<uint8_t>>();
  std::shared_ptr<Deferred> read = warp.cluster.defer([=, &block] {
    for (uint32_t offset : use->getChunks())
      llvm::append_range(*data, llvm::ArrayRef(block.shared).slice(offset, chunkBytes));
  });
  std::optional<Type> summed = transfer.summed;
  std::shared_ptr<Deferred> write = warp.cluster.defer([=, targets = std::move(transfer.sources)] {
    read->run();
    for (size_t index = 0; index < data->size() / chunkBytes; ++index) {
      uint8_t *to = accessGlobalAsync(actor, targets[index].address, chunkBytes, Access::Write);
      if (to && summed)
        addChunk(to, &(*data)[index * chunkBytes], *summed);
      else if (to)
        std::memcpy(to, &(*data)[index * chunkBytes], chunkBytes);
    }
  });
  warp.bulkCopies.add(lane, [=](bool readsOnly) mutable {
    (readsOnly ? read : write)->run();
    if (use)
      std::exchange(use, nullptr)->end();
  });
}

static Operands takeOperands(Decoder &d) {
  Operands operands;
  if (d.take("tensor")) {
    operands.rank = 1 + d.require({"1d", "2d", "3d", "4d", "5d"});
    d.take("tile");
  }
  auto takeGlobal = [&] {
    operands.global = d.address(operands.rank ? Space::Generic : Space::Global, operands.rank,
                                &operands.coordinates);
  };
  d.require({"global"});
  operands.loads = d.require({"mbarrier::complete_tx::bytes", "bulk_group"}) == 0;
  operands.adds = operands.rank && !operands.loads && d.take("reduce");
  if (operands.adds)
    d.require({"add"});
  Space space = operands.loads && d.take("shared::cluster") ? Space::SharedCluster : Space::Shared;
  if (space == Space::Shared)
    d.require({"shared::cta"});

  if (auto group = operands.loads && operands.rank ? d.takeAny({"cta_group::1", "cta_group::2"})
                                                   : std::nullopt) {
    d.requireTarget({"sm_100a"});
    operands.isPaired = *group == 1;
  }

  if (!operands.loads)
    takeGlobal();
  operands.shared = d.address(space);
  if (operands.loads)
    takeGlobal();
  if (!operands.rank)
    operands.size = d.source(u32Type);
  if (operands.loads)
    operands.barrier = d.address(space);
  if (space == Space::SharedCluster && d.take("multicast::cluster"))
    operands.multicastMask = d.source(u16Type);
  d.takeCacheHint();
  return operands;
}

void decodeBulkCopy(Decoder &d) {
  d.requireArchitecture(90);
  d.define([operands = takeOperands(d)](Warp &warp, LaneMask mask) {
    ++warp.bulkCopies.started;
    for (unsigned lane : Lanes{mask}) {
      std::optional<Transfer> transfer =
          (operands.rank ? planTile : planBytes)(warp, lane, operands);
      if (!transfer)
        return;
      if (operands.loads)
        load(warp, lane, operands, std::move(*transfer));
      else
        store(warp, lane, std::move(*transfer));
    }
  });
}

} // namespace raddle::emulator
