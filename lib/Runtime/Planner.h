// Evaluates a launch plan for one call, without touching a driver.

#ifndef RADDLE_LIB_RUNTIME_PLANNER_H
#define RADDLE_LIB_RUNTIME_PLANNER_H

#include "raddle/Runtime/Arguments.h"

namespace raddle::runtime {

/// Gives the expressions of one variant their values. The arguments come from bindArguments.
class Planner {
public:
  explicit Planner(std::span<const Argument> arguments, int64_t residentClusters = 1)
      : arguments(arguments), residentClusters(residentClusters) {}

  Result<int64_t> evaluate(const bundle::Expr &expr) const;

  /// The first condition that does not hold, or null.
  Result<const bundle::Condition *> findFailedCondition(const bundle::Variant &variant) const;

  /// All zeros if there is nothing to launch.
  Result<std::array<unsigned, 3>> getGrid(const bundle::Variant &variant) const;

  Result<int64_t> getValue(const bundle::ExprArgument &argument) const;

private:
  std::span<const Argument> arguments;
  int64_t residentClusters;
};

} // namespace raddle::runtime

#endif // RADDLE_LIB_RUNTIME_PLANNER_H
