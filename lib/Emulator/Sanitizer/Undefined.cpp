// How each kind of instruction passes undefined bits on.

#include "Sanitizer/Undefined.h"

#include "Machine/Cluster.h"
#include "Machine/TensorMemory.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;
using llvm::StringRef;

namespace raddle::emulator {

using Doubt = UndefinedValues::Doubt;
using Flow = Instruction::Flow;

Doubt UndefinedValues::get(Slot slot, unsigned lane) const {
  auto found = registers.find(slot);
  return found == registers.end() ? Doubt() : found->second->doubts[lane];
}

LaneMask UndefinedValues::findLanes(Slot slot) const {
  auto found = registers.find(slot);
  return found == registers.end() ? 0 : found->second->lanes;
}

void UndefinedValues::set(const Kernel &kernel, Slot slot, unsigned lane, Doubt doubt) {
  doubt.bits &= slot == sinkSlot ? 0 : lowBits(kernel.registerBits[slot]);
  if (!doubt.bits && !findLanes(slot))
    return;
  std::unique_ptr<Register> &entry = registers[slot];
  if (!entry)
    entry = std::make_unique<Register>();
  entry->doubts[lane] = doubt;
  entry->lanes = (entry->lanes & ~onlyLane(lane)) | LaneMask{doubt.bits != 0} << lane;
  if (!entry->lanes)
    registers.erase(slot);
}

void UndefinedValues::checkUse(const Actor &actor, Slot slot, LaneMask lanes, uint64_t bits) const {
  for (unsigned lane : Lanes{lanes & findLanes(slot)}) {
    Doubt doubt = get(slot, lane);
    if (!(doubt.bits & bits))
      continue;
    return actor.suspect([&] {
      std::string what =
          doubt.origin->opcode.starts_with("shfl")
              ? formatv("shuffle from lane {0}, which takes no part,", doubt.source).str()
          : doubt.origin->opcode.starts_with("tcgen05")
              ? "read of uninitialised " + describeTensorAddress(doubt.source)
              : formatv("read of uninitialised shared memory at offset {0}",
                        doubt.source - reservedSharedBytes)
                    .str();
      return formatv("{0} by {1}; its value is used in lane {2}", what,
                     actor.warp->launch.kernel.describe(*doubt.origin), lane)
          .str();
    });
  }
}

/// Whether each bit of the result depends on only a few bits of the sources.
static bool isBitwise(StringRef opcode) {
  auto [family, modifiers] = opcode.split('.');
  constexpr std::array families{"and", "or",  "xor", "not",  "lop3", "shl",  "shr",  "shf",
                                "bfe", "bfi", "mov", "prmt", "brev", "selp", "szext"};
  return llvm::is_contained(families, family) ||
         (family == "cvt" && !modifiers.contains('f') && !modifiers.contains('e') &&
          !modifiers.contains("sat"));
}

/// Whether undefined bits can reach only those to their left, as in an integer sum.
static bool carriesLeft(StringRef opcode) {
  auto [family, modifiers] = opcode.split('.');
  return llvm::is_contained({"add", "sub", "neg", "mul", "mad"}, family) &&
         !modifiers.contains('f') && !modifiers.contains("hi") && !modifiers.contains("sat");
}

/// Executes a bitwise instruction with the undefined bits all clear, all set, and flipped in one
/// source at a time, to see which bits of each result change. Leaves the registers as they were.
static std::vector<uint64_t> findReach(Warp &warp, const Instruction &instruction, unsigned lane,
                                       llvm::ArrayRef<Doubt> doubts) {
  llvm::SmallVector<std::pair<Slot, uint64_t>> saved;
  for (Slot slot : llvm::concat<const Slot>(instruction.reads, instruction.writes))
    saved.emplace_back(slot, warp[slot][lane]);
  auto attempt = [&](auto alter) {
    for (auto [index, doubt] : llvm::enumerate(doubts))
      if (uint64_t value = alter(index, saved[index].second, doubt.bits);
          value != saved[index].second)
        warp[saved[index].first][lane] = value;
    instruction.execute(warp, onlyLane(lane));
    std::vector<uint64_t> results;
    for (Slot slot : instruction.writes)
      results.push_back(warp[slot][lane]);
    for (auto [slot, value] : saved)
      warp[slot][lane] = value;
    return results;
  };
  std::vector<uint64_t> plain = attempt([](size_t, uint64_t value, uint64_t) { return value; });
  std::vector<uint64_t> reach(plain.size());
  auto compare = [&](auto alter) {
    for (auto [index, result] : llvm::enumerate(attempt(alter)))
      reach[index] |= result ^ plain[index];
  };
  compare([](size_t, uint64_t value, uint64_t bits) { return value & ~bits; });
  compare([](size_t, uint64_t value, uint64_t bits) { return value | bits; });
  for (size_t flipped = 0; flipped < doubts.size(); ++flipped)
    if (doubts[flipped].bits)
      compare([=](size_t index, uint64_t value, uint64_t bits) {
        return index == flipped ? value ^ bits : value;
      });
  return reach;
}

void UndefinedValues::compute(const Actor &actor, LaneMask lanes, LaneMask doubtful) {
  const Instruction &instruction = *actor.instruction;
  bool bitwise = instruction.isBitwise || isBitwise(instruction.opcode),
       carries = carriesLeft(instruction.opcode);
  // A packed instruction keeps its halves apart.
  unsigned half = 0;
  if (StringRef(instruction.opcode).ends_with("x2") && instruction.writes.size() == 1 &&
      !instruction.opcode.starts_with("set") && !instruction.opcode.starts_with("cvt"))
    half = StringRef(instruction.opcode).ends_with("f32x2") ? 32 : 16;
  for (unsigned lane : Lanes{lanes}) {
    llvm::SmallVector<Doubt, 4> doubts;
    Doubt any;
    if (doubtful >> lane & 1) {
      for (auto [slot, bits] : llvm::zip_equal(instruction.reads, instruction.readBits)) {
        Doubt &doubt = doubts.emplace_back(get(slot, lane));
        doubt.bits &= lowBits(bits);
        if (doubt.bits)
          any = {any.bits | doubt.bits, doubt.origin, doubt.source};
      }
    }
    uint64_t spread = half      ? (any.bits & lowBits(half) ? lowBits(half) : 0) |
                                      (any.bits >> half ? ~lowBits(half) : 0)
                      : carries ? any.bits | -any.bits
                                : -uint64_t{any.bits != 0};
    std::vector<uint64_t> reach;
    if (any.bits && instruction.kind == Instruction::Kind::Move)
      spread = any.bits;
    else if (any.bits && bitwise)
      reach = findReach(*actor.warp, instruction, lane, doubts);
    for (auto [index, slot] : llvm::enumerate(instruction.writes))
      set(actor.warp->launch.kernel, slot, lane,
          {reach.empty() ? spread : reach[index], any.origin, any.source});
  }
}

void UndefinedValues::execute(const Actor &actor, LaneMask lanes) {
  const Instruction &instruction = *actor.instruction;
  LaneMask doubtful = 0, overwritten = 0;
  for (auto [slot, bits] : llvm::zip_equal(instruction.reads, instruction.readBits)) {
    doubtful |= findLanes(slot) & lanes;
    if (instruction.flow != Flow::Computes)
      checkUse(actor, slot, lanes, lowBits(bits));
  }
  for (Slot slot : instruction.writes)
    overwritten |= findLanes(slot) & lanes;
  if (instruction.flow == Flow::Computes && (doubtful || overwritten))
    compute(actor, doubtful | overwritten, doubtful);
  if (instruction.execute)
    instruction.execute(*actor.warp, lanes);
  if (instruction.flow == Flow::Uses)
    for (unsigned lane : Lanes{overwritten})
      for (Slot slot : instruction.writes)
        set(actor.warp->launch.kernel, slot, lane, {});
}

void UndefinedValues::noteLoad(const Actor &actor, unsigned lane, const Place &place, Type type,
                               llvm::ArrayRef<Slot> results, uint16_t blank) {
  unsigned position = 0;
  for (Slot slot : results) {
    Doubt whole;
    for (unsigned byte = 0; byte < type.bytes(); ++byte, ++position) {
      Doubt part = blank >> position & 1 ? Doubt{0xff, actor.instruction, place.offset + position}
                                         : local.lookup(place.data + position);
      if (!whole.bits)
        whole = {0, part.origin, part.source};
      whole.bits |= part.bits << 8 * byte;
    }
    whole.bits = type.extend(whole.bits);
    set(actor.warp->launch.kernel, slot, lane, whole);
  }
}

uint16_t UndefinedValues::findBytes(unsigned lane, Type type, llvm::ArrayRef<Slot> values) const {
  uint16_t bytes = 0;
  for (auto [index, slot] : llvm::enumerate(values))
    for (unsigned byte = 0; byte < type.bytes(); ++byte)
      if (get(slot, lane).bits >> 8 * byte & 0xff)
        bytes |= 1U << (index * type.bytes() + byte);
  return bytes;
}

void UndefinedValues::noteStore(const Actor &actor, unsigned lane, const Place &place, Type type,
                                llvm::ArrayRef<Slot> values) {
  const uint8_t *data = place.data;
  for (Slot slot : values) {
    if (place.space == Space::Global)
      checkUse(actor, slot, onlyLane(lane), lowBits(type.totalBits()));
    if (place.space != Space::Local)
      continue;
    Doubt doubt = get(slot, lane);
    for (unsigned byte = 0; byte < type.bytes(); ++byte, ++data) {
      if (uint64_t bits = doubt.bits >> 8 * byte & 0xff)
        local[data] = {bits, doubt.origin, doubt.source};
      else
        local.erase(data);
    }
  }
}

} // namespace raddle::emulator
