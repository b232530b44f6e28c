// The operations on an mbarrier.

#include "Machine/MBarrier.h"

#include "Machine/Cluster.h"

#include "llvm/Support/FormatVariadic.h"

#include <cstring>

using llvm::formatv;

namespace raddle::emulator {

std::optional<MBarrier> MBarrier::locate(const Actor &actor, Space space, uint64_t address) {
  static_assert(sizeof(State) == 8);
  Place place = emulator::locate(actor, 0, space, address, sizeof(State), sizeof(State));
  if (place.block)
    return MBarrier(actor, place);
  actor.fault("an mbarrier must be in shared memory");
  return std::nullopt;
}

std::optional<MBarrier> MBarrier::open(const Actor &actor, Space space, uint64_t address) {
  std::optional<MBarrier> barrier = locate(actor, space, address);
  if (!barrier || barrier->load().tag == validTag)
    return barrier;
  actor.fault(formatv("the mbarrier at offset {0} of block {1} is not initialised",
                      barrier->getOffset() - reservedSharedBytes,
                      barrier->getBlock().position.str()));
  return std::nullopt;
}

MBarrier::State MBarrier::load() const {
  State state;
  std::memcpy(&state, place.data, sizeof state);
  return state;
}

void MBarrier::update(State state) {
  if (state.pending == 0 && state.bytes == 0) {
    state.phase ^= 1;
    state.pending = state.expected;
  }
  std::memcpy(place.data, &state, sizeof state);
  actor.warp->cluster.noteSynchronization();
}

void MBarrier::initialise(uint32_t count) {
  if (count < 1 || count > largestCount)
    return actor.fault(formatv("an mbarrier cannot expect {0} arrivals", count));
  update({.phase = 0, .expected = count, .pending = count, .bytes = 0, .tag = validTag});
}

void MBarrier::invalidate() { fillWithPoison(place.data, sizeof(State)); }

void MBarrier::arrive(uint32_t count, bool drops) {
  State state = load();
  if (count < 1 || count > state.pending)
    return actor.fault(formatv("{0} more arrivals are too many for {1}", count, describe()));
  state.pending -= count;
  state.expected -= drops ? count : 0;
  update(state);
}

void MBarrier::addPendingArrival() {
  State state = load();
  if (state.pending == largestCount)
    return actor.fault("the arrival count overflows in " + describe());
  ++state.pending;
  update(state);
}

void MBarrier::addPendingBytes(int64_t bytes) {
  State state = load();
  if (std::abs(state.bytes + bytes) > largestCount)
    return actor.fault("the transaction count overflows in " + describe());
  state.bytes += bytes;
  update(state);
}

std::string MBarrier::describe() const {
  State state = load();
  return formatv("the mbarrier at offset {0}, whose phase of parity {1} lacks {2} of {3} arrivals "
                 "and {4} bytes",
                 place.offset - reservedSharedBytes, uint64_t{state.phase}, uint64_t{state.pending},
                 uint64_t{state.expected}, int64_t{state.bytes});
}

} // namespace raddle::emulator
