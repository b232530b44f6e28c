// Branches, barriers among threads, fences and register budgets.

#include "Instructions/Instructions.h"
#include "Machine/TensorMap.h"

using llvm::formatv;

namespace raddle::emulator {

static void doNothing(Warp &, LaneMask) {}

/// Unlike the other `.sync` instructions, this one may be reached at different places.
static void decodeWarpBarrier(Decoder &d) {
  d.require({"sync"});
  Slot memberMask = d.source(u32Type);
  d.define([=](Warp &warp, LaneMask mask) {
    LaneMask members = 0;
    for (unsigned lane : Lanes{mask}) {
      if (!(warp.read32(memberMask, lane) >> lane & 1))
        return warp.fault(formatv("lane {0} is not in its own member mask", lane));
      members |= warp.read32(memberMask, lane);
    }
    warp.atWarpBarrier |= mask;
    auto isOver = [=, &warp] {
      if (warp.atWarpBarrier & mask && !(members & warp.live & ~warp.atWarpBarrier)) {
        warp.atWarpBarrier &= ~members;
        if (warp.timeline)
          warp.timeline->synchronize(members);
      }
      return !(warp.atWarpBarrier & mask);
    };
    warp.suspend({isOver, [=, &warp] {
                    return formatv("lanes {0:x8}", members & warp.live & ~warp.atWarpBarrier).str();
                  }});
  });
}

static void decodeClusterBarrier(Decoder &d) {
  bool waits = d.require({"arrive", "wait"}) == 1;
  Ordering ordering = takeOrdering(d, {Scope::Cluster, /*acquires=*/waits, /*releases=*/!waits});
  if (d.take("aligned"))
    d.setAligned();
  d.define([=](Warp &warp, LaneMask mask) {
    if (waits && (mask & ~warp.owingClusterWait))
      return warp.fault("a thread waits at the cluster barrier without having arrived");
    if (!waits && (mask & warp.owingClusterWait))
      return warp.fault("a thread arrives at the cluster barrier twice without waiting");
    warp.owingClusterWait ^= mask;
    auto isOver = [=, &warp] {
      if (warp.atClusterBarrier & mask)
        return false;
      if (warp.timeline) {
        warp.timeline->observe(mask, warp.cluster.published, ordering);
        warp.timeline->observe(mask, warp.block.published, ordering);
      }
      return true;
    };
    if (waits)
      return warp.suspend({isOver, [] { return "all threads of the cluster"; }});
    if (warp.timeline) {
      warp.cluster.gathered.join(warp.timeline->arrive(mask, ordering, Scope::Cluster));
      warp.block.gathered.join(warp.timeline->getFenced(mask, Scope::Block));
    }
    warp.atClusterBarrier |= mask;
    warp.cluster.settleBarrier();
  });
}

/// Null after a fault.
static NamedBarrier *findBarrier(Warp &warp, uint32_t id, std::optional<uint32_t> threads) {
  if (id >= namedBarrierCount) {
    warp.fault(formatv("there is no barrier {0}; a block has {1}", id, namedBarrierCount));
    return nullptr;
  }
  if (threads && (*threads == 0 || *threads % warpSize)) {
    warp.fault(
        formatv("a barrier's thread count must be a positive multiple of 32, not {0}", *threads));
    return nullptr;
  }
  NamedBarrier &barrier = warp.block.barriers[id];
  auto resolve = [&](uint32_t count) { return count ? count : warp.block.liveWarps * warpSize; };
  uint32_t earlier = resolve(std::exchange(barrier.expectedThreads, threads.value_or(0)));
  if (barrier.arrivedThreads && earlier != resolve(barrier.expectedThreads)) {
    warp.fault(formatv("barrier {0} is used with {1} threads while others wait there for {2}", id,
                       resolve(barrier.expectedThreads), earlier));
    return nullptr;
  }
  return &barrier;
}

static std::string describeEarlyReturn(uint32_t id) {
  return formatv("a warp comes to barrier {0} again, but nothing orders that after the barrier has "
                 "opened for its last arrival",
                 id);
}

/// False if the warp did not wait there last time, and does not know that the barrier has opened.
static bool noteArrival(Warp &warp, LaneMask mask, NamedBarrier &barrier) {
  barrier.arrivals.emplace_back(warp.timeline->getRow(), warp.timeline->getTime());
  Knowledge known = warp.timeline->release(mask);
  barrier.gathered.join(known);
  return llvm::all_of(std::exchange(barrier.unseen[warp.index], {}), [&](auto arrival) {
    return known.reached.knows(arrival.first, arrival.second);
  });
}

static void decodeBarrier(Decoder &d, bool aligned) {
  if (d.take("warp"))
    return decodeWarpBarrier(d);
  if (d.take("cluster"))
    return decodeClusterBarrier(d);
  d.take("cta");
  if (d.take("aligned") || aligned)
    d.setAligned();
  enum { Sync, Arrive, Reduce };
  enum { Count, And, Or };
  unsigned action = d.require({"sync", "arrive", "red"});
  unsigned reduction = action == Reduce ? d.require({"popc", "and", "or"}) : Count;
  Slot result = action == Reduce ? d.dest(d.takeType({"u32", "pred"})) : sinkSlot;
  Slot idSlot = d.source(u32Type);
  std::optional<Slot> threadsSlot;
  if (action == Arrive || d.countOperands() > (action == Reduce ? 1 : 0))
    threadsSlot = d.source(u32Type);
  Predicate vote = action == Reduce ? d.predicate() : Predicate();

  d.define([=](Warp &warp, LaneMask mask) {
    unsigned first = std::countr_zero(mask);
    uint32_t id = warp.read32(idSlot, first);
    NamedBarrier *barrier = findBarrier(
        warp, id, threadsSlot ? std::optional(warp.read32(*threadsSlot, first)) : std::nullopt);
    if (!barrier)
      return;
    for (unsigned lane : Lanes{mask})
      if (warp.read32(idSlot, lane) != id)
        return warp.fault("the lanes of a warp name different barriers");
    if (barrier->counted >> warp.index & 1 || barrier->uncounted[warp.index] & mask)
      return warp.fault(describeEarlyReturn(id));
    if ((barrier->counted || llvm::any_of(barrier->uncounted, std::identity())) &&
        (action == Reduce) != (barrier->votes > 0))
      return warp.fault(formatv("barrier {0} mixes .red with .sync or .arrive", id));
    if (action == Reduce) {
      barrier->votes += std::popcount(mask);
      barrier->trueVotes += std::popcount(mask & warp.test(vote));
      barrier->onRelease.push_back([=, &warp](const NamedBarrier &done) {
        for (unsigned lane : Lanes{mask})
          warp[result][lane] = reduction == Count ? done.trueVotes
                               : reduction == And ? done.trueVotes == done.votes
                                                  : done.trueVotes != 0;
      });
    }
    if (warp.timeline && !noteArrival(warp, mask, *barrier))
      return warp.fault(describeEarlyReturn(id));
    barrier->uncounted[warp.index] |= mask;
    if (action != Arrive)
      barrier->held[warp.index] |= mask;
    warp.block.settle(*barrier);
    auto describe = [=, &warp] {
      uint32_t all = warp.block.liveWarps * warpSize;
      return formatv("barrier {0}, where {1} of {2} threads have arrived", id,
                     barrier->arrivedThreads,
                     barrier->expectedThreads ? barrier->expectedThreads : all)
          .str();
    };
    warp.suspend({[=, index = warp.index] { return !(barrier->held[index] & mask); }, describe});
  });
}

// Memory is sequentially consistent here, so only the sanitizer has a use for a fence.
template <typename Function>
static void defineFence(Decoder &d, Function function) {
  d.define([=](Warp &warp, LaneMask mask) {
    if (warp.timeline)
      function(*warp.timeline, mask);
  });
}

static void decodeMapAcquire(Decoder &d) {
  Address address = d.address(Space::Generic);
  if (d.immediate() != sizeof(TensorMap))
    return d.fail("covers exactly 128 bytes");
  d.define([=](Warp &warp, LaneMask mask) {
    for (unsigned lane : Lanes{mask}) {
      uint64_t where = warp.evaluate(address, lane);
      Place place = locate(warp.actor(), lane, address.space, where, sizeof(TensorMap), 1);
      if (place.space != Space::Global)
        return warp.fault("the address of a tensor map to acquire must be in global memory");
      if (warp.timeline)
        warp.block.maps.acquire(warp, lane, where);
    }
  });
}

static void decodeFence(Decoder &d) {
  if (d.has("mbarrier_init") && !(d.has("release") && d.has("cluster")))
    return d.fail("must be .release.cluster");
  Ordering ordering = takeOrdering(d, {Scope::Device, /*acquires=*/true, /*releases=*/true});
  bool isSharedOnly =
      d.takeAny({"sync_restrict::shared::cta", "sync_restrict::shared::cluster"}).has_value();
  if (d.take("mbarrier_init"))
    return defineFence(d,
                       [](Timeline &timeline, LaneMask mask) { timeline.fenceBarrierInit(mask); });
  if (!d.take("proxy"))
    return defineFence(d, [=](Timeline &timeline, LaneMask mask) {
      timeline.fence(mask, ordering, isSharedOnly);
    });
  enum { Async, AsyncRestricted, Map };
  unsigned proxy = d.require({"async", "async::generic", "tensormap::generic", "alias"});
  if (proxy == Map && ordering.releases)
    return defineFence(d, [](Timeline &timeline, LaneMask mask) { timeline.releaseMaps(mask); });
  if (proxy == Map)
    return decodeMapAcquire(d);
  if (proxy > AsyncRestricted)
    return d.define(doNothing);
  std::optional<Space> space = proxy == Async ? d.takeSpace() : Space::Shared;
  defineFence(d, [=](Timeline &timeline, LaneMask mask) {
    timeline.fenceAsyncProxy(mask, space != Space::Global, !space || space == Space::Global);
  });
}

static void decodeSetMaxRegisters(Decoder &d) {
  d.requireTarget({"sm_90a", "sm_100a"});
  d.requireAligned();
  bool increases = d.require({"inc", "dec"}) == 0;
  d.takeType({"u32"});
  int64_t count = d.immediate();
  if (count < 24 || count > 256 || count % 8)
    return d.fail("needs a multiple of 8 from 24 to 256");
  uint32_t wanted = count, &largest = d.getKernel().largestRegisterBudget;
  largest = std::max(largest, wanted);

  d.define([=](Warp &warp, LaneMask) {
    if (increases ? wanted < warp.registerBudget : wanted > warp.registerBudget)
      return warp.fault(formatv("cannot {0} the register budget from {1} to {2}",
                                increases ? "raise" : "lower", warp.registerBudget, wanted));
    if (warp.timeline) {
      GroupHistory &group = warp.block.groups[warp.index / warpsPerGroup];
      bool isWaived = warp.launch.waives(WaiveRepeatedBudget);
      if (!isWaived)
        group.follow(warp.actor());
      if (wanted != warp.registerBudget || !isWaived)
        group.noteRegisterBudget(warp.actor());
    }
    auto trade = [=, &warp] {
      uint32_t available = warp.block.spareRegisters + warp.registerBudget;
      if (available < wanted)
        return false;
      warp.block.spareRegisters = available - wanted;
      warp.registerBudget = wanted;
      return true;
    };
    auto describe = [=, &warp] {
      return formatv("an impossible register budget of {0}: the block started with {1} a thread, "
                     "and the other warps have left this one {2}",
                     wanted, warp.launch.entryRegisters(),
                     warp.block.spareRegisters + warp.registerBudget)
          .str();
    };
    warp.suspend({trade, describe});
  });
}

static void decodeBranch(Decoder &d) {
  d.take("uni");
  d.setKind(Instruction::Kind::Branch);
}

static void decodeExit(Decoder &d) {
  d.take("uni");
  d.setKind(Instruction::Kind::Exit);
}

void addControl(InstructionTable &table) {
  table["bra"] = decodeBranch;
  table["brx"] = [](Decoder &d) {
    d.require({"idx"});
    d.source(u32Type);
    decodeBranch(d);
  };
  table["ret"] = table["exit"] = decodeExit;
  table["trap"] = [](Decoder &d) {
    d.define([](Warp &warp, LaneMask) { warp.fault("the kernel traps"); });
  };
  table["bar"] = [](Decoder &d) { decodeBarrier(d, /*aligned=*/true); };
  table["barrier"] = [](Decoder &d) { decodeBarrier(d, /*aligned=*/false); };
  table["fence"] = table["membar"] = decodeFence;
  table["setmaxnreg"] = decodeSetMaxRegisters;
  table["pmevent"] = [](Decoder &d) {
    d.immediate();
    d.define(doNothing);
  };
  table["nanosleep"] = [](Decoder &d) {
    d.source(d.takeType({"u32"}));
    d.define(doNothing);
  };
  // Kernels never overlap here, so the one before has always finished.
  table["griddepcontrol"] = [](Decoder &d) {
    d.require({"wait", "launch_dependents"});
    d.define(doNothing);
  };
}

} // namespace raddle::emulator
