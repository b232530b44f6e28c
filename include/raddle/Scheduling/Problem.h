// A loop to be scheduled, in cycles, registers and bytes, and its schedule. There is no IR here.
//
// Iteration n of a step starts `n * ii` cycles after iteration 0. A step runs once in each group of
// its role. The groups run one body, so they have the same stages and the same order of steps, but
// each has its own times.

#ifndef RADDLE_SCHEDULING_PROBLEM_H
#define RADDLE_SCHEDULING_PROBLEM_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace raddle::scheduling {

struct Role {
  std::string name;
  int64_t groups = 1;
  /// What each thread has for the values and the resident registers of the role's steps.
  int64_t registers = 0;
  /// How many stages its steps may span. A role without a limit only feeds rings: it has no stages
  /// and no order, and runs as far ahead as they let it. Its steps still hold its groups.
  std::optional<int64_t> stages;

  bool operator==(const Role &) const = default;
};

/// The choices for one step that are already made.
struct Pins {
  std::optional<unsigned> role;
  std::optional<int64_t> stage;
  /// For each group, or empty. They need a pinned `ii`.
  std::vector<int64_t> starts;

  bool operator==(const Pins &) const = default;
};

struct Step {
  std::string name;
  /// The roles that may run it. All have equally many groups.
  std::vector<unsigned> roles;
  /// Each group's run has the unit, which all groups and roles share, for `busy` cycles.
  std::optional<unsigned> unit;
  int64_t busy = 0;
  /// The cycles for which its group starts nothing else; at least 1.
  int64_t hold = 1;
  /// The registers that it keeps for the whole loop.
  int64_t resident = 0;
  /// Whether it should come as late in its role's order as it can, all else being equal.
  bool late = false;
  Pins pins;

  bool operator==(const Step &) const = default;
};

/// `to` starts at least `latency` cycles after the run of `from` that is `distance` iterations
/// earlier.
struct Dependence {
  unsigned from = 0, to = 0;
  int64_t latency = 0, distance = 0;
  /// Whether each group waits for all groups, as it does if the roles differ, or only for itself.
  bool joint = false;
  /// Whether both must have one stage. They then have one role too.
  bool sameStage = false;
  /// The cycles added if the roles differ. Without it they must not.
  std::optional<int64_t> crossing;
  /// The shared memory taken if they differ.
  int64_t crossingBytes = 0;
  /// Whether the latency is a guess, so that cycles to spare here are worth having.
  bool wantsSlack = false;

  bool operator==(const Dependence &) const = default;
};

/// A tile that takes room from the start of `producer` until its last use ends.
struct Value {
  struct Use {
    unsigned step = 0;
    int64_t distance = 0;
    /// The cycles from the step's start until it no longer needs a ring's slot.
    int64_t duration = 0;

    bool operator==(const Use &) const = default;
  };

  std::string name;
  unsigned producer = 0;
  std::vector<Use> uses;
  /// A tile in registers has one copy: each use starts no later than the next iteration's producer.
  /// It counts in its producer's role, and a step may put its results in the registers of the
  /// values that it is the last to use. A use in another role takes it at once, into a buffer
  /// that has one copy too.
  int64_t registers = 0;
  /// A tile in shared memory has a ring of slots of this size instead. A slot is taken from the
  /// first group's start of the producer until the last group's last use has ended.
  int64_t bytes = 0;
  /// The pinned number of slots.
  std::optional<int64_t> depth;
  /// Whether the ring is in tensor memory, and not in shared memory.
  bool inTensorMemory = false;

  bool operator==(const Value &) const = default;
};

struct Problem {
  std::vector<std::string> units;
  std::vector<Role> roles;
  std::vector<Step> steps;
  std::vector<Dependence> dependences;
  std::vector<Value> values;
  /// For all rings and crossings, but the rings in tensor memory.
  int64_t sharedBytes = 0;
  int64_t tensorBytes = 0;
  /// The pinned initiation interval.
  std::optional<int64_t> ii;

  bool operator==(const Problem &) const = default;
};

struct Schedule {
  struct Place {
    unsigned role = 0;
    /// The least in each role is 0.
    int64_t stage = 0;
    /// For each group, and not negative. In one group, `start - stage * ii` lies within less than
    /// `ii` for all steps, and sorting by it gives the role's order. For one step these rise from
    /// group to group, by at most `ii` in all, so the groups come to it in rotation.
    std::vector<int64_t> starts;
  };

  int64_t ii = 0;
  /// For each step.
  std::vector<Place> places;
  /// For each value, the slots of its ring; 0 if it is in registers. Unless they are pinned, the
  /// solver gives the fewest that the starts need, and more are valid while they fit.
  std::vector<int64_t> depths;
};

} // namespace raddle::scheduling

#endif // RADDLE_SCHEDULING_PROBLEM_H
