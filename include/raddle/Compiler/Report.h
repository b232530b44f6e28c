// What the compiler decided for one variant of a kernel, and what the assembler made of it.

#ifndef RADDLE_COMPILER_REPORT_H
#define RADDLE_COMPILER_REPORT_H

#include "raddle/Compiler/Mapping.h"

#include <string>
#include <vector>

namespace raddle {

struct Report {
  struct Fallback {
    unsigned line;
    std::string reason;
    bool operator==(const Fallback &) const = default;
  };
  struct Role {
    int64_t groups, registers;
  };
  struct Ring {
    unsigned line;
    int64_t producer;
    std::vector<int64_t> consumers;
    /// `bytes` counts all slots.
    int64_t depth, bytes;
    bool multicast;
  };
  /// An op that costs time, in a loop's schedule.
  struct Step {
    unsigned line, role, stage, order;
    std::optional<unsigned> turn;
    std::string name;
  };
  /// An innermost loop with a dot. Cycles are modelled, not measured.
  struct Loop {
    unsigned line;
    int64_t ii, lowerBound;
    std::vector<Step> steps;
  };

  std::string kernel, target;
  /// A mapping that pins the choices made.
  Mapping mapping;
  int64_t threads = 0, sharedBytes = 0;
  std::vector<Role> roles;
  std::vector<Ring> rings;
  std::vector<Loop> loops;
  std::vector<Fallback> fallbacks;

  /// From the assembler: the registers at entry, and its warnings about performance.
  int64_t registers = 0, spillBytes = 0;
  std::vector<std::string> assemblerMessages;

  llvm::json::Value toJSON() const;
  /// Prints the schedule for a reader.
  void explain(llvm::raw_ostream &out) const;
};

} // namespace raddle

#endif // RADDLE_COMPILER_REPORT_H
