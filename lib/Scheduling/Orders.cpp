// Reads the orders off a schedule, and turns them into edges.

#include "Orders.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

namespace raddle::scheduling {

using llvm::ArrayRef;

Orders::Orders(const Problem &problem, const Runs &runs, const Schedule &schedule)
    : firsts{static_cast<unsigned>(problem.units.size())}, ranks(runs.nodes()) {
  for (const Role &role : problem.roles)
    firsts.push_back(firsts.back() + role.groups);
  struct Run {
    int64_t start;
    unsigned step, group;
  };
  std::vector<Run> all;
  for (unsigned step = 0; step < problem.steps.size(); ++step)
    for (unsigned group = 0; group < runs.groups(step); ++group)
      all.push_back({schedule.places[step].starts[group], step, group});
  std::ranges::stable_sort(all, {}, &Run::start);
  for (auto [rank, run] : llvm::enumerate(all)) {
    ranks[runs.get(run.step, run.group)] = rank + 1;
    run.start %= schedule.ii;
  }
  std::ranges::stable_sort(all, {}, &Run::start);
  orders.resize(firsts.back());
  for (auto [offset, index, group] : all) {
    const Step &step = problem.steps[index];
    const Schedule::Place &place = schedule.places[index];
    int64_t lap = place.starts[group] / schedule.ii;
    ofGroup(place.role, group).push_back({runs.get(index, group), lap, step.hold});
    if (step.unit && step.busy)
      ofUnit(*step.unit).push_back({runs.get(index, group), lap, step.busy});
  }
}

void Orders::appendEdges(std::vector<Edge> &edges) const {
  for (ArrayRef<Turn> turns : orders) {
    for (auto [index, turn] : llvm::enumerate(turns)) {
      bool wraps = index + 1 == turns.size();
      const Turn &next = turns[wraps ? 0 : index + 1];
      edges.push_back({turn.run, next.run, turn.cycles, next.lap - turn.lap - wraps, true});
    }
  }
}

std::vector<Edge> addOrders(std::vector<Edge> edges, const Orders &orders) {
  orders.appendEdges(edges);
  // In about the order of time, longest paths settle in a few passes. This is a counting sort.
  std::vector<unsigned> places(orders.getRanks().size() + 1);
  for (const Edge &edge : edges)
    ++places[orders.getRanks()[edge.from] + 1];
  std::partial_sum(places.begin(), places.end(), places.begin());
  std::vector<Edge> sorted(edges.size());
  for (const Edge &edge : edges)
    sorted[places[orders.getRanks()[edge.from]]++] = edge;
  return sorted;
}

} // namespace raddle::scheduling
