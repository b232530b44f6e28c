// Reverses turns in the orders of a schedule, and finds the times and stages that follow.

#include "Walk.h"

#include "raddle/Scheduling/Solver.h"

#include "llvm/ADT/STLExtras.h"

using namespace raddle::scheduling;

static auto find(std::vector<Turn> &turns, unsigned run) {
  return std::ranges::find(turns, run, &Turn::run);
}

/// Puts `b` before the last turn of `a` that it follows.
static void reverse(std::vector<Turn> &turns, unsigned a, unsigned b, bool advance) {
  // The order is cyclic, so it may as well start with `a`.
  auto first = find(turns, a);
  for (Turn &turn : llvm::make_range(turns.begin(), first))
    --turn.lap;
  std::rotate(turns.begin(), first, turns.end());
  auto second = find(turns, b);
  std::rotate(turns.begin(), advance ? second : turns.begin() + 1, second + 1);
}

Walk::Walk(const Problem &problem, const Schedule &start, int64_t low)
    : problem(problem), runs(problem), steps(runs.nodes()), low(low), schedule(start),
      proposed(start), orders(problem, runs, start) {
  for (unsigned step = 0; step < problem.steps.size(); ++step)
    std::fill_n(steps.begin() + runs.first(step), runs.groups(step), step);
  refresh();
  findLeastII(runs.nodes(), addOrders(data, orders), low, start.ii, &critical);
  keepReversible();
}

Edge Walk::getTurnAfter(unsigned step) {
  std::vector<Turn> &turns = orders.ofGroup(schedule.places[step].role, 0);
  size_t next = (find(turns, runs.first(step)) - turns.begin() + 1) % turns.size();
  return {runs.first(step), turns[next].run, 0, 0};
}

const Schedule *Walk::propose(const Edge &turn, bool advance, int64_t most) {
  if (turn.from == turn.to)
    return nullptr;
  Orders moved = orders;
  reverseRuns(moved, turn.from, turn.to, advance);
  std::vector<Edge> edges = addOrders(data, moved);
  std::optional<int64_t> ii = findLeastII(runs.nodes(), edges, low, most, &proposedCritical);
  unsigned role = getRole(turn.from);
  bool valid = ii && applyEdges(problem, runs, proposed, edges, *ii) &&
               countRegisters(problem, proposed, role) <= problem.roles[role].registers &&
               assignStages(problem, proposed);
  return valid ? &proposed : nullptr;
}

void Walk::accept() {
  std::swap(schedule, proposed);
  std::swap(critical, proposedCritical);
  refresh();
  keepReversible();
}

void Walk::reverseRuns(Orders &moved, unsigned a, unsigned b, bool advance) const {
  const Step &first = problem.steps[steps[a]], &second = problem.steps[steps[b]];
  bool shareUnit = first.unit && first.unit == second.unit && first.busy && second.busy;
  if (getRole(a) != getRole(b) || getGroup(a) != getGroup(b))
    return reverse(moved.ofUnit(*first.unit), a, b, advance);
  // All groups have one order.
  for (unsigned group = 0; group < runs.groups(steps[a]); ++group) {
    unsigned from = runs.get(steps[a], group), to = runs.get(steps[b], group);
    reverse(moved.ofGroup(getRole(a), group), from, to, advance);
    if (shareUnit)
      reverse(moved.ofUnit(*first.unit), from, to, advance);
  }
}

/// The rings get all the room there is, so that they hold back no move.
void Walk::refresh() {
  proposed.depths = schedule.depths;
  deepenRings(problem, proposed);
  if (data.empty() || proposed.depths != depths)
    data = getEdgesOfData(problem, runs, proposed);
  depths = proposed.depths;
  orders = Orders(problem, runs, schedule);
}

void Walk::keepReversible() {
  llvm::erase_if(critical, [&](const Edge &edge) {
    return !edge.isTurn || steps[edge.from] == steps[edge.to];
  });
}
