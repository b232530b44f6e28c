// Turns each --arg into a value for a kernel's parameter.

#ifndef RADDLE_TOOLS_RUN_VALUES_H
#define RADDLE_TOOLS_RUN_VALUES_H

#include "HostArray.h"
#include "raddle/Runtime/Arguments.h"

namespace raddle::run {

/// One --arg, parsed but not yet read or allocated.
struct ValueSpec {
  enum class Kind { File, NewArray, Scalar };

  Kind kind = Kind::File;
  std::string text;
  DataType type;
  std::vector<int64_t> extents;
  uint64_t scalarBits = 0;

  /// Takes "a.npy", "200x520xbf16" or "f32=0.125".
  static Result<ValueSpec> parse(llvm::StringRef text);
};

struct Value {
  bool isScalar = false;
  /// A scalar is held as an array of rank 0.
  HostArray array;

  /// This value as the runtime takes it, with an array's elements at `address`.
  runtime::Argument asArgument(uint64_t address = 0) const;
};

/// Keeps the type and the order of each file.
Result<std::vector<Value>> createValues(std::span<const ValueSpec> specs);

/// Converts files to their parameters' element types, lays arrays out as declared, and checks the
/// values against the signature.
Result<std::vector<Value>> createValues(std::span<const ValueSpec> specs,
                                        std::span<const bundle::Parameter> parameters);

} // namespace raddle::run

#endif // RADDLE_TOOLS_RUN_VALUES_H
