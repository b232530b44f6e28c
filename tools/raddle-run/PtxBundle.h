// Wraps anyone's PTX kernel in a bundle, so that it takes the same launch code as ours.

#ifndef RADDLE_TOOLS_RUN_PTXBUNDLE_H
#define RADDLE_TOOLS_RUN_PTXBUNDLE_H

#include "Values.h"

namespace raddle::run {

/// What a bundle's plan would say, taken from the command line.
struct PtxLaunch {
  /// May be empty if the file has one kernel.
  std::string entry;
  std::array<uint32_t, 3> grid = {1, 1, 1};
  uint32_t threads = 0;
  uint32_t sharedBytes = 0;
  uint32_t clusterSize = 1;
};

/// Fails unless `values` have the number and the sizes of the kernel's parameters.
Result<bundle::Bundle> wrapPtx(const std::string &ptx, const std::string &target,
                               const PtxLaunch &launch, std::span<const Value> values);

} // namespace raddle::run

#endif // RADDLE_TOOLS_RUN_PTXBUNDLE_H
