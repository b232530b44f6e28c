// A loop as a scheduling problem, and the way back from its solution.

#ifndef RADDLE_LIB_DIALECT_AREF_TRANSFORMS_LOOPMODEL_H
#define RADDLE_LIB_DIALECT_AREF_TRANSFORMS_LOOPMODEL_H

#include "Partition.h"

#include "raddle/Dialect/Aref/Transforms/Costs.h"
#include "raddle/Dialect/Aref/Transforms/Schedule.h"
#include "raddle/Scheduling/Problem.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace raddle::aref {

/// With one role, the loader stands for the streams, which need no thread once they have started.
constexpr unsigned kLoaderRole = 0, kMultiplierRole = 1;

/// What a loop may use.
struct LoopBudget {
  Cast cast;
  int64_t groups;
  /// For tiles, in each thread that computes.
  int64_t registers;
  int64_t sharedBytes, columns;
};

/// A step is an op that costs time, with the cheap ops that follow from it. Scalars, generated
/// tiles and broadcasts are in no step: they go with whatever first uses them.
class LoopModel {
public:
  LoopModel(mlir::scf::ForOp loop, const Target &target, LoopBudget budget);

  /// Gives the steps' ops their places. Turns are numbered from `nextTurn`, which moves on.
  void apply(const scheduling::Schedule &schedule, unsigned &nextTurn) const;

  std::vector<mlir::Location> getLocations() const;

  /// It always has a loader. The cast's other roles follow.
  scheduling::Problem problem;
  /// The first role that computes.
  unsigned computer;
  /// Whether steps or groups were merged, or a step hides a dot, which rules out some schedules.
  bool coarse = false;

private:
  struct Step {
    /// The first gives the step its kind.
    llvm::SmallVector<mlir::Operation *> ops;
    Cost cost;
  };
  /// A step, some iterations away.
  using Reach = std::pair<unsigned, int64_t>;

  bool isTransparent(mlir::Operation *op);
  /// The steps that `op` must follow, seen through the ops that are in none.
  llvm::SetVector<Reach> findSources(mlir::Operation *op) const;
  /// The steps that use `value`, seen the same way.
  llvm::SetVector<Reach> findUsers(mlir::Value value) const;

  void formSteps(int64_t leastCycles);
  void addSteps();
  void addDependences();
  void addDependence(unsigned from, unsigned to, int64_t distance);
  void addValues();
  template <typename... Ops>
  bool is(unsigned step) const {
    return mlir::isa<Ops...>(steps[step].ops.front());
  }

  /// The runs of dots in `order` for which each group has the matrix unit to itself.
  llvm::SmallVector<llvm::SmallVector<unsigned>> findSections(const scheduling::Schedule &schedule,
                                                              llvm::ArrayRef<unsigned> order) const;

  /// The same where turns are barriers of the whole block, if such phases keep to the schedule.
  llvm::SmallVector<llvm::SmallVector<unsigned>> findPhases(const scheduling::Schedule &schedule,
                                                            llvm::ArrayRef<unsigned> order) const;
  bool isLoaders(unsigned step) const;
  bool isMultipliers(unsigned step) const;
  /// The shared memory for what `from` would send `to` in another role, if that is little.
  std::optional<int64_t> getCrossingBytes(unsigned from, unsigned to) const;
  /// A stage and an offset for each step, which put those of all roles in one sequence.
  llvm::SmallVector<Time> getTimes(const scheduling::Schedule &schedule,
                                   llvm::ArrayRef<unsigned> placed) const;
  /// Whether `fill` works for a later iteration than its readers.
  bool runsAhead(mlir::Operation *fill) const;

  /// How many iterations the role that computes may have under way.
  int64_t countStages() const;
  /// Keeps the loop's own dots from running across an inner loop or a condition that has others.
  void fenceRegions();
  /// With one role: decides which tiles get a ring in the problem, and leaves room for the others,
  /// which share their memory.
  void planArena();

  mlir::scf::ForOp loop;
  const Target &target;
  Cast cast;
  /// The kernel's fetches that have a role of their own. With one role, the loop's streams that run
  /// ahead, and all that they need.
  llvm::DenseSet<mlir::Operation *> free;
  /// Whether tiles in transit reach shared memory an iteration before they are read.
  bool stagesTransits = false;
  /// The groups that one of the problem stands for, where nothing could keep them apart.
  int64_t together = 1;
  /// Whether every dot only feeds the next iteration's. Their waits then need no steps.
  bool allChained = true;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<Dependence>> incoming;
  llvm::SmallVector<Step, 0> steps;
  llvm::DenseMap<mlir::Operation *, unsigned> stepOf;
  /// For each value of the problem.
  llvm::SmallVector<mlir::Operation *> makers;
  llvm::DenseMap<mlir::Value, bool> generated;
};

} // namespace raddle::aref

#endif // RADDLE_LIB_DIALECT_AREF_TRANSFORMS_LOOPMODEL_H
