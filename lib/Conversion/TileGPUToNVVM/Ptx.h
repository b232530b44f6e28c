// Builds one piece of inline PTX.

#ifndef RADDLE_LIB_CONVERSION_TILEGPUTONVVM_PTX_H
#define RADDLE_LIB_CONVERSION_TILEGPUTONVVM_PTX_H

#include "raddle/Conversion/TileGPUToLLVM/Lowering.h"

#include "llvm/Support/FormatVariadic.h"

namespace raddle::nvvm {

/// Declare the outputs first, then the inputs. Each call gives the operand's name for the text:
///
///     Ptx ptx(e);
///     ptx.emit(formatv("mbarrier.arrive.shared::cta.b64 _, [{0}];", ptx.in(barrier)));
class Ptx {
public:
  explicit Ptx(Emitter &e) : e(e) {}

  /// A list in braces, of registers that are written.
  std::string out(mlir::TypeRange types);
  /// The same, of registers that start with `values`.
  std::string inOut(mlir::ValueRange values);
  std::string in(mlir::Value value);
  std::string inList(mlir::ValueRange values);
  /// The prefix that makes an instruction depend on `mask`.
  std::string guard(mlir::Value mask);

  /// Emits `text`, in order with all memory accesses and other such code, and gives its outputs.
  Results emit(const llvm::Twine &text) { return emit(text, /*ordered=*/true); }
  /// Emits `text`, whose outputs depend on nothing but its inputs.
  Results emitPure(const llvm::Twine &text) { return emit(text, /*ordered=*/false); }

private:
  Results emit(const llvm::Twine &text, bool ordered);

  Emitter &e;
  llvm::SmallVector<mlir::Type> outputs;
  llvm::SmallVector<mlir::Value> inputs;
  llvm::SmallVector<std::string> constraints;
};

} // namespace raddle::nvvm

#endif // RADDLE_LIB_CONVERSION_TILEGPUTONVVM_PTX_H
