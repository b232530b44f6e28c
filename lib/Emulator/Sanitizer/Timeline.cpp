// The release and acquire patterns of the memory consistency model.

#include "Sanitizer/Timeline.h"

#include "llvm/ADT/STLExtras.h"

namespace raddle::emulator {

const Timeline::View &Timeline::findView(unsigned lane) const {
  return *llvm::find_if(views, [&](const View &view) { return view.lanes >> lane & 1; });
}

template <typename Change>
void Timeline::update(LaneMask lanes, Change change) {
  for (size_t index = 0, count = views.size(); index < count; ++index) {
    LaneMask inside = views[index].lanes & lanes, outside = views[index].lanes & ~lanes;
    if (!inside)
      continue;
    if (outside) {
      views.push_back(views[index]);
      views.back().lanes = outside;
      views[index].lanes = inside;
    }
    change(views[index]);
  }
  for (View &view : views) {
    if (!(view.lanes & lanes))
      continue;
    for (View &twin : views)
      if (&twin != &view && twin.lanes && twin.known == view.known &&
          twin.unacquired == view.unacquired && twin.fenced == view.fenced)
        view.lanes |= std::exchange(twin.lanes, 0);
  }
  llvm::erase_if(views, [](const View &view) { return !view.lanes; });
}

Knowledge Timeline::snapshot(const View &view, LaneMask lanes) const {
  Knowledge result = view.known;
  Clock whole(getRow(), allLanes, time);
  result.reached.join(whole);
  result.ordered.join(lanes == allLanes ? whole : Clock(getRow(), lanes, time));
  return result;
}

Knowledge Timeline::release(LaneMask lanes) {
  Knowledge result = snapshot(findView(std::countr_zero(lanes)), lanes);
  for (const View &view : views)
    if (view.lanes & lanes)
      result.join(view.known);
  ++time;
  return result;
}

Knowledge Timeline::arrive(LaneMask lanes, Ordering ordering) {
  Knowledge result = release(lanes);
  if (!ordering.releases)
    result = {result.reached};
  for (const View &view : views)
    if (view.lanes & lanes)
      for (const Knowledge &fenced : view.fenced)
        result.join(fenced);
  return result;
}

void Timeline::acquire(LaneMask lanes, const Knowledge &news) {
  update(lanes, [&](View &view) { view.known.join(news); });
}

void Timeline::observe(LaneMask lanes, const Knowledge &news, Ordering ordering) {
  if (ordering.acquires)
    return acquire(lanes, news);
  update(lanes, [&](View &view) {
    view.known.reached.join(news.reached);
    view.unacquired.join(news);
  });
}

void Timeline::fence(LaneMask lanes, Ordering ordering) {
  update(lanes, [&](View &view) {
    if (ordering.acquires)
      view.known.join(std::exchange(view.unacquired, {}));
    if (ordering.releases)
      view.fenced[static_cast<size_t>(ordering.scope)] = snapshot(view, view.lanes);
  });
  ++time;
}

// The fence may stand anywhere on the path from the store to the asynchronous access.
void Timeline::fenceAsyncProxy(LaneMask lanes, bool coversShared, bool coversGlobal) {
  update(lanes, [&](View &view) {
    Clock before = snapshot(view, view.lanes).ordered;
    if (coversShared)
      view.known.sharedFenced.join(before);
    if (coversGlobal)
      view.known.globalFenced.join(before);
  });
  ++time;
}

void Timeline::fenceBarrierInit(LaneMask lanes) {
  update(lanes, [&](View &view) {
    view.fenced[static_cast<size_t>(Scope::Cluster)].initFenced.join({getRow(), view.lanes, time});
  });
  ++time;
}

} // namespace raddle::emulator
