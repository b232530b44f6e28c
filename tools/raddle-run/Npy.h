// Reads and writes NumPy's .npy format.

#ifndef RADDLE_TOOLS_RUN_NPY_H
#define RADDLE_TOOLS_RUN_NPY_H

#include "HostArray.h"

namespace raddle::run {

/// A file in Fortran order gives a column-major array.
Result<HostArray> parseNpy(llvm::StringRef file);

/// Writes C order. NumPy has no bf16, so that becomes float32.
Result<std::string> printNpy(HostArray array);

} // namespace raddle::run

#endif // RADDLE_TOOLS_RUN_NPY_H
