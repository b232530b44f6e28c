// Describes an array to the TMA unit.

#ifndef RADDLE_LIB_RUNTIME_TENSORMAP_H
#define RADDLE_LIB_RUNTIME_TENSORMAP_H

#include "raddle/Runtime/Arguments.h"
#include "raddle/Runtime/CudaApi.h"

namespace raddle::runtime {

/// `array` comes from bindArguments. Needs a current context. Leaves `map` as it is if the array
/// is empty.
Status encodeTensorMap(const cuda::Api &api, const bundle::TensorMapArgument &plan,
                       const Argument &array, cuda::TensorMap &map);

} // namespace raddle::runtime

#endif // RADDLE_LIB_RUNTIME_TENSORMAP_H
