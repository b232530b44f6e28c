// The parts of -aref-solve and -aref-schedule: who does each op, when, and with what registers.

#ifndef RADDLE_LIB_DIALECT_AREF_TRANSFORMS_PARTITION_H
#define RADDLE_LIB_DIALECT_AREF_TRANSFORMS_PARTITION_H

#include "raddle/Dialect/Aref/Transforms/Schedule.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::aref {

/// The fetches that a role of their own could make. A scalar taken from a tile exists only in that
/// tile's role, and so must what depends on it.
llvm::DenseSet<mlir::Operation *> findFreeFetches(mlir::func::FuncOp kernel);

/// The roles that the compiler gives a kernel, in this order. All but those that compute have one
/// group.
struct Cast {
  /// Whether there is one that fetches, and one that starts the dots in tensor memory.
  bool loads = false, multiplies = false;
  unsigned computers = 1;

  static Cast choose(mlir::func::FuncOp kernel, const Target &target);
  unsigned getFirstComputer() const { return loads + multiplies; }
  /// Lists the roles on the kernel, and gives the dots theirs.
  void write(mlir::func::FuncOp kernel, int64_t groups) const;
};

/// Gives the kernel its roles and each op that needs one a role, and routes through shared memory
/// the tiles that then pass between roles.
mlir::LogicalResult assignRoles(mlir::func::FuncOp kernel, int64_t groups, const Target &target);

/// Lets the fetch's role, of `groups`, compute the indices of its rows itself where they come from
/// arrays that are not written. It then waits for no other role before it copies.
void computeRowsInRole(tilegpu::FetchOp fetch, int64_t groups, const Target &target);
/// Whether all that `op` computes is the indices of fetches' rows.
bool servesFetch(mlir::Operation *op);

/// Whether `loop` is one of the program's, and holds no other but those that only compute scalars.
bool isInnermost(mlir::scf::ForOp loop);

/// Gives each op a stage, and an order that no other op of its block has.
mlir::LogicalResult assignTimes(mlir::func::FuncOp kernel, const Target &target);

/// With one role: the streams of `loop` that can run ahead, and the ops of its body that they need.
llvm::DenseSet<mlir::Operation *> findLead(mlir::scf::ForOp loop);
/// With one role: starts the streams in `lead` as far ahead of their readers as memory
/// allows. `times` has the ops that do the rest, at even orders, and they move to later stages.
void startCopiesEarly(mlir::scf::ForOp loop, const llvm::DenseSet<mlir::Operation *> &lead,
                      llvm::DenseMap<mlir::Operation *, Time> &times, const Target &target);

/// Fills in the register budgets that the roles leave open.
void assignRegisters(mlir::func::FuncOp kernel, const Target &target);
/// The budget that each role that computes will get, in a kernel that has this cast.
int64_t getComputeRegisters(mlir::func::FuncOp kernel, const Cast &cast, const Target &target);

/// Frees the buffers of stores that can pass through a slot instead.
void storeThroughSlots(mlir::func::FuncOp kernel);

} // namespace raddle::aref

#endif // RADDLE_LIB_DIALECT_AREF_TRANSFORMS_PARTITION_H
