// Names the tensor, copy, barrier and descriptor forms that an instruction executes.
//
// A form is what the emulator could misread on its own: an opcode, or one mode of
// a descriptor or a tensor map. Independent modes are separate forms.

#include "PTX/Forms.h"

#include "Instructions/Instructions.h"
#include "Machine/Memory.h"
#include "Machine/TensorMap.h"

#include "llvm/ADT/StringExtras.h"

#include <cstring>

using llvm::StringRef;

namespace raddle::emulator {

/// Adds the forms that depend on the values in one lane.
using Observer = std::function<void(Warp &, unsigned lane, FormSet &)>;

static uint64_t evaluate(Warp &warp, unsigned lane, const Operand &operand) {
  if (operand.kind == Operand::Integer)
    return operand.value;
  if (operand.kind != Operand::Address)
    return warp[operand.slot][lane] & lowBits(operand.bits);
  return evaluate(warp, lane, operand.parts.front()) + operand.value;
}

/// The opcode without its shape, and without modifiers that only spell out a default.
static std::string normalise(StringRef opcode) {
  llvm::SmallVector<StringRef> words;
  opcode.split(words, '.');
  if (words.front() == "bar" && words[1] != "warp") {
    words.front() = "barrier";
    words.push_back("aligned");
  }
  // Compilers differ in the order of these modifiers.
  if (words.front() == "cp")
    llvm::erase_if(words, [](StringRef word) { return word.starts_with("cta_group"); });
  if (words.front() == "tcgen05") {
    llvm::sort(llvm::drop_begin(words, 2));
    llvm::erase_if(words, [](StringRef word) {
      return word.starts_with("shared") || word.starts_with("x") || word.ends_with("pack::16b") ||
             word.starts_with("scale_vec") || word.starts_with("block") || word.starts_with("kind");
    });
  }
  bool isBarrier = words.front().ends_with("barrier");
  llvm::replace(words, StringRef("shared::cta"), StringRef("shared"));
  llvm::erase_if(words, [&](StringRef word) {
    return word == "tile" || word == "m8n8" || word.starts_with("m64n") ||
           (isBarrier && (word == "cta" || word == "acquire" || word == "release"));
  });
  return llvm::join(words, ".");
}

static std::string describeSwizzle(uint32_t width) {
  return width == chunkBytes ? "no swizzle" : llvm::formatv("{0}-byte swizzle", width).str();
}

static Observer observeDescriptor(StringRef name, const Operand &operand, bool isTransposed,
                                  unsigned extentBytes, const std::string &elements) {
  return [=](Warp &warp, unsigned lane, FormSet &forms) {
    uint64_t descriptor = evaluate(warp, lane, operand);
    uint32_t start = (descriptor & 0x3fff) << 4;
    uint32_t width = std::array<uint32_t, 4>{chunkBytes, 128, 64, 32}[descriptor >> 62];
    std::string mode = llvm::formatv("wgmma {0}: {1}-major, {2}", name, isTransposed ? "MN" : "K",
                                     describeSwizzle(width));
    forms.insert(mode + elements);
    if (width == chunkBytes)
      return;
    if (isTransposed && extentBytes > width)
      forms.insert(mode + ", several atoms");
    if (isTransposed && extentBytes % width)
      forms.insert(mode + ", part of an atom");
    if (start % width)
      forms.insert(mode + ", starts inside a row");
    if (start % (8 * width) >= width)
      forms.insert(mode + ", starts off the pattern");
    if (descriptor >> 49 & 7)
      forms.insert(mode + ", base offset");
  };
}

static void findWgmmaForms(StringRef opcode, llvm::ArrayRef<Operand> operands, FormSet &fixed,
                           std::vector<Observer> &observers) {
  enum { D, A, B, ScaleD, ScaleA, ScaleB, FirstTranspose };
  unsigned columns = 0;
  opcode.split(".m64n").second.take_while(llvm::isDigit).getAsInteger(10, columns);
  fixed.insert(std::has_single_bit(columns) ? "wgmma N: a power of two"
                                            : "wgmma N: not a power of two");
  if (operands.size() > ScaleB && (operands[ScaleA].value != 1 || operands[ScaleB].value != 1))
    fixed.insert("wgmma: negated");
  std::string elements = opcode.contains("k32.")  ? ", 1-byte elements"
                         : opcode.contains("k8.") ? ", 4-byte elements"
                                                  : "";

  // Only 16-bit operands can be transposed.
  bool mayTranspose = operands.size() > FirstTranspose;
  if (operands[A].kind == Operand::Vector)
    fixed.insert("wgmma A: in registers" + elements);
  else
    observers.push_back(observeDescriptor("A", operands[A],
                                          mayTranspose && operands[FirstTranspose].value,
                                          /*extentBytes=*/128, elements));
  observers.push_back(observeDescriptor("B", operands[B], mayTranspose && operands.back().value,
                                        2 * columns, elements));
  observers.emplace_back([scale = operands[ScaleD]](Warp &warp, unsigned lane, FormSet &forms) {
    forms.insert(evaluate(warp, lane, scale) ? "wgmma D: accumulated" : "wgmma D: overwritten");
  });
}

/// The layouts of its operands in shared memory are wgmma's, so their details are no new forms.
static Observer observeTensorMma(StringRef opcode, llvm::ArrayRef<Operand> operands) {
  return [kind = opcode.split(".kind::").second.split('.').first.str(), a = operands[1],
          b = operands[2], instruction = operands[3]](Warp &warp, unsigned lane, FormSet &forms) {
    uint32_t descriptor = evaluate(warp, lane, instruction);
    std::string shape = llvm::formatv("tcgen05.mma: M = {0} in {1}", (descriptor >> 24 & 31) * 16,
                                      warp.launch.kernel.tensorGroup == 1 ? "a block" : "a pair");
    forms.insert("tcgen05.mma: " + kind);
    forms.insert(shape);
    if (a.kind == Operand::Address)
      forms.insert(shape + ", A in tensor memory");
    if (kind.starts_with("mx"))
      forms.insert(shape + ", with scales");
    if (descriptor >> 13 & 3)
      forms.insert("tcgen05.mma: negated");
    for (auto [operand, transpose] : {std::pair(&a, 15), {&b, 16}}) {
      if (operand->kind == Operand::Address)
        continue;
      bool isTransposed = descriptor >> transpose & 1;
      uint64_t mode = evaluate(warp, lane, *operand) >> 61;
      forms.insert(llvm::formatv("tcgen05.mma operand: {0}-major, {1}", isTransposed ? "MN" : "K",
                                 mode == 1 ? "32-byte atoms"
                                           : describeSwizzle(mode ? 256 >> mode / 2 : chunkBytes)));
      if (isTransposed && kind != "f16" && kind != "tf32")
        forms.insert("tcgen05.mma operand: MN-major, 1-byte elements");
    }
  };
}

static Observer observeTensorCopy(llvm::ArrayRef<Operand> operands) {
  bool loads = operands.front().parts.size() == 1;
  return [loads, tile = operands[loads ? 0 : 1],
          tensor = operands[loads ? 1 : 0]](Warp &warp, unsigned lane, FormSet &forms) {
    TensorMap map;
    Place place = locate(warp.actor(), lane, tensor.parts.front().space,
                         evaluate(warp, lane, tensor), sizeof map, TensorMap::alignment);
    if (!place)
      return;
    std::memcpy(&map, place.data, sizeof map);
    std::string copy = loads ? "TMA load: " : "TMA store: ";
    uint32_t width = map.getSwizzleBytes();
    forms.insert(copy + describeSwizzle(width));
    forms.insert(copy + std::to_string(map.getElementBytes()) + "-byte elements");
    if (evaluate(warp, lane, tile) % (8 * width))
      forms.insert(copy + describeSwizzle(width) + ", starts off the pattern");
    if (map.fillsWithNaN)
      forms.insert(copy + "pads with NaN");
    if (map.element >= TensorMap::TF32)
      forms.insert(copy + "rounds to tf32");
    for (unsigned axis = 0; axis < map.getRank(); ++axis) {
      int64_t first = static_cast<int32_t>(evaluate(warp, lane, tensor.parts[axis + 1]));
      if (first < 0)
        forms.insert(copy + "starts before the tensor");
      if (first + map.box[axis] - 1 > map.lastIndices[axis])
        forms.insert(copy + "ends past the tensor");
      if (map.elementStrides[axis] != 1)
        forms.insert(copy + "skips elements");
    }
  };
}

static Observer observeSmallCopy(llvm::ArrayRef<Operand> operands, bool hasCacheHint) {
  enum { To, From, Size, SourceSize };
  bool mayPad = operands.size() > (hasCacheHint ? SourceSize + 1 : SourceSize);
  return [size = operands[Size].value,
          taken = operands[mayPad ? SourceSize : Size]](Warp &warp, unsigned lane, FormSet &forms) {
    uint64_t bytes = evaluate(warp, lane, taken);
    forms.insert(llvm::formatv("cp.async: {0} bytes", size));
    if (taken.bits == 1)
      forms.insert("cp.async: a predicate ignores the source");
    else if (bytes < size)
      forms.insert(bytes ? "cp.async: partly zeros" : "cp.async: all zeros");
  };
}

/// What an optional operand, or the count of a wait, adds to the opcode's form.
static StringRef describeOperands(StringRef form, llvm::ArrayRef<Operand> operands) {
  if (form.contains("wait_group"))
    return operands.front().value ? ", some pending" : ", none pending";
  if (form.starts_with("barrier.sync") && operands.size() == 2)
    return ", with a count";
  if (form.starts_with("mbarrier.arrive") && !form.contains("expect_tx") && operands.size() == 3)
    return ", with a count";
  return "";
}

void recordForms(Instruction &instruction, llvm::ArrayRef<Operand> operands, FormSet &executed) {
  constexpr std::array families{"bar",       "barrier",  "cp",         "elect",    "fence",
                                "mapa",      "ldmatrix", "mbarrier",   "membar",   "prefetch",
                                "tensormap", "wgmma",    "setmaxnreg", "stmatrix", "griddepcontrol",
                                "mma",       "tcgen05"};
  StringRef opcode = instruction.opcode;
  if (!llvm::is_contained(families, opcode.split('.').first))
    return;
  std::string form = normalise(opcode);
  FormSet fixed{form + describeOperands(form, operands).str()};
  std::vector<Observer> observers;
  if (opcode.starts_with("cp") && opcode.contains("cta_group::2"))
    fixed.insert(opcode.contains("multicast") ? "TMA load: multicast in pairs"
                                              : "TMA load: in a pair");
  if (opcode.contains("pack::16b"))
    fixed.insert(opcode.contains("unpack") ? "tcgen05.st: unpacks" : "tcgen05.ld: packs");
  if (opcode.starts_with("tcgen05.mma"))
    observers.push_back(observeTensorMma(opcode, operands));
  else if (opcode.contains(".mma_async"))
    findWgmmaForms(opcode, operands, fixed, observers);
  else if (opcode.contains(".async.bulk.tensor"))
    observers.push_back(observeTensorCopy(operands));
  else if (opcode.starts_with("cp.async.ca") || opcode.starts_with("cp.async.cg"))
    observers.push_back(observeSmallCopy(operands, opcode.contains("cache_hint")));
  // The lanes of an aligned instruction all have the same modes.
  LaneMask observed = instruction.together == Instruction::Together::WholeWarp ? 1 : allLanes;

  instruction.execute = [execute = std::move(instruction.execute), fixed = std::move(fixed),
                         observers = std::move(observers), observed,
                         &executed](Warp &warp, LaneMask mask) {
    execute(warp, mask);
    if (warp.launch.failed())
      return;
    executed.insert(fixed.begin(), fixed.end());
    for (const Observer &observe : observers)
      for (unsigned lane : Lanes{mask & observed})
        observe(warp, lane, executed);
  };
}

} // namespace raddle::emulator
