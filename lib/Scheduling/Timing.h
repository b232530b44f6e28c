// Finds the times of a schedule whose roles, stages and orders are chosen. That takes no search.

#ifndef RADDLE_LIB_SCHEDULING_TIMING_H
#define RADDLE_LIB_SCHEDULING_TIMING_H

#include "raddle/Scheduling/Problem.h"

#include "llvm/ADT/ArrayRef.h"

namespace raddle::scheduling {

/// Numbers the runs of steps from 1. Node 0 is the time 0.
class Runs {
public:
  explicit Runs(const Problem &problem);

  unsigned get(unsigned step, unsigned group) const { return firsts[step] + group; }
  unsigned first(unsigned step) const { return firsts[step]; }
  unsigned last(unsigned step) const { return firsts[step + 1] - 1; }
  unsigned groups(unsigned step) const { return firsts[step + 1] - firsts[step]; }
  unsigned nodes() const { return firsts.back(); }

private:
  std::vector<unsigned> firsts;
};

/// `to` is at least `cycles + periods * ii` after `from`.
struct Edge {
  unsigned from, to;
  int64_t cycles, periods;
  /// Whether it comes from an order, which could be the other way round.
  bool isTurn = false;
};

/// The least times from 0 up that keep the edges, if there are any. If not, `cycle` gets some edges
/// that cannot all be kept.
std::optional<std::vector<int64_t>> findTimes(unsigned nodes, llvm::ArrayRef<Edge> edges,
                                              int64_t ii, std::vector<Edge> *cycle = nullptr);

/// The least ii from `low` to `high` at which the edges can be kept, if there is one. `critical`
/// gets a cycle that rules out all below it, or nothing if it is `low`.
std::optional<int64_t> findLeastII(unsigned nodes, llvm::ArrayRef<Edge> edges, int64_t low,
                                   int64_t high, std::vector<Edge> *critical = nullptr);

/// Appends the edges that put `to` after `from`: group by group, or all groups after all.
void appendEdges(std::vector<Edge> &edges, const Runs &runs, unsigned from, unsigned to, bool joint,
                 int64_t cycles, int64_t periods);

/// The edges that hold whatever is chosen: rotation and pinned starts.
std::vector<Edge> getFixedEdges(const Problem &problem, const Runs &runs);

/// Those, and the edges of dependences and values under the schedule's roles and depths.
std::vector<Edge> getEdgesOfData(const Problem &problem, const Runs &runs, const Schedule &schedule,
                                 llvm::ArrayRef<int64_t> slack = {});

/// Gives the schedule the earliest times at `ii` that keep the edges, if there are any.
bool applyEdges(const Problem &problem, const Runs &runs, Schedule &schedule,
                llvm::ArrayRef<Edge> edges, int64_t ii);

/// Gives the steps stages that fit their starts, if it can. Each body starts as early as it may.
bool assignStages(const Problem &problem, Schedule &schedule);

/// Hands out the spare memory a slot at a time, to each ring in turn.
void deepenRings(const Problem &problem, Schedule &schedule);

/// An ii at which there is a schedule if there is one at any.
int64_t getCeiling(const Problem &problem);

/// Gives each ring the fewest slots that the starts need, or its pinned number.
void fitRings(const Problem &problem, Schedule &schedule);

/// The earliest times at `ii` for the choices of a valid schedule, at which each dependence has its
/// `slack`.
std::optional<Schedule> retime(const Problem &problem, const Schedule &schedule,
                               llvm::ArrayRef<int64_t> slack, int64_t ii);

/// The choices of a valid schedule at their least ii, with the rings as deep as that needs and as
/// shared memory allows.
Schedule compact(const Problem &problem, const Schedule &schedule);

/// A valid schedule that is found without a solver, if that way finds one. No ii is below `low`.
std::optional<Schedule> scheduleGreedily(const Problem &problem, int64_t low);

} // namespace raddle::scheduling

#endif // RADDLE_LIB_SCHEDULING_TIMING_H
