// The protocol verifier. It reads only the IR, and shares no code with the scheduler.

#ifndef RADDLE_ANALYSIS_PROTOCOL_H
#define RADDLE_ANALYSIS_PROTOCOL_H

#include "raddle/Dialect/Aref/IR/Aref.h"

namespace raddle::protocol {

// Each proves its claim for all trip counts and conditions, or emits one error at the op at fault.

/// Each role consumes what it borrows, once, and after the last reader has ended. The blocks of a
/// cluster agree on every multicast. This also takes roles whose stages have been expanded.
mlir::LogicalResult verifyEachRole(aref::ParallelOp parallel);

/// All that, and the roles use each ring and rotation equally often, and cannot deadlock.
mlir::LogicalResult verify(aref::ParallelOp parallel);

} // namespace raddle::protocol

#endif // RADDLE_ANALYSIS_PROTOCOL_H
