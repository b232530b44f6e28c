// Runs MLIR text in the interpreter, and compares tiles with literals.

#ifndef RADDLE_TEST_UNIT_INTERPRETER_HARNESS_H
#define RADDLE_TEST_UNIT_INTERPRETER_HARNESS_H

#include "raddle/Interpreter/Interpreter.h"

#include <gtest/gtest.h>

namespace raddle::interpreter {

struct Outcome {
  Status status;
  /// A line for each error and note. Where the op has a `loc("name")`, it starts "name: ".
  std::string diagnostics;

  testing::AssertionResult succeeded() const;
  testing::AssertionResult failedWith(Status expected, llvm::ArrayRef<std::string> messages) const;
};

/// Source that does not parse and verify fails the test.
Outcome interpret(const std::string &source, llvm::ArrayRef<Argument> arguments = {},
                  const Options &options = {});

/// A function in whose body `%c0` to `%c4` are index constants.
std::string makeKernel(const std::string &parameters, const std::string &body,
                       const std::string &attributes = "");

/// Whether `body` leaves in `%r` a tensor<`shape`x`element`> with the bits of dense<`expected`>.
/// Any NaN matches a NaN.
testing::AssertionResult computes(const std::string &body, const std::string &shapeAndElement,
                                  const std::string &expected);

/// A row-major array.
template <typename T>
Array view(std::vector<T> &elements, const std::vector<int64_t> &extents) {
  std::vector<int64_t> strides(extents.size(), 1);
  for (size_t axis = extents.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * extents[axis - 1];
  return {elements.data(), extents, strides};
}

template <typename T>
Array view(std::vector<T> &elements) {
  return view(elements, {static_cast<int64_t>(elements.size())});
}

} // namespace raddle::interpreter

#endif // RADDLE_TEST_UNIT_INTERPRETER_HARNESS_H
