// A cluster of blocks, whose warps and asynchronous work are interleaved by the seed.

#ifndef RADDLE_LIB_EMULATOR_MACHINE_CLUSTER_H
#define RADDLE_LIB_EMULATOR_MACHINE_CLUSTER_H

#include "Machine/Launch.h"
#include "Machine/Memory.h"
#include "Sanitizer/MapFences.h"
#include "Sanitizer/Phases.h"
#include "Sanitizer/Warpgroups.h"

namespace raddle::emulator {

class TensorMemory;

constexpr unsigned maxWarps = 32;
constexpr unsigned namedBarrierCount = 16;

/// One of the barriers of `bar.sync`.
struct NamedBarrier {
  /// 0 stands for all threads that have not exited.
  uint32_t expectedThreads = 0;
  /// A warp counts in full once all its live lanes are here.
  uint32_t arrivedThreads = 0;
  /// By warp: lanes whose warp has not been counted, and lanes that are held.
  std::array<LaneMask, maxWarps> uncounted = {}, held = {};
  /// The votes of `bar.red`, and what hands out their result.
  uint32_t votes = 0, trueVotes = 0;
  std::vector<std::function<void(const NamedBarrier &)>> onRelease;
  /// What those who have arrived know.
  Knowledge gathered;
  /// The warps that have been counted.
  uint32_t counted = 0;
  /// For the sanitizer: the arrivals so far, and by warp those of a round that it did not wait for.
  std::vector<std::pair<Row, Time>> arrivals;
  std::array<std::vector<std::pair<Row, Time>>, maxWarps> unseen;
};

struct Block {
  Block(Cluster &cluster, unsigned rank);

  bool hasExited() const { return liveWarps == 0; }
  /// Counts the warps that have fully arrived, and releases the barrier if that was all.
  void settle(NamedBarrier &barrier);
  /// Called after `lanes` of `actor`'s warp have exited.
  void noteExit(const Actor &actor, LaneMask lanes);

  Cluster &cluster;
  const unsigned rank;
  Dim3 position;
  std::vector<uint8_t> shared;
  /// Null before its first use.
  std::shared_ptr<TensorMemory> tensorMemory;
  std::deque<Warp> warps;
  unsigned liveWarps = 0;
  std::array<NamedBarrier, namedBarrierCount> barriers;
  std::array<WgmmaQueue, maxWarps / warpsPerGroup> wgmmaQueues;
  /// What `setmaxnreg.dec` has given back, in registers a thread, summed over warps.
  uint32_t spareRegisters = 0;
  /// Asynchronous work that still uses this block's shared memory.
  std::list<Actor> sharedUsers;

  /// These stay empty unless the sanitizer is on.
  Shadow shadow{this};
  /// By the offset of the mbarrier.
  std::map<uint32_t, Phases> phases;
  std::array<GroupHistory, maxWarps / warpsPerGroup> groups;
  MapFences maps;
  /// `Knowledge::reached` of the threads that have exited.
  Clock departed;
  /// What fences of block scope pass through the cluster barrier: so far, and at its last phase.
  Knowledge gathered, published;
};

class Cluster {
public:
  Cluster(Launch &launch, Dim3 position);

  /// Runs until all blocks exit or one faults (true), or it may be waiting for another cluster.
  bool run();
  /// Whether every lane is blocked or goes round in circles, with no work under way.
  bool isLivelocked();
  /// Fails the launch, and lists where the warps are.
  void reportLivelock();
  /// Has `action` happen at a seeded time: soon, much later, or when nothing else can run.
  std::shared_ptr<Deferred> defer(std::function<void()> action);
  /// Ends the phase of `barrier.cluster` if every live thread has arrived.
  void settleBarrier();
  /// Notes a change to a barrier: the warps are not deadlocked yet.
  void noteSynchronization() { fruitlessPolls = 0; }

  Launch &launch;
  const Dim3 position;
  /// Where the rows of its warps begin in the sanitizer's clocks.
  const Row firstRow;
  std::deque<Block> blocks;
  /// Counts warp instructions. It orders events and is no measure of time.
  uint64_t clock = 1;

  /// What all arrivals at `barrier.cluster` knew, and those of its finished phases.
  Knowledge gathered, published;
  /// `Knowledge::reached` of the releases of device scope, by location. It only ever answers
  /// questions about this cluster, so it need not grow with the grid.
  llvm::DenseMap<const void *, Clock> reachedAt;
  /// The sanitizer's event for the instruction at that clock.
  EventRef recentEvent;
  uint64_t recentEventClock = 0;

private:
  Warp *pickWarp();
  unsigned pickTurnLength();
  void runNextDeferred();
  void resolveStandstill();
  std::string describeWarps() const;

  std::vector<Warp *> warps;
  std::multimap<uint64_t, std::shared_ptr<Deferred>> deferred;
  /// The warps in this range of `warps` run only if no other can.
  size_t slowBegin = 0, slowEnd = 0;
  unsigned turnsUntilReshuffle = 0, fruitlessPolls = 0;
};

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_MACHINE_CLUSTER_H
