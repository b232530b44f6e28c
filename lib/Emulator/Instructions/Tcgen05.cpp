// The tcgen05 instructions that allocate tensor memory and that synchronize.

#include "Instructions/Tcgen05.h"

#include "Machine/MBarrier.h"
#include "Sanitizer/Accesses.h"

using llvm::formatv;

namespace raddle::emulator {

unsigned takeTensorGroup(Decoder &d) {
  unsigned group = 1 + d.require({"cta_group::1", "cta_group::2"});
  if (unsigned other = std::exchange(d.getKernel().tensorGroup, group); other && other != group)
    d.fail("must have the same .cta_group as the kernel's other tcgen05 instructions");
  return group;
}

llvm::SmallVector<Block *, 2> findTensorGroup(Warp &warp) {
  if (warp.launch.kernel.tensorGroup == 1)
    return {&warp.block};
  std::deque<Block> &blocks = warp.cluster.blocks;
  if (blocks.size() % 2 == 0)
    return {&blocks[warp.block.rank & ~1U], &blocks[warp.block.rank | 1]};
  warp.fault(".cta_group::2 needs a cluster with an even number of blocks");
  return {};
}

uint32_t readUniform(Warp &warp, Slot slot, llvm::StringRef what) {
  for (unsigned lane = 1; lane < warpSize; ++lane)
    if (warp.read32(slot, lane) != warp.read32(slot, 0))
      warp.fault("the lanes of a warp have different " + what);
  return warp.read32(slot, 0);
}

/// Holds the warp until its peer has come to the same allocation or deallocation, if it has a
/// peer, and then until `finish` succeeds.
static void meetPeer(Warp &warp, std::function<bool()> finish) {
  unsigned number = ++TensorMemory::get(warp.block).meetings;
  auto hasMet = [=, group = findTensorGroup(warp)] {
    return llvm::all_of(group,
                        [&](Block *block) { return TensorMemory::get(*block).meetings >= number; });
  };
  warp.cluster.noteSynchronization();
  warp.suspend({[=] { return hasMet() && finish(); },
                [=] {
                  return hasMet() ? "free columns of tensor memory"
                                  : "a warp of the peer block to do the same";
                }});
}

/// The warp stores as one, so each of its lanes may read the result at once.
static void storeAddress(Warp &warp, const Address &address, uint32_t column) {
  if (warp.timeline)
    warp.timeline->synchronize(allLanes);
  warp.cluster.recentEventClock = 0;
  Place place = access(warp, 0, address, sizeof column, Access::Write);
  if (place.block != &warp.block)
    return warp.fault("the address of an allocation must go to this block's shared memory");
  storeBytes(warp, place, 0, &column, sizeof column);
  if (warp.timeline)
    warp.timeline->synchronize(allLanes);
}

static void decodeAllocate(Decoder &d) {
  Address address = d.address(d.take("shared::cta") ? Space::Shared : Space::Generic);
  Slot count = d.source(u32Type);
  d.define([=](Warp &warp, LaneMask mask) {
    TensorMemory &memory = TensorMemory::get(warp.block);
    if (!warp.requireAllLanes(mask))
      return;
    uint32_t columns = readUniform(warp, count, "numbers of columns");
    if (!memory.mayAllocate(warp.actor(), columns))
      return;
    meetPeer(warp, [=, &warp, &memory] {
      std::optional<uint32_t> first = memory.allocate(warp.actor(), columns);
      if (first)
        storeAddress(warp, address, *first);
      return first.has_value();
    });
  });
}

static void decodeDeallocate(Decoder &d) {
  Slot address = d.source(u32Type), count = d.source(u32Type);
  d.define([=](Warp &warp, LaneMask mask) {
    if (!warp.requireAllLanes(mask))
      return;
    uint32_t first = readUniform(warp, address, "addresses in tensor memory");
    TensorMemory::get(warp.block)
        .deallocate(warp.actor(), first, readUniform(warp, count, "numbers of columns"));
    meetPeer(warp, [] { return true; });
  });
}

/// Arrives at an mbarrier in the cluster once the lane's earlier operations are over.
static void commit(Warp &warp, unsigned lane, uint32_t address) {
  Actor actor = warp.actor();
  std::optional<MBarrier> ready = MBarrier::open(actor, Space::SharedCluster, address);
  if (!ready)
    return;
  TensorStep step = TensorProgress::get(warp).start(warp, TensorStep::Commit, onlyLane(lane));
  bool mayBeLate = warp.timeline && warp.launch.waives(WaiveLateCommit);
  Knowledge known;
  if (warp.timeline) {
    Row row = warp.timeline->getRow(Timeline::Mmas);
    ready->noteUse(onlyLane(lane));
    if (!mayBeLate)
      ready->getBlock().shadow.touch(
          startAsync(warp, lane, Access::Read, Route::Barrier, row, step.number),
          ready->getOffset(), sizeof(uint64_t));
    noteFenceBeforeSync(warp, onlyLane(lane));
    known = warp.timeline->release(onlyLane(lane));
    known.learn(row, onlyLane(lane), step.number);
  }
  auto arrive = [=] {
    if (mayBeLate && !ready->getPhases())
      return;
    std::optional<MBarrier> barrier = MBarrier::open(actor, Space::SharedCluster, address);
    if (!barrier)
      return;
    if (Phases *phases = barrier->getPhases())
      phases->contribute(actor, known);
    barrier->arrive(1);
  };
  TensorMemory::get(warp.block).issue({step, arrive});
}

static void decodeCommit(Decoder &d) {
  takeTensorGroup(d);
  d.require({"mbarrier::arrive::one"});
  d.takeType({"b64"});
  // Without a state space, ptxas takes a 32-bit address as a shared one.
  bool isShared = d.take("shared::cluster"), multicasts = d.take("multicast::cluster");
  Address address = d.address(isShared ? Space::SharedCluster : Space::Generic);
  Slot receivers = multicasts ? d.source(u16Type) : sinkSlot;
  d.define([=](Warp &warp, LaneMask mask) {
    for (unsigned lane : Lanes{mask}) {
      uint64_t where = warp.evaluate(address, lane);
      auto barrier =
          MBarrier::locate(warp.actor(), where >> 32 ? address.space : Space::SharedCluster, where);
      if (!barrier || findTensorGroup(warp).empty())
        return;
      uint32_t ranks = multicasts ? warp[receivers][lane] & 0xffff : 1U << barrier->getBlock().rank;
      if (ranks >> warp.cluster.blocks.size())
        return warp.fault(
            formatv("the multicast mask {0:x} names a block outside the cluster", ranks));
      for (unsigned rank : Lanes{ranks})
        commit(warp, lane, makeSharedAddress(rank, barrier->getOffset()));
    }
  });
}

static void decodeTcgen05(Decoder &d) {
  enum {
    Allocate,
    Deallocate,
    Relinquish,
    Load,
    Store,
    AwaitLoads,
    AwaitStores,
    FenceBefore,
    FenceAfter,
    Multiply,
    Copy,
    Commit
  };
  d.requireTarget({"sm_100a"});
  for (const char *form : {"shift", "sp", "ws", "red", "ashift", "4x256b", "b8x16"})
    if (d.has(form))
      return d.fail("is not emulated with ." + llvm::Twine(form));
  unsigned action =
      d.require({"alloc", "dealloc", "relinquish_alloc_permit", "ld", "st", "wait::ld", "wait::st",
                 "fence::before_thread_sync", "fence::after_thread_sync", "mma", "cp", "commit"});
  if (action <= Relinquish)
    takeTensorGroup(d);
  if (action <= AwaitStores)
    d.requireAligned();
  if (action <= Store && action != Relinquish)
    d.takeType({"b32"});
  switch (action) {
  case Allocate:
    return decodeAllocate(d);
  case Deallocate:
    return decodeDeallocate(d);
  case Relinquish:
    return d.define([](Warp &warp, LaneMask mask) {
      if (warp.requireAllLanes(mask))
        TensorMemory::get(warp.block).relinquish(warp.actor());
    });
  case Load:
  case Store:
    return decodeTensorTransfer(d, action == Load ? TensorStep::Load : TensorStep::Store);
  case AwaitLoads:
  case AwaitStores:
    return decodeTensorWait(d, action == AwaitLoads ? TensorStep::Load : TensorStep::Store);
  case FenceBefore:
  case FenceAfter:
    return d.define([=](Warp &warp, LaneMask mask) {
      if (warp.timeline)
        (action == FenceBefore ? noteFenceBeforeSync : noteFenceAfterSync)(warp, mask);
    });
  case Multiply:
    return decodeTensorMma(d);
  case Copy:
    return decodeTensorCopy(d);
  default:
    return decodeCommit(d);
  }
}

void addTcgen05(InstructionTable &table) { table["tcgen05"] = decodeTcgen05; }

} // namespace raddle::emulator
