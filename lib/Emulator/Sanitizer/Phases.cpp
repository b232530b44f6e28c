// Checks that every use of an mbarrier meets the same phase in whatever order warps run.

#include "Sanitizer/Phases.h"

#include "Machine/Cluster.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace raddle::emulator {

Phases::Phases(const Actor &actor, Row row, std::string name)
    : initialiser(actor), row(row), name(std::move(name)) {}

// The ISA wants a successful wait for each phase before any arrival in the next.
void Phases::contribute(const Actor &actor, const Knowledge &known) {
  if (!known.reached.knows(row, completed))
    actor.fault(formatv("phase {0} of {1} is added to, but no wait orders that after the end of "
                        "phase {2} at {3}",
                        completed, name, completed - 1, completer.describe()));
  gathered.join(known);
}

// A wait tells only this phase from the one before, so it must not be left for later.
void Phases::complete(const Actor &actor) {
  for (const EventRef &wait : waits)
    if (!gathered.reached.knows(wait->row, wait->time))
      return actor.fault(
          formatv("a waiter can fall a lap behind: nothing orders {0} before the end "
                  "of phase {1} of {2}",
                  wait->describe(actor.warp->launch.kernel), completed, name));
  waits.clear();
  gathered.learn(row, allLanes, ++completed);
  published = gathered;
  completer = actor;
}

void Phases::pass(Warp &warp, LaneMask lanes, Ordering ordering, bool usesParity) {
  Timeline &timeline = *warp.timeline;
  if (usesParity && completed > 1 && !timeline.release(warp.live).reached.knows(row, completed - 1))
    return warp.fault(formatv("a waiter can run a lap ahead: its wait for phase {0} of {1} also "
                              "passes during phase {2}, and nothing orders it after that",
                              completed - 1, name, completed - 2));
  llvm::erase_if(waits, [&](const EventRef &wait) { return wait->row == timeline.getRow(); });
  waits.push_back(llvm::makeIntrusiveRefCnt<Event>(warp.actor(), Access::Read, Route::Barrier));
  timeline.observe(lanes, published, ordering);
}

} // namespace raddle::emulator
