// tcgen05.ld and tcgen05.st, between registers and tensor memory, and the waits for them.

#include "Instructions/Tcgen05.h"

using llvm::formatv;

namespace raddle::emulator {
namespace {

struct Transfer {
  enum Shape : uint8_t { Lanes32, Bits64, Bits128, Bits256, Halves };

  /// Where register `index` of a thread lies, relative to the address.
  uint32_t locate(unsigned thread, unsigned index) const {
    switch (shape) {
    case Lanes32:
      return makeTensorAddress(thread, index * spread);
    case Bits64:
      return makeTensorAddress(thread / 4 + thread % 2 * 8, (2 * index + thread / 2 % 2) * spread);
    case Bits128:
      return makeTensorAddress(thread / 4 + index % 2 * 8, (index / 2 * 4 + thread % 4) * spread);
    case Bits256:
      return makeTensorAddress(thread / 4 + index / 2 % 2 * 8,
                               (index / 4 * 8 + thread % 4 * 2 + index % 2) * spread);
    default:
      return makeTensorAddress(thread % 16, index * spread + thread / 16 * secondHalf);
    }
  }

  TensorStep::Kind kind = TensorStep::Load;
  Shape shape = Lanes32;
  /// The columns of a register: 2 if its halves go to a column each.
  unsigned spread = 1;
  uint32_t secondHalf = 0;
  Address address;
  Slots registers;
};

} // namespace

/// Checks the access, and gives its address.
static std::optional<uint32_t> start(Warp &warp, const Transfer &transfer) {
  uint32_t address = readUniform(warp, transfer.address.base, "addresses in tensor memory") +
                     transfer.address.offset;
  unsigned lane = getTensorLane(address), own = warp.index % warpsPerGroup * warpSize;
  unsigned lanes = transfer.shape == Transfer::Lanes32 ? warpSize : bandLanes;
  if (lane < own || lane + lanes > own + warpSize)
    warp.fault(
        formatv("the warp may use only lanes {0} to {1} of tensor memory, and not {2} to {3}", own,
                own + warpSize - 1, lane, lane + lanes - 1));
  else if (lane % bandLanes)
    warp.fault(formatv(
        "an access that starts at lane {0} of tensor memory is not emulated; use a multiple of 16",
        lane));
  if (warp.launch.failed())
    return std::nullopt;

  auto step = std::make_shared<const TensorStep>(
      TensorProgress::get(warp).start(warp, transfer.kind, allLanes));
  bool hasHalves = transfer.shape == Transfer::Halves;
  TensorRegion region{static_cast<unsigned>(lowBits(lanes / bandLanes) << lane / bandLanes),
                      getTensorColumn(address),
                      static_cast<uint32_t>(transfer.registers.size() * transfer.spread *
                                            (hasHalves ? 1 : warpSize / lanes))};
  for (unsigned half = 0; half <= hasHalves; ++half, region.column += transfer.secondHalf)
    if (!TensorMemory::get(warp.block)
             .access(step, region,
                     transfer.kind == TensorStep::Load ? Access::Read : Access::Write))
      return std::nullopt;
  return address;
}

static uint32_t *findCell(TensorMemory &memory, uint32_t address) {
  return memory.getLane(getTensorLane(address)) + getTensorColumn(address);
}

// The hardware holds back whatever reads the registers, so a load may as well happen at once.
static void load(Warp &warp, const Transfer &transfer, uint32_t address) {
  TensorMemory &memory = TensorMemory::get(warp.block);
  for (auto [index, slot] : llvm::enumerate(transfer.registers)) {
    for (unsigned thread = 0; thread < warpSize; ++thread) {
      uint32_t where = address + transfer.locate(thread, index);
      const uint32_t *cell = findCell(memory, where);
      warp[slot][thread] = transfer.spread == 1 ? cell[0] : (cell[0] & 0xffff) | cell[1] << 16;
      if (!memory.shadow)
        continue;
      uint64_t blank = 0;
      for (unsigned part = 0, bits = 32 / transfer.spread; part < transfer.spread; ++part)
        if (!memory.shadow->isWritten(getTensorLane(where), getTensorColumn(where) + part))
          blank |= lowBits(bits) << part * bits;
      if (blank || !warp.undefined.isEmpty())
        warp.undefined.set(warp.launch.kernel, slot, thread,
                           {blank, warp.actor().instruction, where});
    }
    if (memory.shadow)
      warp.tensor->loading[slot] = warp.actor().instruction;
  }
  if (memory.shadow && warp.launch.waives(WaiveTensorLoadWait))
    noteTensorWait(warp, TensorStep::Load);
}

static void store(Warp &warp, const Transfer &transfer, uint32_t address) {
  std::vector<std::pair<uint32_t *, uint32_t>> writes;
  TensorMemory &memory = TensorMemory::get(warp.block);
  for (auto [index, slot] : llvm::enumerate(transfer.registers)) {
    for (unsigned thread = 0; thread < warpSize; ++thread) {
      uint32_t *cell = findCell(memory, address + transfer.locate(thread, index));
      uint32_t value = warp.read32(slot, thread);
      writes.emplace_back(cell, transfer.spread == 1 ? value : value & 0xffff);
      if (transfer.spread == 2)
        writes.emplace_back(cell + 1, value >> 16);
    }
  }
  warp.tensor->stores.push_back(warp.cluster.defer([writes = std::move(writes)] {
    for (auto [cell, value] : writes)
      *cell = value;
  }));
}

void decodeTensorTransfer(Decoder &d, TensorStep::Kind kind) {
  constexpr unsigned mostRegisters = 128;
  bool loads = kind == TensorStep::Load;
  Transfer transfer;
  transfer.kind = kind;
  transfer.shape = static_cast<Transfer::Shape>(
      d.require({"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"}));
  transfer.spread = d.take(loads ? "pack::16b" : "unpack::16b") ? 2 : 1;
  unsigned count = 1U << d.require({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
  count *= transfer.shape == Transfer::Bits256 ? 4 : transfer.shape == Transfer::Bits128 ? 2 : 1;
  if (count > mostRegisters)
    return d.fail("would move more than 128 registers");
  if (loads) {
    transfer.registers = d.dests(b32Type, count);
    d.setFlow(Instruction::Flow::Transports);
  }
  transfer.address = d.address(Space::Generic);
  if (transfer.shape == Transfer::Halves) {
    int64_t offset = d.immediate();
    if (offset < 0 || offset >= tensorColumns)
      return d.fail("needs an offset from 0 to 511 for its second half");
    transfer.secondHalf = offset;
  }
  if (!loads)
    transfer.registers = d.sources(b32Type, count);
  d.define([=](Warp &warp, LaneMask mask) {
    if (warp.requireAllLanes(mask))
      if (std::optional<uint32_t> address = start(warp, transfer))
        (loads ? load : store)(warp, transfer, *address);
  });
}

void decodeTensorWait(Decoder &d, TensorStep::Kind kind) {
  d.define([=](Warp &warp, LaneMask) {
    if (kind == TensorStep::Store)
      for (const std::shared_ptr<Deferred> &landing :
           std::exchange(TensorProgress::get(warp).stores, {}))
        landing->run();
    if (warp.timeline)
      noteTensorWait(warp, kind);
  });
}

} // namespace raddle::emulator
