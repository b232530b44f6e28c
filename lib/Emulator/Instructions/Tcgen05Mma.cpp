// The tcgen05 work that one thread issues and a commit tracks: MMAs, and copies from shared memory.

#include "Instructions/Tcgen05.h"
#include "Instructions/Tcgen05Math.h"
#include "Sanitizer/Accesses.h"

#include <cstring>

using llvm::formatv;

namespace raddle::emulator {

/// An operand in each block of the group.
using Uses = std::vector<AsyncUse>;

static std::string findDescriptorError(uint64_t descriptor, const SharedOperand &operand) {
  unsigned mode = descriptor >> 61;
  if ((descriptor >> 46 & 7) != 1)
    return "bits 46 to 48 must hold 1";
  if (descriptor >> 52 & 0x1ff)
    return "bits 52 to 60 must be 0";
  if (mode % 2 && mode != 1)
    return formatv("there is no swizzle mode {0}", mode);
  if ((mode == 1) != (operand.isTransposed && operand.type.bits == 32))
    return "the swizzle with 32-byte atoms goes with an MN-major tf32 operand, and with no other";
  return "";
}

/// Has a step read the chunks of an operand in each block.
static Uses startReads(const TensorStep &step, llvm::ArrayRef<Block *> group, uint64_t descriptor,
                       const SharedOperand &operand, const std::vector<uint32_t> &chunks) {
  Warp &warp = *step.actor.warp;
  Uses uses;
  if (std::string error = findDescriptorError(descriptor, operand); !error.empty())
    warp.fault(formatv("invalid matrix descriptor {0:x16}: {1}", descriptor, error));
  for (Block *block : group) {
    const AsyncUse &use = uses.emplace_back(step.actor, *block, chunks, Access::Read);
    if (!warp.timeline)
      continue;
    checkBaseOffset(warp, descriptor, use);
    Probe probe = startAsync(warp, std::countr_zero(step.lanes), Access::Read, Route::AsyncProxy,
                             warp.timeline->getRow(Timeline::Mmas), step.number);
    for (uint32_t offset : use.getChunks())
      block->shadow.touch(probe, offset, operand.isPadded ? chunkBytes / 2 : chunkBytes);
  }
  return uses;
}

/// Puts the blocks' columns of B side by side.
static Panel readOperandB(const SharedOperand &operand, const Uses &uses) {
  Panel whole;
  for (auto [rank, use] : llvm::enumerate(uses)) {
    Panel part = readSharedOperand(operand, use.getChunks(), use.getBlock().shared.data());
    whole.resize(part.size() * uses.size());
    for (size_t at = 0; at < part.size(); at += operand.extent)
      std::copy_n(&part[at], operand.extent, &whole[at * uses.size() + rank * operand.extent]);
  }
  return whole;
}

static void issueMma(Warp &warp, unsigned lane, const TensorMma &mma, uint64_t descriptorA,
                     uint64_t descriptorB) {
  llvm::SmallVector<Block *, 2> group = findTensorGroup(warp);
  TensorStep started = TensorProgress::get(warp).start(warp, TensorStep::Mma, onlyLane(lane));
  started.accumulator = {mma.result, mma.a.extent, mma.b.extent,
                         mma.kind >= TensorMma::MxF4 ? 4U : std::max<unsigned>(mma.a.type.bits, 8)};
  auto step = std::make_shared<const TensorStep>(started);
  Uses a = mma.addressOfA
               ? Uses()
               : startReads(*step, group, descriptorA, mma.a, mma.a.findChunks(descriptorA));
  Uses b = startReads(*step, group, descriptorB, mma.b, mma.b.findChunks(descriptorB));
  for (Block *block : group) {
    TensorMemory &memory = TensorMemory::get(*block);
    if (mma.addressOfA)
      memory.access(step, mma.getOperandA(), Access::Read);
    if (mma.isScaled())
      for (TensorRegion region : mma.getScales())
        memory.access(step, region, Access::Read);
    memory.access(step, mma.getResult(), mma.accumulates ? Access::Update : Access::Write);
  }
  if (warp.launch.failed())
    return;
  auto execute = [mma, a = std::move(a), b = std::move(b)]() mutable {
    Panel right = readOperandB(mma.b, b);
    for (auto [rank, use] : llvm::enumerate(b))
      mma.multiply(use.getBlock(), rank,
                   a.empty() ? llvm::ArrayRef<uint32_t>() : a[rank].getChunks(), right);
    for (AsyncUse &use : llvm::concat<AsyncUse>(a, b))
      use.end();
  };
  TensorMemory::get(warp.block).issue({started, std::move(execute)});
}

static unsigned takeScalesPerRow(Decoder &d, TensorMma::Kind kind) {
  d.require({"block_scale"});
  unsigned usual = kind == TensorMma::MxF8F6F4 ? 1 : 2;
  std::optional<unsigned> choice =
      d.takeAny({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X", "block16", "block32"});
  unsigned count = choice ? std::array{1U, 2U, 4U, 4U, usual}[*choice] : usual;
  if (kind == TensorMma::MxF4NvF4 ? !choice || count == 1 : count != usual)
    d.fail("needs a .scale_vec that suits its .kind");
  return count;
}

void decodeTensorMma(Decoder &d) {
  TensorMma form;
  form.blocks = takeTensorGroup(d);
  form.kind =
      static_cast<TensorMma::Kind>(d.require({"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8",
                                              "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"}));
  form.scalesPerRow = form.isScaled() ? takeScalesPerRow(d, form.kind) : 0;
  // The collector only permits a reuse of A, which must stay unchanged anyway.
  d.takeAny({"collector::a::fill", "collector::a::use", "collector::a::lastuse",
             "collector::a::discard"});

  auto takeAddressIf = [&](bool isPresent) {
    return isPresent ? std::optional(d.address(Space::Generic)) : std::nullopt;
  };
  Address result = d.address(Space::Generic);
  std::optional<Address> a = takeAddressIf(d.peekAddress());
  Slot descriptorA = a ? sinkSlot : d.source(u64Type), descriptorB = d.source(u64Type);
  Slot instruction = d.source(u32Type);
  std::optional<Address> scalesOfA = takeAddressIf(form.isScaled()),
                         scalesOfB = takeAddressIf(form.isScaled());
  Slots disabled =
      !form.isScaled() && d.peekVector() ? d.sources(b32Type, 4 * form.blocks) : Slots();
  Predicate accumulates = d.predicate();
  if (form.kind <= TensorMma::TF32 && d.hasOperand()) {
    int64_t shift = d.immediate();
    if (shift < 0 || shift > 15)
      return d.fail("can scale D only by 2^0 to 2^-15");
    form.divisor = static_cast<float>(1 << shift);
  }

  d.define([=](Warp &warp, LaneMask mask) {
    for (unsigned lane : Lanes{mask}) {
      TensorMma mma = form;
      mma.result = warp.evaluate(result, lane);
      if (a)
        mma.addressOfA = warp.evaluate(*a, lane);
      if (scalesOfA && scalesOfB) {
        mma.scalesOfA.address = warp.evaluate(*scalesOfA, lane);
        mma.scalesOfB.address = warp.evaluate(*scalesOfB, lane);
      }
      for (auto [index, slot] : llvm::enumerate(disabled))
        mma.disabledLanes[index] = warp.read32(slot, lane);
      mma.accumulates = warp.test(accumulates) >> lane & 1;
      uint32_t descriptor = warp.read32(instruction, lane);
      if (std::string error = mma.readDescriptor(descriptor); !error.empty())
        return warp.fault(formatv("invalid instruction descriptor {0:x8}: {1}", descriptor, error));
      if (std::string error = mma.findAddressError(); !error.empty())
        return warp.fault("invalid address in tensor memory: " + error);
      issueMma(warp, lane, mma, warp[descriptorA][lane], warp[descriptorB][lane]);
    }
  });
}

namespace {
/// The source is a K-major matrix. Each of its rows goes to one lane or to several.
struct CopyShape {
  unsigned rows, chunksPerRow;
  /// The rows of 32 that each quarter of the lanes receives.
  std::array<unsigned, 4> sources;
};
} // namespace

static void issueCopy(Warp &warp, unsigned lane, const CopyShape &shape, uint32_t address,
                      uint64_t descriptor) {
  if (getTensorLane(address))
    return warp.fault(
        formatv("a copy to tensor memory must start at lane 0, not {0}", getTensorLane(address)));
  SharedOperand operand{{Type::Bits, 8}, shape.rows};
  std::vector<uint32_t> both = operand.findChunks(descriptor), chunks;
  for (unsigned row = 0; row < shape.rows; ++row)
    for (unsigned half = 0; half < shape.chunksPerRow; ++half)
      chunks.push_back(both[(row / coreRows * 2 + half) * coreRows + row % coreRows]);

  llvm::SmallVector<Block *, 2> group = findTensorGroup(warp);
  auto step = std::make_shared<const TensorStep>(
      TensorProgress::get(warp).start(warp, TensorStep::Copy, onlyLane(lane)));
  Uses uses = startReads(*step, group, descriptor, operand, chunks);
  constexpr unsigned cellsPerChunk = chunkBytes / sizeof(uint32_t);
  for (Block *block : group)
    TensorMemory::get(*block).access(step, {allBands, address, shape.chunksPerRow * cellsPerChunk},
                                     Access::Write);
  if (warp.launch.failed())
    return;
  auto execute = [=]() mutable {
    for (AsyncUse &use : uses) {
      for (unsigned to = 0; to < tensorLanes; ++to) {
        unsigned row = shape.sources[to / warpSize] * warpSize + to % warpSize;
        uint32_t *cells = TensorMemory::get(use.getBlock()).getLane(to) + address;
        for (size_t half = 0; half < shape.chunksPerRow; ++half)
          std::memcpy(cells + half * cellsPerChunk,
                      &use.getBlock().shared[chunks[size_t{row} * shape.chunksPerRow + half]],
                      chunkBytes);
      }
      use.end();
    }
  };
  TensorMemory::get(warp.block).issue({*step, std::move(execute)});
}

void decodeTensorCopy(Decoder &d) {
  takeTensorGroup(d);
  constexpr std::array<CopyShape, 4> shapes{{{128, 2, {0, 1, 2, 3}},
                                             {128, 1, {0, 1, 2, 3}},
                                             {64, 1, {0, 1, 0, 1}},
                                             {32, 1, {0, 0, 0, 0}}}};
  CopyShape shape = shapes[d.require({"128x256b", "128x128b", "64x128b", "32x128b"})];
  if (shape.rows == 32)
    d.require({"warpx4"});
  if (shape.rows == 64 && d.require({"warpx2::02_13", "warpx2::01_23"}) == 1)
    shape.sources = {0, 0, 1, 1};
  Address address = d.address(Space::Generic);
  Slot descriptor = d.source(u64Type);
  d.define([=](Warp &warp, LaneMask mask) {
    for (unsigned lane : Lanes{mask})
      issueCopy(warp, lane, shape, warp.evaluate(address, lane), warp[descriptor][lane]);
  });
}

} // namespace raddle::emulator
