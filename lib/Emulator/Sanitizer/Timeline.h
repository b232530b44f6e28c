// What each lane of a warp knows, and how releases, acquires and fences change that.

#ifndef RADDLE_LIB_EMULATOR_SANITIZER_TIMELINE_H
#define RADDLE_LIB_EMULATOR_SANITIZER_TIMELINE_H

#include "Machine/Ordering.h"
#include "Sanitizer/Clock.h"

namespace raddle::emulator {

class Timeline {
public:
  /// A warp's rows. That of wgmma is used only in the first warp of a group.
  enum Track : uint8_t { Threads, Copies, BulkReads, BulkWrites, Wgmmas, TrackCount };

  /// The rows of the tracks lie `stride` apart.
  Timeline(Row first, Row stride) : first(first), stride(stride), views(1) {}

  Row getRow(Track track = Threads) const { return first + track * stride; }
  /// The time of an access made now. The next release is the first to cover it.
  Time getTime() const { return time; }
  const Knowledge &getKnown(unsigned lane) const { return findView(lane).known; }
  /// What a lane's last release fence of that scope lets its relaxed writes pass on.
  const Knowledge &getFenced(unsigned lane, Scope scope) const {
    return findView(lane).fenced[static_cast<size_t>(scope)];
  }

  /// All that `lanes` know and have done.
  Knowledge release(LaneMask lanes);
  /// As `release` if the ordering says so, or else what a relaxed arrival passes on.
  Knowledge arrive(LaneMask lanes, Ordering ordering);
  void acquire(LaneMask lanes, const Knowledge &news);
  /// As `acquire` if the ordering says so, or else that is left to a later fence.
  void observe(LaneMask lanes, const Knowledge &news, Ordering ordering);
  void synchronize(LaneMask lanes) { acquire(lanes, release(lanes)); }

  void fence(LaneMask lanes, Ordering ordering);
  void fenceAsyncProxy(LaneMask lanes, bool coversShared, bool coversGlobal);
  void fenceBarrierInit(LaneMask lanes);

private:
  /// The state of lanes that have synchronized alike. Most warps have one or two.
  struct View {
    LaneMask lanes = allLanes;
    Knowledge known, unacquired;
    std::array<Knowledge, static_cast<size_t>(Scope::None)> fenced;
  };

  const View &findView(unsigned lane) const;
  template <typename Change>
  void update(LaneMask lanes, Change change);
  /// What the view's lanes know, and their own past.
  Knowledge snapshot(const View &view, LaneMask lanes) const;

  Row first, stride;
  Time time = 1;
  std::vector<View> views;
};

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_SANITIZER_TIMELINE_H
