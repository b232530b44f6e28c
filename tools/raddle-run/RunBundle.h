// Runs a bundle on host values, on a GPU or on the emulator.

#ifndef RADDLE_TOOLS_RUN_RUNBUNDLE_H
#define RADDLE_TOOLS_RUN_RUNBUNDLE_H

#include "Options.h"

namespace raddle::run {

/// Leaves what the kernel wrote in `values`. Remarks go to stderr.
Status runBundle(const bundle::Bundle &bundle, const Options &options, std::span<Value> values);

} // namespace raddle::run

#endif // RADDLE_TOOLS_RUN_RUNBUNDLE_H
