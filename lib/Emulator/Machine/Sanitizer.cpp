// The checks that `Options::sanitize` turns on.

#include "Machine/Sanitizer.h"

#include "Machine/Cluster.h"

namespace raddle::emulator {

constexpr uint16_t wholeChunk = 0xffff;

static uint16_t selectBytes(uint32_t offset, uint32_t size) {
  return lowBits(size) << offset % chunkBytes;
}

static std::string describeOffset(uint32_t offset) {
  return "shared memory at offset " + std::to_string(offset - reservedSharedBytes);
}

void SharedShadow::check(const Actor &actor, uint32_t offset, uint16_t bytes, Access kind) const {
  const Chunk &chunk = chunks[offset / chunkBytes];
  if (chunk.beingWritten & bytes)
    actor.fault(describeOffset(offset) + (kind == Access::Read ? " is read" : " is written") +
                " while it is still being written by " + chunk.writer.describe());
  else if (kind != Access::Read && chunk.asyncReaders)
    actor.fault(describeOffset(offset) + " is overwritten while it is still being read by " +
                chunk.asyncReader.describe());
  else if (kind != Access::Write && (bytes & ~chunk.initialised))
    actor.fault("read of uninitialised " + describeOffset(offset));
}

void SharedShadow::observe(const Actor &actor, uint32_t offset, uint32_t size, Access kind) {
  uint16_t bytes = selectBytes(offset, size);
  check(actor, offset, bytes, kind);
  if (kind == Access::Read)
    return;
  Chunk &chunk = chunks[offset / chunkBytes];
  chunk.initialised |= bytes;
  chunk.storeTime = actor.warp->cluster.clock;
  chunk.writer = actor;
}

void SharedShadow::beginAsync(const Actor &actor, llvm::ArrayRef<uint32_t> offsets, Access kind) {
  for (uint32_t offset : offsets) {
    check(actor, offset, wholeChunk, kind);
    Chunk &chunk = chunks[offset / chunkBytes];
    if (kind == Access::Write) {
      chunk.beingWritten = wholeChunk;
      chunk.storeTime = 0;
      chunk.writer = actor;
      continue;
    }
    // The proxy fence may stand on either side of the barrier between writer and reader.
    if (chunk.storeTime > actor.warp->proxyFenceTime &&
        chunk.storeTime > chunk.writer.warp->proxyFenceTime)
      actor.fault(describeOffset(offset) + " is read through the asynchronous proxy with no " +
                  "fence.proxy.async after " + chunk.writer.describe());
    ++chunk.asyncReaders;
    chunk.asyncReader = actor;
  }
}

void SharedShadow::endAsync(llvm::ArrayRef<uint32_t> offsets, Access kind) {
  for (uint32_t offset : offsets) {
    if (kind == Access::Write)
      endCopy(offset, chunkBytes);
    else
      --chunks[offset / chunkBytes].asyncReaders;
  }
}

void SharedShadow::beginCopy(const Actor &actor, uint32_t offset, uint32_t size) {
  Chunk &chunk = chunks[offset / chunkBytes];
  uint16_t bytes = selectBytes(offset, size);
  // A replicated layout has several threads copy the same bytes.
  bool isReplica = chunk.writer.instruction == actor.instruction;
  check(actor, offset, isReplica ? 0 : bytes, Access::Write);
  chunk.beingWritten |= bytes;
  // Triton feeds wgmma from cp.async with no proxy fence, so none is asked for.
  chunk.storeTime = 0;
  chunk.writer = actor;
}

void SharedShadow::endCopy(uint32_t offset, uint32_t size) {
  Chunk &chunk = chunks[offset / chunkBytes];
  chunk.beingWritten &= ~selectBytes(offset, size);
  chunk.initialised |= selectBytes(offset, size);
}

void checkRegisters(const Actor &actor) {
  const Instruction &instruction = *actor.instruction;
  const WgmmaProgress &progress = actor.warp->wgmma;
  auto report = [&](llvm::StringRef what, Slot slot) {
    actor.fault(what + " while " +
                actor.warp->launch.kernel.describe(*progress.uses[slot].instruction) +
                " is in flight; it needs a wgmma.wait_group first");
  };
  auto isAccumulator = [&](Slot slot) { return progress.uses[slot].writer > progress.awaited; };

  // A move only gives an accumulator a new name, and wgmmas may chain through one.
  bool renames = instruction.kind == Instruction::Kind::Move && isAccumulator(instruction.reads[0]);
  bool chains = instruction.kind == Instruction::Kind::Wgmma;
  for (Slot slot : instruction.reads)
    if (isAccumulator(slot) && !renames)
      return report("an accumulator register is read", slot);
  for (Slot slot : instruction.writes) {
    if (isAccumulator(slot) && !renames && !chains)
      return report("an accumulator register is written", slot);
    if (progress.uses[slot].reader > progress.awaited)
      return report("a register of operand A is written", slot);
  }
}

} // namespace raddle::emulator
