// Decides whether strided arrays share memory.

#ifndef RADDLE_LIB_RUNTIME_OVERLAP_H
#define RADDLE_LIB_RUNTIME_OVERLAP_H

#include "raddle/Runtime/Arguments.h"

namespace raddle::runtime {

/// The question is NP-complete, so the search has a budget. Slices of one dense array take a few
/// steps.
enum class Overlap { No, Yes, Unknown };

/// Both take arrays that have elements and strides, are aligned to their elements, and span less
/// than 2^56 bytes.
Overlap findOverlap(const Argument &a, const Argument &b);
Overlap findSelfOverlap(const Argument &array);

} // namespace raddle::runtime

#endif // RADDLE_LIB_RUNTIME_OVERLAP_H
