// What each lane of a warp knows, and how releases, acquires and fences change that.

#ifndef RADDLE_LIB_EMULATOR_SANITIZER_TIMELINE_H
#define RADDLE_LIB_EMULATOR_SANITIZER_TIMELINE_H

#include "Machine/Ordering.h"
#include "Sanitizer/Clock.h"

#include "llvm/ADT/DenseMap.h"

namespace raddle::emulator {

class Timeline {
public:
  /// A warp's rows. That of wgmma is used only in the first warp of a group.
  /// Each kind of tcgen05 work has two: what is over, and what lies before a fence.
  enum Track : uint8_t {
    Threads,
    Copies,
    BulkReads,
    BulkWrites,
    Wgmmas,
    Mmas,
    FencedMmas,
    TensorLoads,
    FencedTensorLoads,
    TensorStores,
    FencedTensorStores,
    TrackCount
  };

  /// The rows of the tracks lie `stride` apart.
  Timeline(Row first, Row stride, LaneMask wholeWarp)
      : first(first), stride(stride), wholeWarp(wholeWarp), views(1) {
    views.front().lanes = wholeWarp;
  }

  Row getRow(Track track = Threads) const { return first + track * stride; }
  /// The time of an access made now. The next release is the first to cover it.
  Time getTime() const { return time; }
  const Knowledge &getKnown(unsigned lane) const { return findView(lane).known; }
  /// What the last release fences of that scope let the relaxed writes of `lanes` pass on.
  Knowledge getFenced(LaneMask lanes, Scope scope) const;

  /// All that `lanes` know and have done.
  Knowledge release(LaneMask lanes);
  /// The `reached` of such a release, which is all that an exit passes on.
  Clock leave(LaneMask lanes);
  /// As `release` if the ordering says so, or else what a relaxed arrival passes on.
  /// Fences count only if their scope is at least `reach`.
  Knowledge arrive(LaneMask lanes, Ordering ordering, Scope reach);
  /// What a lane's strong write passes on in `scope`: what it fenced, or released at `location`.
  Knowledge write(unsigned lane, const void *location, Ordering ordering, Scope scope);
  void acquire(LaneMask lanes, const Knowledge &news);
  /// As `acquire` if the ordering says so, or else that is left to a later fence.
  void observe(LaneMask lanes, const Knowledge &news, Ordering ordering);
  void synchronize(LaneMask lanes) { acquire(lanes, release(lanes)); }

  void fence(LaneMask lanes, Ordering ordering, bool isSharedOnly);
  void fenceAsyncProxy(LaneMask lanes, bool coversShared, bool coversGlobal);
  void fenceBarrierInit(LaneMask lanes);
  void releaseMaps(LaneMask lanes);
  /// Ends the current time, as a release does.
  Time advance() { return time++; }

private:
  /// A lane's own past is added when it writes, as a fence does not release that of the others.
  struct Fence {
    Knowledge known;
    /// 0 if there has been none.
    Time time = 0;

    bool operator==(const Fence &) const = default;
  };

  /// The state of lanes that have synchronized alike. Most warps have one or two.
  struct View {
    LaneMask lanes = 0;
    Knowledge known, unacquired;
    std::array<Fence, static_cast<size_t>(Scope::None)> fenced;
    /// The last `.sync_restrict` fence and `fence.mbarrier_init`. Both have cluster scope.
    Fence sharedFence;
    Time initFence = 0;
  };

  const View &findView(unsigned lane) const;
  template <typename Change>
  void update(LaneMask lanes, Change change);
  /// Adds the past of `lanes` up to `until`.
  Knowledge addPast(Knowledge known, LaneMask lanes, Time until) const;

  Row first, stride;
  LaneMask wholeWarp;
  Time time = 1;
  std::vector<View> views;
  /// The last release by location, and by scope and lane.
  llvm::DenseMap<std::pair<const void *, unsigned>, Knowledge> released;
};

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_SANITIZER_TIMELINE_H
