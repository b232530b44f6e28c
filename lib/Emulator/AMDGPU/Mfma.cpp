// MFMA: the product of matrices that one wave holds in its registers.

#include "AMDGPU/Float8.h"
#include "AMDGPU/Operation.h"
#include "Instructions/Matrices.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

#include <cstring>

namespace raddle::emulator::amdgpu {

namespace {
struct MfmaForm {
  static constexpr size_t largestOperand = 2048;

  /// M and N, which are equal, and K.
  unsigned extent = 0, depth = 0;
  Value a, b, c, d;
};
using Operand = std::array<float, MfmaForm::largestOperand>;
} // namespace

/// Gives K as the outer axis. A lane holds a run along K of row or column `lane % extent`.
static void readOperand(Warp &warp, const Value &value, unsigned extent, Operand &matrix) {
  for (auto [index, element] : llvm::enumerate(value.elements)) {
    const uint64_t *held = warp[element.slot];
    for (unsigned first = 0; first < waveSize; first += extent) {
      float *out = &matrix[first * value.size() + index * extent];
      for (unsigned i = 0; i < extent; ++i)
        out[i] = decodeElement(held[first + i], element.type);
    }
  }
}

// A lane holds column `lane % extent` of C and D in runs of four rows, and the lanes that share a
// column take turns at those.
static void multiply(const MfmaForm &form, Warp &warp) {
  constexpr size_t run = 4, columnsAtOnce = 8;
  size_t extent = form.extent, sharers = waveSize / extent;
  bool isFloat = form.d[0].type.isFloat();
  Operand a, b;
  readOperand(warp, form.a, extent, a);
  readOperand(warp, form.b, extent, b);
  for (size_t row = 0; row < extent; row += run) {
    for (size_t column = 0; column < extent; column += columnsAtOnce) {
      std::array<Eight, run> sums = {};
      for (size_t k = 0; k < form.depth; ++k) {
        Eight right;
        std::memcpy(&right, &b[k * extent + column], sizeof right);
        for (size_t i = 0; i < run; ++i)
          sums[i] += a[k * extent + row + i] * right;
      }
      size_t first = row / run / sharers * run, lane = row / run % sharers * extent + column;
      for (size_t i = 0; i < run; ++i) {
        const uint64_t *old = warp[form.c[first + i].slot] + lane;
        uint64_t *fresh = warp[form.d[first + i].slot] + lane;
        for (size_t j = 0; j < columnsAtOnce; ++j) {
          auto word = static_cast<uint32_t>(old[j]);
          fresh[j] = isFloat ? std::bit_cast<uint32_t>(std::bit_cast<float>(word) + sums[i][j])
                             : word + static_cast<int32_t>(sums[i][j]);
        }
      }
    }
  }
}

static std::optional<Type> parseOperandType(const Chip &chip, llvm::StringRef name) {
  return llvm::StringSwitch<std::optional<Type>>(name)
      .Cases({"fp8", "bf8"}, getFloat8(chip, name))
      .Case("i8", Type{Type::Signed, 8})
      .Case("xf32", Type{Type::TF32, 32})
      .Cases({"f16", "bf16", "f32"}, Type::parse(name))
      .Default(std::nullopt);
}

/// Names the formats of the scaled form. LLVM reads two constant scales of 0 as none.
static std::pair<llvm::StringRef, llvm::StringRef> findUnscaledFormats(Operation &op) {
  enum { FormatA = 3, FormatB, ByteA, ScaleA, ByteB, ScaleB };
  auto isOne = [&](size_t scale, size_t byte) {
    return (op.getImmediate(scale) >> op.getImmediate(byte) % 4 * 8 & 0xff) == 127;
  };
  if (!(op[ScaleA].constant == 0U && op[ScaleB].constant == 0U) &&
      !(isOne(ScaleA, ByteA) && isOne(ScaleB, ByteB)))
    op.builder.fail("is not emulated with scales");
  auto name = [&](size_t format) {
    return op.getImmediate(format) == 0 ? "fp8" : op.getImmediate(format) == 1 ? "bf8" : "";
  };
  return {name(FormatA), name(FormatB)};
}

// A name is like "amdgcn.mfma.f32.32x32x8bf16.1k" or "amdgcn.mfma.f32.16x16x32.fp8.bf8".
void decodeMfma(Operation &op) {
  Builder &builder = op.builder;
  MfmaForm form;
  llvm::StringRef rest = op.name;
  rest.consume_front("amdgcn.mfma.");
  bool isScaled = rest.consume_front("scale.");
  rest = rest.split('x').second;
  rest.consumeInteger(10, form.extent);
  rest.consume_front("x");
  rest.consumeInteger(10, form.depth);
  rest.consume_front(".");
  rest.consume_back(".1k");
  auto [aName, bName] = isScaled ? findUnscaledFormats(op) : rest.split('.');
  std::optional<Type> aType = parseOperandType(builder.chip, aName);
  std::optional<Type> bType =
      rest.contains('.') || isScaled ? parseOperandType(builder.chip, bName) : aType;
  if (!aType || !bType)
    return builder.fail("is not emulated for these types");
  unsigned laneBits = op[0].countBits();
  if (form.extent < 16 || form.extent * form.depth * aType->bits != laneBits * waveSize ||
      op[1].countBits() != laneBits)
    return builder.fail("is not emulated, as it multiplies several blocks");
  if (laneBits == 32 && aType->kind != Type::F32)
    return builder.fail("does not exist on " + builder.chip.name);
  if ((laneBits > 64 && !op.requireChip(950)) ||
      (aType->kind == Type::TF32 && !op.requireChip(942)))
    return;
  if (!isScaled && (op.getImmediate(3) || op.getImmediate(4) || op.getImmediate(5)))
    return builder.fail("is not emulated with a broadcast (cbsz, abid or blgp)");

  form.a = repack(builder, op[0], *aType);
  form.b = repack(builder, op[1], *bType);
  form.c = op[2];
  form.d = op.result;
  auto reads = llvm::to_vector_of<Element>(
      llvm::concat<const Element>(form.a.elements, form.b.elements, form.c.elements));
  Instruction &instruction = builder.emit(form.d.elements, reads, [=](Warp &warp, LaneMask mask) {
    if (warp.requireAllLanes(mask))
      multiply(form, warp);
  });
  instruction.flow = Instruction::Flow::Uses;
  instruction.together = Instruction::Together::WholeWarp;
}

} // namespace raddle::emulator::amdgpu
