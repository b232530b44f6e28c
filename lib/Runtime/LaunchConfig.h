// Builds the driver's description of one launch.

#ifndef RADDLE_LIB_RUNTIME_LAUNCHCONFIG_H
#define RADDLE_LIB_RUNTIME_LAUNCHCONFIG_H

#include "raddle/Bundle/Bundle.h"
#include "raddle/Runtime/CudaApi.h"

namespace raddle::runtime {

/// The result points to `cluster`. A variant without clusters gets no attribute, which chips
/// before Hopper would refuse.
inline cuda::LaunchConfig makeLaunchConfig(const bundle::Variant &variant,
                                           const std::array<unsigned, 3> &grid, cuda::Stream stream,
                                           cuda::ClusterAttribute &cluster) {
  cluster.blocks[0] = variant.clusterSize;
  bool clustered = variant.clusterSize > 1;
  return {.grid = {grid[0], grid[1], grid[2]},
          .block = {variant.threads, 1, 1},
          .sharedBytes = variant.sharedBytes,
          .stream = stream,
          .attributes = clustered ? &cluster : nullptr,
          .attributeCount = clustered ? 1U : 0U};
}

} // namespace raddle::runtime

#endif // RADDLE_LIB_RUNTIME_LAUNCHCONFIG_H
