// cp.async, the groups in which copies are waited for, and edits to tensor maps.

#include "Instructions/Instructions.h"
#include "Machine/MBarrier.h"
#include "Machine/TensorMap.h"
#include "Sanitizer/Accesses.h"

#include <cstring>

namespace raddle::emulator {

static void decodeCopy(Decoder &d) {
  bool bypassesL1 = d.require({"ca", "cg"}) == 1;
  d.require({"shared", "shared::cta"});
  d.require({"global"});
  d.takeAny({"L2::64B", "L2::128B", "L2::256B"});
  Address to = d.address(Space::Shared), from = d.address(Space::Global);
  int64_t size = d.immediate();
  if (size != 16 && (bypassesL1 || (size != 4 && size != 8)))
    return d.fail("copies 16 bytes, or with .ca also 4 or 8");
  std::optional<Predicate> ignoresSource;
  Slot validBytes = d.constant(size);
  if (d.peekPredicate())
    ignoresSource = d.predicate();
  else if (d.countOperands() > (d.has("L2::cache_hint") ? 1 : 0))
    validBytes = d.source(u32Type);
  d.takeCacheHint();

  d.define([=](Warp &warp, LaneMask mask) {
    LaneMask ignoring = ignoresSource ? warp.test(*ignoresSource) : 0;
    bool landsNow = warp.launch.random(4) == 0;
    ++warp.copies.started;
    for (unsigned lane : Lanes{mask}) {
      uint32_t valid = ignoring >> lane & 1 ? 0 : warp.read32(validBytes, lane);
      if (valid > size)
        return warp.fault(llvm::formatv("a copy of {0} bytes cannot read {1}", size, valid));
      Place place = locate(warp.actor(), lane, to.space, warp.evaluate(to, lane), size, size);
      if (!place)
        return;
      Deferred landing(
          startSmallCopy(warp, lane, place, warp.evaluate(from, lane), size, valid, size));
      if (landsNow)
        landing.run();
      warp.copies.add(lane, [landing = std::move(landing)](bool) mutable { landing.run(); });
    }
  });
}

/// Arrives at an mbarrier once the lane's earlier copies have landed.
static void decodeCopyArrive(Decoder &d) {
  d.require({"arrive"});
  bool isCounted = d.take("noinc");
  d.takeType({"b64"});
  Address address = d.address(d.takeSpace().value_or(Space::Generic));
  d.define([=](Warp &warp, LaneMask mask) {
    for (unsigned lane : Lanes{mask}) {
      Actor actor = warp.actor();
      uint64_t where = warp.evaluate(address, lane);
      auto barrier = MBarrier::open(actor, address.space, where);
      if (!barrier)
        return;
      barrier->noteUse(1U << lane);
      // The arrival vouches for the copies alone, and not for the thread's other accesses.
      Knowledge known;
      if (warp.timeline) {
        known.reached = warp.timeline->release(1U << lane).reached;
        known.learn(warp.timeline->getRow(Timeline::Copies), 1U << lane, warp.copies.started);
      }
      if (!isCounted)
        barrier->addPendingArrival();
      warp.cluster.defer([=, &warp, count = warp.copies.started] {
        warp.copies.finishFirst(lane, count);
        auto reopened = MBarrier::open(actor, address.space, where);
        if (!reopened)
          return;
        if (Phases *phases = reopened->getPhases())
          phases->contribute(actor, known);
        reopened->arrive(1);
      });
    }
  });
}

static void decodeAsync(Decoder &d) {
  d.require({"async"});
  bool isBulk = d.take("bulk");
  enum { Commit, WaitForGroups, WaitForAll };
  std::optional<unsigned> action = d.takeAny({"commit_group", "wait_group", "wait_all"});
  if (!action)
    return isBulk ? decodeBulkCopy(d) : d.take("mbarrier") ? decodeCopyArrive(d) : decodeCopy(d);

  bool readsOnly = isBulk && action == WaitForGroups && d.take("read");
  uint32_t allowed = action == WaitForGroups ? d.immediate() : 0;
  d.define([=](Warp &warp, LaneMask mask) {
    CommitGroups &groups = isBulk ? warp.bulkCopies : warp.copies;
    for (unsigned lane : Lanes{mask}) {
      if (action != WaitForGroups)
        ++groups.committed[lane];
      if (action != Commit)
        groups.wait(lane, allowed, readsOnly);
    }
    if (action != Commit && warp.timeline)
      noteCopiesAwaited(warp, mask, groups);
  });
}

/// Visits a tensor map's chunks as ordinary accesses, and returns its first byte.
static uint8_t *accessTensorMap(Warp &warp, unsigned lane, Address address, Access kind) {
  Place place = locate(warp.actor(), lane, address.space, warp.evaluate(address, lane),
                       sizeof(TensorMap), TensorMap::alignment);
  if (place && !place.block && place.space != Space::Global)
    warp.fault("a tensor map that is changed must be in global or shared memory");
  warp.launch.spins.noteChange();
  for (unsigned done = 0; place && done < sizeof(TensorMap); done += chunkBytes) {
    if (!access(warp, lane, address, chunkBytes, kind))
      return nullptr;
    address.offset += chunkBytes;
  }
  return place.data;
}

static void decodeReplace(Decoder &d) {
  struct Field {
    llvm::StringRef name;
    size_t offset;
    unsigned bytes = 4, count = 1;
    /// What to add to the operand.
    int bias = 0;
  };
  static constexpr unsigned rank = TensorMap::maxRank;
  static constexpr Field fields[] = {
      {"global_address", offsetof(TensorMap, address), 8},
      {"global_stride", offsetof(TensorMap, strides), 8, rank - 1},
      {"global_dim", offsetof(TensorMap, lastIndices), 4, rank, -1},
      {"box_dim", offsetof(TensorMap, box), 4, rank},
      {"element_stride", offsetof(TensorMap, elementStrides), 4, rank},
      {"rank", offsetof(TensorMap, lastAxis)},
      {"elemtype", offsetof(TensorMap, element)},
      {"interleave_layout", offsetof(TensorMap, interleave)},
      {"swizzle_mode", offsetof(TensorMap, swizzleMode)},
      {"fill_mode", offsetof(TensorMap, fillsWithNaN)}};
  d.requireTarget({"sm_90a", "sm_100a"});
  d.require({"tile"});
  d.require({"b1024"});
  const Field *field = llvm::find_if(fields, [&](const Field &f) { return d.take(f.name); });
  if (field == std::end(fields))
    return d.fail("names no field of a tensor map");
  Address address = d.address(d.takeSpace().value_or(Space::Generic));
  uint64_t axis = field->count > 1 ? d.immediate() : 0;
  if (axis >= field->count)
    return d.fail("names an axis that no tensor map has");
  Slot value = d.source(d.takeType({field->bytes == 8 ? "b64" : "b32"}));
  d.define([=](Warp &warp, LaneMask mask) {
    for (unsigned lane : Lanes{mask}) {
      uint64_t stored = warp[value][lane] + field->bias;
      if (uint8_t *map = accessTensorMap(warp, lane, address, Access::Update))
        std::memcpy(map + field->offset + axis * field->bytes, &stored, field->bytes);
    }
  });
}

static void decodeTensorMap(Decoder &d) {
  if (d.require({"replace", "cp_fenceproxy"}) == 0)
    return decodeReplace(d);
  d.requireAligned();
  takeOrdering(d);
  for (llvm::StringRef modifier : {"global", "shared::cta", "tensormap::generic"})
    d.require({modifier});
  Address to = d.address(Space::Global), from = d.address(Space::Shared);
  if (d.immediate() != sizeof(TensorMap))
    d.fail("copies exactly 128 bytes");
  d.define([=](Warp &warp, LaneMask mask) {
    unsigned lane = std::countr_zero(mask);
    if (warp.timeline)
      warp.timeline->synchronize(mask);
    const uint8_t *source = accessTensorMap(warp, lane, from, Access::Read);
    if (uint8_t *target = source ? accessTensorMap(warp, lane, to, Access::Write) : nullptr)
      std::memcpy(target, source, sizeof(TensorMap));
    if (warp.timeline) {
      warp.timeline->synchronize(mask);
      warp.timeline->releaseMaps(mask);
    }
  });
}

void addCopies(InstructionTable &table) {
  table["cp"] = decodeAsync;
  table["tensormap"] = decodeTensorMap;
}

} // namespace raddle::emulator
