// The parts of the protocol verifier. A *channel* is a ring or a rotation of turns.

#ifndef RADDLE_LIB_ANALYSIS_PROTOCOLPARTS_H
#define RADDLE_LIB_ANALYSIS_PROTOCOLPARTS_H

#include "raddle/Analysis/Protocol.h"
#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include <map>

namespace raddle::protocol {

/// Loops are followed until their state repeats, which takes about one iteration for each stage.
constexpr int64_t kMaxIterations = 256;

struct TimedOp {
  mlir::Operation *op;
  int64_t stage;
};

/// The ops of a block in the order in which each step runs them.
struct Timeline {
  Timeline(mlir::Block &block, llvm::function_ref<bool(mlir::Operation *)> keep);

  /// The ops that `step` runs if the loop has `trips` iterations.
  llvm::SmallVector<TimedOp> getStep(int64_t step, int64_t trips) const;

  /// Stages count from 0.
  llvm::SmallVector<TimedOp> ops;
  int64_t lastStage = 0;
};

/// The ring or rotation that `op` itself works on, or null.
mlir::Value getChannel(mlir::Operation *op);
llvm::SetVector<mlir::Value> getChannelsUnder(mlir::Operation *root);
/// The roles that use a channel: a ring's producer first, or a rotation's roles in order.
llvm::SetVector<unsigned> getParties(mlir::Value channel);
/// The bounds and step of a loop, or the condition of an `if`.
mlir::ValueRange getControls(mlir::Operation *op);
/// Whether the groups of the role around `op` run apart, because they take turns.
bool hasSeparateGroups(mlir::Operation *op);

//===--- Values -------------------------------------------------------------------------------===//

bool isArrayWritten(mlir::Value array);
/// Whether two loops or two `if`s run equally, given that all those around them do.
bool haveSameControl(mlir::Operation *a, mlir::Operation *b);
mlir::LogicalResult checkMulticast(aref::ParallelOp parallel);

//===--- Borrows ------------------------------------------------------------------------------===//

/// Slots are filled in order, so one that is consumed before an older one is not yet of use. This
/// holds the most such slots that a ring can have after an `aref.consumed`, a loop or an `if`.
using EarlyReleases = llvm::DenseMap<std::pair<mlir::Operation *, mlir::Value>, int64_t>;

mlir::LogicalResult checkBorrows(mlir::Block &role, EarlyReleases &early);

//===--- The tree that the roles share --------------------------------------------------------===//

struct JointStep;

/// A loop's body, an arm of an `if`, or the whole of the roles, in each role that takes part.
struct JointBody {
  /// By role. These hold only the ops that wait or signal, and those around them.
  std::map<unsigned, Timeline> timelines;
  /// The step that each op belongs to, unless it works on a channel itself.
  llvm::DenseMap<mlir::Operation *, std::shared_ptr<JointStep>> steps;
};

/// What all groups of some roles do together: a loop, an `if`, or an op that joins the groups.
struct JointStep {
  std::map<unsigned, mlir::Operation *> ops;
  llvm::SetVector<mlir::Value> channels;
  std::vector<JointBody> bodies;
};

/// Pairs the loops and `if`s of the roles, and checks that every body is balanced.
mlir::FailureOr<JointBody> matchRoles(aref::ParallelOp parallel);

mlir::LogicalResult checkLiveness(aref::ParallelOp parallel, const JointBody &root,
                                  const EarlyReleases &early);

} // namespace raddle::protocol

#endif // RADDLE_LIB_ANALYSIS_PROTOCOLPARTS_H
