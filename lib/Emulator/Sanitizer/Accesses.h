// Tells the sanitizer of loads, stores, atomics and asynchronous work. It must be on.

#ifndef RADDLE_LIB_EMULATOR_SANITIZER_ACCESSES_H
#define RADDLE_LIB_EMULATOR_SANITIZER_ACCESSES_H

#include "Machine/Memory.h"
#include "Sanitizer/Shadow.h"

namespace raddle::emulator {

/// An access by the current instruction, with the release and acquire that go with it.
void noteAccess(Warp &warp, unsigned lane, const Place &place, uint32_t size, Access kind,
                const Manner &manner);

/// Work that a lane starts now, and that is over when `row` comes to `time`.
Probe startAsync(Warp &warp, unsigned lane, Access kind, Route route, Row row, Time time);

/// Has `lanes` know which of their copies in `groups` are over, after a wait.
void noteCopiesAwaited(Warp &warp, LaneMask lanes, const CommitGroups &groups);

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_SANITIZER_ACCESSES_H
