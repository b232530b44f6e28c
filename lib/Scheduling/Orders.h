// Who follows whom on each unit and in each group, apart from the times.

#ifndef RADDLE_LIB_SCHEDULING_ORDERS_H
#define RADDLE_LIB_SCHEDULING_ORDERS_H

#include "Timing.h"

namespace raddle::scheduling {

/// A run that has a group or a unit to itself for `cycles`, starting in period `lap`.
struct Turn {
  unsigned run;
  int64_t lap, cycles;
};

/// The cyclic order in which runs take each unit, and each group of each role.
class Orders {
public:
  Orders(const Problem &problem, const Runs &runs, const Schedule &schedule);

  std::vector<Turn> &ofUnit(unsigned unit) { return orders[unit]; }
  std::vector<Turn> &ofGroup(unsigned role, unsigned group) { return orders[firsts[role] + group]; }
  void appendEdges(std::vector<Edge> &edges) const;
  /// For each node, its place among the starts of the schedule.
  llvm::ArrayRef<unsigned> getRanks() const { return ranks; }

private:
  std::vector<unsigned> firsts, ranks;
  std::vector<std::vector<Turn>> orders;
};

/// The edges, and those that keep the orders.
std::vector<Edge> addOrders(std::vector<Edge> edges, const Orders &orders);

} // namespace raddle::scheduling

#endif // RADDLE_LIB_SCHEDULING_ORDERS_H
