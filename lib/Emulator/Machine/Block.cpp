// A block's start, its named barriers, and its end.

#include "Machine/Cluster.h"

namespace raddle::emulator {

Block::Block(Cluster &cluster, unsigned rank) : cluster(cluster), rank(rank) {
  const Launch &launch = cluster.launch;
  Dim3 inner = launch.cluster.unflatten(rank);
  position = {cluster.position.x * launch.cluster.x + inner.x,
              cluster.position.y * launch.cluster.y + inner.y,
              cluster.position.z * launch.cluster.z + inner.z};
  shared.resize(launch.kernel.dynamicSharedStart + launch.dynamicSharedBytes);
  fillWithPoison(shared.data(), shared.size());
  if (launch.options.sanitize)
    shadow.resize(shared.size());
  for (; uint64_t{liveWarps} * warpSize < launch.block.volume(); ++liveWarps)
    warps.emplace_back(*this, liveWarps);
}

void Block::settle(NamedBarrier &barrier) {
  cluster.noteSynchronization();
  for (const Warp &warp : warps) {
    LaneMask &lanes = barrier.uncounted[warp.index];
    if (lanes && !(warp.live & ~lanes)) {
      lanes = 0;
      barrier.arrivedThreads += warpSize;
    }
  }
  uint32_t expected = barrier.expectedThreads ? barrier.expectedThreads : liveWarps * warpSize;
  if (!barrier.arrivedThreads || barrier.arrivedThreads < expected)
    return;
  for (const auto &deliver : barrier.onRelease)
    deliver(barrier);
  barrier.onRelease.clear();
  barrier.arrivedThreads = barrier.votes = barrier.trueVotes = 0;
  for (const Warp &warp : warps)
    barrier.held[warp.index] &= barrier.uncounted[warp.index];
}

void Block::noteExit(const Actor &actor) {
  cluster.launch.noteProgress();
  if (!actor.warp->live)
    --liveWarps;
  for (NamedBarrier &barrier : barriers)
    settle(barrier);
  cluster.settleBarrier();
  if (hasExited() && !sharedUsers.empty())
    actor.fault("the block exits while its shared memory is still in use by " +
                sharedUsers.front().describe());
}

} // namespace raddle::emulator
