// What is known about a kernel's scalar integers: their ranges and their divisors.

#ifndef RADDLE_ANALYSIS_INDEXFACTS_H
#define RADDLE_ANALYSIS_INDEXFACTS_H

#include "mlir/Analysis/DataFlowFramework.h"

namespace raddle {

class IndexFacts {
public:
  /// The facts hold for the values that `kernel` has now. They assume its arrays' classes.
  explicit IndexFacts(mlir::Operation *kernel);

  /// The least and the greatest value, read as signed.
  std::pair<int64_t, int64_t> getRange(mlir::Value value) const;

  /// A power of two that divides the value.
  int64_t getAlignment(mlir::Value value) const;

private:
  mlir::DataFlowSolver solver;
  /// A value's known trailing zeros; one that is absent has none.
  llvm::DenseMap<mlir::Value, int> zeros;
};

} // namespace raddle

#endif // RADDLE_ANALYSIS_INDEXFACTS_H
