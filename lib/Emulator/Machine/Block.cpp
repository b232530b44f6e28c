// A block's start, its named barriers, and its end.

#include "Machine/Cluster.h"
#include "Machine/TensorMemory.h"

namespace raddle::emulator {

Block::Block(Cluster &cluster, unsigned rank) : cluster(cluster), rank(rank) {
  const Launch &launch = cluster.launch;
  Dim3 inner = launch.cluster.unflatten(rank);
  position = {cluster.position.x * launch.cluster.x + inner.x,
              cluster.position.y * launch.cluster.y + inner.y,
              cluster.position.z * launch.cluster.z + inner.z};
  shared.resize(launch.kernel.dynamicSharedStart + launch.dynamicSharedBytes);
  fillWithPoison(shared.data(), shared.size());
  for (; liveWarps < launch.countWarpsPerBlock(); ++liveWarps)
    warps.emplace_back(*this, liveWarps);
}

void Block::settle(NamedBarrier &barrier) {
  cluster.noteSynchronization();
  for (const Warp &warp : warps) {
    LaneMask &lanes = barrier.uncounted[warp.index];
    if (lanes && !(warp.live & ~lanes)) {
      lanes = 0;
      barrier.arrivedThreads += warp.width;
      barrier.counted |= 1U << warp.index;
    }
  }
  uint32_t expected =
      barrier.expectedThreads ? barrier.expectedThreads : liveWarps * cluster.launch.chip.lanes;
  if (!barrier.arrivedThreads || barrier.arrivedThreads < expected)
    return;
  for (const auto &deliver : barrier.onRelease)
    deliver(barrier);
  barrier.onRelease.clear();
  barrier.arrivedThreads = barrier.votes = barrier.trueVotes = 0;
  // Where the whole block meets, an exit stands in for an arrival, but releases nothing.
  if (!barrier.expectedThreads)
    barrier.gathered.reached.join(departed);
  for (Warp &warp : warps) {
    LaneMask released = barrier.held[warp.index] & ~barrier.uncounted[warp.index];
    barrier.held[warp.index] &= ~released;
    if (warp.timeline && released)
      warp.timeline->acquire(released, barrier.gathered);
    else if (barrier.counted >> warp.index & 1)
      barrier.unseen[warp.index] = barrier.arrivals;
  }
  barrier.counted = 0;
  barrier.arrivals.clear();
  if (llvm::none_of(barrier.uncounted, std::identity()))
    barrier.gathered = {};
}

void Block::noteExit(const Actor &actor, LaneMask lanes) {
  Timeline *timeline = actor.warp->timeline.get();
  if (timeline)
    departed.join(timeline->leave(lanes));
  cluster.launch.noteProgress();
  if (!actor.warp->live)
    --liveWarps;
  for (NamedBarrier &barrier : barriers)
    settle(barrier);
  cluster.settleBarrier();
  if (!hasExited())
    return;
  if (!sharedUsers.empty())
    actor.fault("the block exits while its shared memory may still be in use by " +
                sharedUsers.front().describe());
  if (tensorMemory)
    tensorMemory->checkExit(actor);
  if (!timeline)
    return;
  shadow.checkExit(actor, departed);
  for (const GroupHistory &group : groups)
    group.checkExit();
}

} // namespace raddle::emulator
