// What the compiler decided for one variant of a kernel, and what the assembler made of it.

#ifndef RADDLE_COMPILER_REPORT_H
#define RADDLE_COMPILER_REPORT_H

#include "raddle/Compiler/Mapping.h"

#include <set>
#include <string>
#include <vector>

namespace raddle {

struct Report {
  /// A line of the user's source. Its number is 0 if it is not known.
  struct Line {
    std::string file;
    unsigned number = 0;
    auto operator<=>(const Line &) const = default;
  };
  struct Fallback {
    Line line;
    std::string reason;
    bool operator==(const Fallback &) const = default;
  };
  /// A reason why the kernel is slow.
  struct Finding {
    Line line;
    std::string kind, message, remedy;
    int64_t size = 1;
    std::string unit = "place in the code";
    /// If not, the size is counted.
    bool isModelled = false;
  };
  struct Role {
    int64_t groups, registers;
    /// Whether all it does is to fill rings from global memory.
    bool loads;
    /// Whether all it does is to start dots.
    bool multiplies = false;
  };
  struct Ring {
    Line line;
    int64_t producer;
    std::vector<int64_t> consumers;
    /// `bytes` counts all slots.
    int64_t depth, bytes;
    bool multicast;
    /// What a slot holds, such as "128x64xf16".
    std::vector<std::string> tiles;
    /// Of tensor memory, for all slots.
    int64_t columns = 0;
  };
  /// An op that costs time, in a loop's schedule.
  struct Step {
    Line line;
    unsigned role, stage, order;
    std::optional<unsigned> turn;
    std::string name;
  };
  /// One group's run of one of the solver's steps, in the steady state.
  struct Run {
    std::string step, unit;
    Line line;
    unsigned role;
    int64_t group, stage;
    /// From when the first group that computes begins the iteration. Loads start before that.
    int64_t start;
    /// For how long it has its unit and its group, and when its result comes.
    int64_t busy, hold, latency;
  };
  struct Unit {
    std::string name;
    /// In an iteration of all groups.
    int64_t busy;
  };
  /// How a loop got its schedule. Only a finished search is sure to give the optimum.
  enum class Origin : uint8_t { Unsolved, Solved, WorkLimit, Pinned, Seeded, Narrowed };
  /// An innermost loop with a dot. Cycles are modelled, not measured.
  struct Loop {
    Line line;
    int64_t ii = 0;
    /// From units and recurrences, and which of them sets it.
    int64_t lowerBound = 0;
    std::string limit;
    /// No schedule has a lower `ii` than this. It is at least the lower bound.
    int64_t proven = 0;
    Origin origin = Origin::Unsolved;
    double solverSeconds = 0;
    /// Those that the loop uses.
    std::vector<Unit> units;
    std::vector<Step> steps;
    /// Empty unless the solver made the schedule. It goes by role, then by the role's order of
    /// steps, then by group.
    std::vector<Run> timeline;
    /// A whole mapping for each optimal schedule that was asked for.
    std::vector<Mapping> optima;

    /// Such as "the matrix unit".
    std::string describeLimit() const;
    /// Whether the schedule is optimal, or else how far off it may be and why.
    std::string describeGap() const;
    /// The runs of each step, one for each group.
    std::vector<llvm::ArrayRef<Run>> getRunsByStep() const;
  };

  std::string kernel, target;
  /// Where the kernel starts, and all lines that it has code from.
  Line line;
  std::set<Line> lines;
  /// A mapping that pins the choices made.
  Mapping mapping;
  /// Whether the two blocks of a cluster multiply as one.
  bool paired = false;
  int64_t threads = 0, sharedBytes = 0;
  /// What the target has for a block.
  int64_t sharedLimit = 0, registerLimit = 0;
  std::vector<Role> roles;
  std::vector<Ring> rings;
  std::vector<Loop> loops;
  std::vector<Fallback> fallbacks;

  /// From the assembler: the registers at entry, and its warnings about performance.
  int64_t registers = 0, spillBytes = 0;
  std::vector<std::string> assemblerMessages;

  /// Such as "12", or "helper.py:12" outside the kernel's file.
  std::string describe(const Line &place) const;
  std::string describeGrid() const;
  std::vector<Finding> getFindings() const;

  /// Of the three forms, only this holds a time, and so differs from one compile to the next.
  llvm::json::Value toJSON() const;
  /// The schedule, for a reader.
  std::string toText() const;
  /// A page that needs no other file. `read` gives the text of a source file, or none.
  std::string toHTML(llvm::function_ref<std::string(llvm::StringRef file)> read) const;
};

} // namespace raddle

#endif // RADDLE_COMPILER_REPORT_H
