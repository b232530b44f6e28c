// Finds hazards between ordinary instructions and asynchronous work.

#ifndef RADDLE_LIB_EMULATOR_MACHINE_SANITIZER_H
#define RADDLE_LIB_EMULATOR_MACHINE_SANITIZER_H

#include "Machine/Memory.h"

namespace raddle::emulator {

/// What is known about each 16-byte chunk of a block's shared memory.
class SharedShadow {
public:
  void resize(size_t bytes) { chunks.resize(bytes / chunkBytes + 1); }

  /// An ordinary access, which lies within one chunk.
  void observe(const Actor &actor, uint32_t offset, uint32_t size, Access kind);
  /// The start and end of a bulk copy or wgmma.
  void beginAsync(const Actor &actor, llvm::ArrayRef<uint32_t> offsets, Access kind);
  void endAsync(llvm::ArrayRef<uint32_t> offsets, Access kind);
  /// The start and end of one lane's `cp.async`.
  void beginCopy(const Actor &actor, uint32_t offset, uint32_t size);
  void endCopy(uint32_t offset, uint32_t size);

private:
  /// The masks have one bit a byte.
  struct Chunk {
    uint16_t initialised = 0, beingWritten = 0;
    uint32_t asyncReaders = 0;
    /// The cluster's clock at the last write if that was an ordinary store, or else 0.
    uint64_t storeTime = 0;
    Actor writer, asyncReader;
  };

  void check(const Actor &actor, uint32_t offset, uint16_t bytes, Access kind) const;

  std::vector<Chunk> chunks;
};

/// Faults if the actor's instruction touches registers that a wgmma in flight owns.
void checkRegisters(const Actor &actor);

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_MACHINE_SANITIZER_H
