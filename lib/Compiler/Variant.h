// One compile of a kernel, for one target, one set of array classes and one mapping.

#ifndef RADDLE_LIB_COMPILER_VARIANT_H
#define RADDLE_LIB_COMPILER_VARIANT_H

#include "raddle/Compiler/Compiler.h"
#include "raddle/Dialect/Aref/Transforms/Solve.h"
#include "raddle/Target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle {

/// What all compiles of one variant share.
struct VariantRequest {
  mlir::ModuleOp source;
  const Target &target;
  /// With its assembler, if it needs one. Its mapping is not used.
  const CompileOptions &options;
  bool general, keepIR;
  /// By loop. Copies of a request share them.
  std::shared_ptr<std::vector<aref::LoopEffort>> efforts =
      std::make_shared<std::vector<aref::LoopEffort>>();
};

/// The steps are taken in order, up to the first that fails. Diagnostics are held back, since
/// another attempt may be the one that counts.
class Attempt {
public:
  Attempt(const VariantRequest &request, Mapping mapping);

  /// As far as the solver's schedule, on which it spends little if it cannot meet the `cutoff`.
  mlir::LogicalResult schedule(std::optional<aref::Cutoff> cutoff = std::nullopt);
  /// As far as proved roles.
  mlir::LogicalResult prove();
  /// As far as the assembly, and the binary if there is an assembler.
  mlir::LogicalResult finish();

  /// Says why this attempt was made, before all that it says itself.
  void addRemark(mlir::Location loc, const llvm::Twine &text);
  /// The first error, which a failed attempt has.
  const mlir::Diagnostic &getError() const;
  /// Emits the diagnostics, and adds the remarks and the solver's time in all attempts to the
  /// report.
  void publish();

  /// Of the hottest loop that the solver scheduled, or null.
  const aref::SolvedLoop *getHottest() const {
    return solving.solved.empty() ? nullptr : &solving.solved.front();
  }

  /// With the kernel's own laid under it, once `schedule` has run.
  Mapping mapping;
  Compilation result;
  bundle::Variant plan;
  uint32_t leastDriverVersion = 0;
  /// Whether a dot takes an operand from registers, and whether threads copy a tile.
  bool hasRegisterOperand = false, threadsFetch = false;
  /// Whether all that failed was the proof.
  bool unproved = false;
  /// Whether the observer objected, which no other attempt makes good.
  bool refuted = false;
  /// For each sum of floats, how the layout divides its axis, which decides how it rounds. The
  /// layout also decides which exponentials take a polynomial.
  std::vector<std::vector<Digit>> sums;

private:
  mlir::LogicalResult record(llvm::function_ref<mlir::LogicalResult()> step);
  mlir::LogicalResult runObserved(llvm::function_ref<void(mlir::OpPassManager &)> add);
  mlir::LogicalResult assemble();

  VariantRequest request;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp kernel;
  aref::Solving solving;
  /// For each solved loop, its place in the report.
  std::vector<size_t> reported;
  /// Each with whether the user is told. That the general variant's copies are slow goes without
  /// saying, and the runtime reports when it is taken.
  std::vector<std::pair<mlir::Diagnostic, bool>> diagnostics;
  bool quiet;
};

using AttemptPtr = std::unique_ptr<Attempt>;

/// Compiles the variant, under `mapping` or, where that leaves them open, under other choices that
/// turn out better. Gives null on failure.
AttemptPtr compileVariant(const VariantRequest &request, const Mapping &mapping);

} // namespace raddle

#endif // RADDLE_LIB_COMPILER_VARIANT_H
