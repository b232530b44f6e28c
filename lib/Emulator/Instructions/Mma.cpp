// mma.sync: the product of fragments that one warp holds in its registers.

#include "Instructions/Instructions.h"
#include "Instructions/Matrices.h"

namespace raddle::emulator {

namespace {
struct MmaForm {
  unsigned rows = 0, depth = 0;
  Type aType, bType, sumType;
  Slots d, a, b, c;
  bool saturates = false;
};
} // namespace

// A quad of lanes shares a row of A, C and D, or a column of B. A's registers go 8 rows down if
// there are 16, and then 16 bytes along K, as B's do.
static void multiply(const MmaForm &form, Warp &warp) {
  constexpr unsigned maxRows = 16, maxDepth = 32;
  unsigned bits = form.aType.bits, perRegister = 32 / bits, eights = form.rows / 8;
  std::array<std::array<float, maxDepth>, maxRows> a;
  std::array<Eight, maxDepth> b;
  for (auto [index, slot] : llvm::enumerate(form.a))
    for (unsigned lane = 0; lane < warpSize; ++lane)
      for (unsigned i = 0; i < perRegister; ++i)
        a[index % eights * 8 + lane / 4][(index / eights * 4 + lane % 4) * perRegister + i] =
            decodeElement(warp[slot][lane] >> i * bits, form.aType);
  for (auto [index, slot] : llvm::enumerate(form.b))
    for (unsigned lane = 0; lane < warpSize; ++lane)
      for (unsigned i = 0; i < perRegister; ++i)
        b[(index * 4 + lane % 4) * perRegister + i][lane / 4] =
            decodeElement(warp[slot][lane] >> i * bits, form.bType);

  std::array<Eight, maxRows> sums = {};
  for (unsigned k = 0; k < form.depth; ++k)
    for (unsigned row = 0; row < form.rows; ++row)
      sums[row] += a[row][k] * b[k];

  Type type = form.sumType;
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    std::array<uint64_t, 4> results = {};
    for (unsigned value = 0; value < 2 * eights; ++value) {
      unsigned index = value * type.bits / 32, shift = value * type.bits % 32;
      uint64_t old = warp[form.c[index]][lane] >> shift;
      float sum = sums[value / 2 * 8 + lane / 4][lane % 4 * 2 + value % 2];
      if (type.isFloat()) {
        results[index] |= encodeFloat(decodeFloat(old, type) + sum, type) << shift;
        continue;
      }
      int64_t total = static_cast<int32_t>(old) + static_cast<int64_t>(sum);
      results[index] = form.saturates ? std::clamp<int64_t>(total, INT32_MIN, INT32_MAX) : total;
    }
    for (auto [index, slot] : llvm::enumerate(form.d))
      warp[slot][lane] = results[index];
  }
}

static void decodeMma(Decoder &d) {
  constexpr std::array<std::pair<unsigned, unsigned>, 5> shapes{
      {{8, 16}, {16, 4}, {16, 8}, {16, 16}, {16, 32}}};
  MmaForm form;
  d.requireAligned();
  std::tie(form.rows, form.depth) =
      shapes[d.require({"m8n8k16", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"})];
  d.require({"row"});
  d.require({"col"});
  form.saturates = d.take("satfinite");
  form.sumType = d.takeType({"f32", "f16", "s32"});
  form.aType = d.takeType({"f16", "bf16", "tf32", "s8", "u8"});
  form.bType = d.takeType();
  d.takeType();
  unsigned chunks = form.depth * form.aType.bytes() / chunkBytes, eights = form.rows / 8;
  Type held = form.sumType.bits == 16 ? Type{Type::F16, 16, 2} : form.sumType;
  unsigned sums = 2 * eights / held.count;
  form.d = d.dests(held, sums);
  form.a = d.sources(b32Type, eights * chunks);
  form.b = d.sources(b32Type, chunks);
  form.c = d.sources(held, sums);
  d.define([=](Warp &warp, LaneMask mask) {
    if (warp.requireAllLanes(mask))
      multiply(form, warp);
  });
}

void addMma(InstructionTable &table) { table["mma"] = decodeMma; }

} // namespace raddle::emulator
