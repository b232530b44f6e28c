// What -aref-solve found, for reports.

#ifndef RADDLE_DIALECT_AREF_TRANSFORMS_SOLVE_H
#define RADDLE_DIALECT_AREF_TRANSFORMS_SOLVE_H

#include "raddle/Scheduling/Solver.h"

#include "mlir/Pass/Pass.h"
#include "llvm/Support/JSON.h"

namespace raddle::aref {

struct SolvedLoop {
  /// The loop lives until the kernel is specialized.
  mlir::Operation *loop;
  scheduling::Problem problem;
  scheduling::Solution solution;
  /// For each step, where its costliest op is in the source.
  std::vector<mlir::Location> locations;
  /// Its place in a mapping's `loops`, where loops that got no schedule count too.
  size_t index;
  /// Whether the mapping had pins for it.
  bool pinned;
  /// Whether the problem has merged steps, or fewer registers than there are.
  bool narrowed;
  /// Whether the problem's first role, which loads, is one of the kernel's.
  bool hasLoader;
};

/// What all compiles of one kernel have put into one of its loops.
struct LoopEffort {
  scheduling::Solver solver;
  double seconds = 0;

  /// Runs `work`, and adds its time.
  void spend(llvm::function_ref<void()> work);
};

/// The greatest period of one loop at which a compile is of use.
struct Cutoff {
  size_t index;
  int64_t ii;
};

/// What one run of the pass shares with its caller. Loops are in the order of a mapping's `loops`.
struct Solving {
  /// It grows to the number of loops.
  std::vector<LoopEffort> &efforts;
  std::optional<Cutoff> cutoff;
  std::vector<SolvedLoop> solved;
};

std::unique_ptr<mlir::Pass> createArefSolvePass(Solving &solving);

/// An entry of a mapping's `loops` that pins all of `schedule`.
llvm::json::Value getPins(const scheduling::Problem &problem, const scheduling::Schedule &schedule);

} // namespace raddle::aref

#endif // RADDLE_DIALECT_AREF_TRANSFORMS_SOLVE_H
