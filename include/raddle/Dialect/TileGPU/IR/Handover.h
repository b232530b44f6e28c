// How a role hands over a slot while its threads' copies into that are still under way.
//
// The role that copies then never waits for memory, and has as many slots in flight as the ring.

#ifndef RADDLE_DIALECT_TILEGPU_IR_HANDOVER_H
#define RADDLE_DIALECT_TILEGPU_IR_HANDOVER_H

#include "llvm/ADT/StringRef.h"

namespace raddle::tilegpu {

/// On a `tilegpu.copy` by threads: they do not wait for it. On the `tilegpu.arrive` that follows:
/// the barrier's phase also lasts until their copies have landed.
constexpr llvm::StringLiteral kInFlightAttr = "in_flight";

/// On a `tilegpu.await`: it orders what threads wrote before the reads of the matrix unit, which
/// those threads could not do for copies in flight.
constexpr llvm::StringLiteral kFencedAttr = "fenced";

} // namespace raddle::tilegpu

#endif // RADDLE_DIALECT_TILEGPU_IR_HANDOVER_H
