// Runs a kernel on the CPU, at any level from tile IR down to aref IR: what a program means.

#ifndef RADDLE_INTERPRETER_INTERPRETER_H
#define RADDLE_INTERPRETER_INTERPRETER_H

#include "mlir/IR/BuiltinOps.h"

#include <cstdint>
#include <variant>
#include <vector>

namespace raddle::interpreter {

/// An array in host memory, with elements of its parameter's type. An `i1` takes one byte.
struct Array {
  /// The element at index zero.
  void *data = nullptr;
  std::vector<int64_t> extents;
  /// In elements. Any strides and alignment are taken, whatever the class of the parameter.
  std::vector<int64_t> strides;
};

/// An array, an integer or index, or a float. A float is rounded to its parameter's type, and an
/// integer must fit its type as a signed or an unsigned number.
using Argument = std::variant<Array, int64_t, double>;

struct Options {
  /// The most clusters that a persistent kernel is launched with.
  int64_t clusters = 2;
  /// Chooses how the roles of an `aref.parallel` interleave.
  uint64_t seed = 0;
};

enum class Status {
  Success,
  /// The arguments do not suit the kernel, or it holds something that cannot be interpreted.
  BadInput,
  /// The roles deadlocked, or broke the protocol of a ring or a rotation.
  Fault,
};

/// Runs the one `func.func` of a verified module. A failure is reported as one error, at the
/// location of the op at fault, to the diagnostic handler of the module's context.
[[nodiscard]] Status run(mlir::ModuleOp module, llvm::ArrayRef<Argument> arguments,
                         const Options &options = {});

} // namespace raddle::interpreter

#endif // RADDLE_INTERPRETER_INTERPRETER_H
