// The two ways to run a .mlir file. MLIR prints its own errors, so theirs may have no message.

#ifndef RADDLE_TOOLS_RUN_RUNSOURCE_H
#define RADDLE_TOOLS_RUN_RUNSOURCE_H

#include "Options.h"

namespace raddle::run {

/// Compiles the file and runs the bundle. Gives the arguments as the kernel left them.
Result<std::vector<Value>> compileAndRun(const Options &options);

/// Runs the file's IR as it is.
Result<std::vector<Value>> interpret(const Options &options);

} // namespace raddle::run

#endif // RADDLE_TOOLS_RUN_RUNSOURCE_H
