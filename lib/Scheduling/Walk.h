// Moves from one valid schedule to the next, by reversing two runs that follow each other on a
// unit or in a group. Roles stay as they are.

#ifndef RADDLE_LIB_SCHEDULING_WALK_H
#define RADDLE_LIB_SCHEDULING_WALK_H

#include "Orders.h"

namespace raddle::scheduling {

class Walk {
public:
  /// No schedule on the way has an ii below `low`.
  Walk(const Problem &problem, const Schedule &start, int64_t low);

  const Schedule &get() const { return schedule; }
  /// The turns that can be reversed on a cycle that sets the ii. No other move can lower it.
  llvm::ArrayRef<Edge> getCritical() const { return critical; }
  /// The turn from `step` to the next in its role.
  Edge getTurnAfter(unsigned step);
  /// In the engine's units.
  uint64_t getWorkOfMove() const { return 4 + (data.size() + 2 * runs.nodes()) / 10; }

  /// The schedule with the turn reversed, if that is valid at an ii of at most `most`. Other runs
  /// may lie between the two: `advance` puts the second before them, and else the first goes
  /// behind.
  const Schedule *propose(const Edge &turn, bool advance, int64_t most);
  /// Goes on to the schedule that was just proposed.
  void accept();

private:
  unsigned getGroup(unsigned run) const { return run - runs.first(steps[run]); }
  unsigned getRole(unsigned run) const { return schedule.places[steps[run]].role; }
  void reverseRuns(Orders &moved, unsigned a, unsigned b, bool advance) const;
  void refresh();
  void keepReversible();

  const Problem &problem;
  Runs runs;
  /// By run.
  std::vector<unsigned> steps;
  int64_t low;
  Schedule schedule, proposed;
  Orders orders;
  /// The edges that no order changes, with rings of these depths.
  std::vector<Edge> data;
  std::vector<int64_t> depths;
  std::vector<Edge> critical, proposedCritical;
};

} // namespace raddle::scheduling

#endif // RADDLE_LIB_SCHEDULING_WALK_H
