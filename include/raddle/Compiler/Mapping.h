// The choices about speed. The compiler makes those that are left open.

#ifndef RADDLE_COMPILER_MAPPING_H
#define RADDLE_COMPILER_MAPPING_H

#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"

#include <optional>

namespace raddle {

struct Mapping {
  /// The warp groups that share each tile. Alone among these, it can change how a sum rounds.
  std::optional<unsigned> groups;
  /// The slots of the rings that a loop fills from global memory.
  std::optional<unsigned> stages;
  /// The blocks in a cluster.
  std::optional<unsigned> cluster;
  /// The grid's tiles are visited in bands of this many rows, a column at a time.
  std::optional<unsigned> order;
  /// Whether a block stays on its processor and takes one tile after another.
  std::optional<bool> persistent;
  /// Whether loads have a role of their own.
  std::optional<bool> specialize;
  /// The budget of each thread that computes.
  std::optional<unsigned> registers;
  /// Whether a dot takes A from the registers that it was computed in.
  std::optional<bool> registerOperands;

  /// Whether the solver schedules loops. If not, they run in program order.
  std::optional<bool> solve;
  /// The registers that the solver leaves unused, beyond the target's reserve.
  std::optional<unsigned> reserve;
  /// The solver's limit of work for each loop.
  std::optional<unsigned> work;
  /// How many distinct optimal schedules of each loop the report lists, at most.
  std::optional<unsigned> optima;
  /// Picks a valid schedule at random, for tests.
  std::optional<unsigned> seed;
  /// How many roles the solver may divide the work of threads among.
  std::optional<unsigned> computeRoles;
  /// A JSON list with the pinned parts of each solved loop's schedule, the hottest loop first.
  std::optional<std::string> loops;

  /// Of the JSON form. Every release reads all earlier ones, and a mapping that names none is of 1.
  static constexpr int64_t kVersion = 1;

  /// Reads a JSON object with these keys, and `version`.
  static llvm::Expected<Mapping> parse(llvm::StringRef json);
  /// The same from a file, which errors name.
  static llvm::Expected<Mapping> read(llvm::StringRef path);
  llvm::json::Value toJSON() const;
  /// The JSON as a file for people to edit, with a line for each key and each pinned step.
  std::string toText() const;
};

} // namespace raddle

#endif // RADDLE_COMPILER_MAPPING_H
