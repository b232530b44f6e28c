// Masked loads, stores and atomics, cp.async and stmatrix.

#include "Nvidia.h"
#include "Ptx.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::nvvm;
using llvm::formatv;

static int64_t getBits(Value vector) {
  auto type = cast<VectorType>(vector.getType());
  return type.getNumElements() * type.getElementTypeBitWidth();
}

/// The number in the chip's name, which says what instructions it has.
static unsigned getCapability(const Target &target) {
  unsigned number = 0;
  target.chip.drop_until(llvm::isDigit).consumeInteger(10, number);
  return number;
}

static bool isShared(Value pointer) {
  return cast<LLVM::LLVMPointerType>(pointer.getType()).getAddressSpace() == kSharedSpace;
}

static StringRef getScope(Value pointer) { return isShared(pointer) ? "cta.shared" : "gpu.global"; }

/// The state space and the type of an access, such as "global.v4.b32".
static std::string getSuffix(Value pointer, int64_t bits, bool constant) {
  std::string space = isShared(pointer) ? "shared" : "global";
  return formatv("{0}{1}{2}.b{3}", space, constant ? ".nc" : "",
                 bits > 32 ? formatv(".v{0}", bits / 32).str() : "", std::min<int64_t>(bits, 32));
}

/// The registers that hold `vector`. PTX has none of one byte.
static SmallVector<Value> toRegisters(Emitter &e, Value vector) {
  int64_t bits = getBits(vector);
  if (bits < 32)
    return {e(e.bitcast(vector, e.getIntegerType(bits))).to(e.getI16Type())};
  return e.fromVector(e.bitcast(vector, VectorType::get(bits / 32, e.getI32Type())),
                      e.getI32Type());
}

Value Nvidia::load(Emitter &e, Value pointer, Value mask, Value otherwise, bool constant) const {
  int64_t bits = getBits(otherwise);
  Ptx ptx(e);
  SmallVector<Value> initial = toRegisters(e, otherwise);
  std::string registers =
      matchPattern(mask, m_One()) ? ptx.out(ValueRange(initial).getTypes()) : ptx.inOut(initial);
  std::string guard = ptx.guard(mask);
  std::string text = formatv("{0}ld.{1} {2}, [{3}];", guard, getSuffix(pointer, bits, constant),
                             registers, ptx.in(pointer));
  Results words = constant ? ptx.emitPure(text) : ptx.emit(text);
  Value all = bits < 32 ? Value(e(words[0]).to(e.getIntegerType(bits))) : e.toVector(words);
  return e.bitcast(all, otherwise.getType());
}

void Nvidia::store(Emitter &e, Value pointer, Value mask, Value vector) const {
  Ptx ptx(e);
  std::string guard = ptx.guard(mask), address = ptx.in(pointer);
  ptx.emit(formatv("{0}st.{1} [{2}], {3};", guard, getSuffix(pointer, getBits(vector), false),
                   address, ptx.inList(toRegisters(e, vector))));
}

/// Before Hopper there is no atomic sum of bf16.
static Value addByExchange(Emitter &e, Value pointer, Value mask, Value value) {
  Ptx ptx(e);
  ptx.inOut(e.getZero(e.getI16Type()));
  std::string guard = ptx.guard(mask), address = ptx.in(pointer);
  Results old = ptx.emit(formatv(
      "{{\n\t.reg .b16 guess, sum, one;\n\t.reg .pred again;\n\tmov.b16 one, 0x3f80;\n"
      "\tsetp.ne.b16 again, one, one;\n\tretry:\n\tmov.b16 guess, $0;\n"
      "\tfma.rn.bf16 sum, guess, one, {2};\n\t{0}atom.relaxed.{3}.cas.b16 $0, [{1}], guess, sum;\n"
      "\t{0}setp.ne.b16 again, $0, guess;\n\t@again bra retry;\n\t}",
      guard, address, ptx.in(e.bitcast(value, e.getI16Type())), getScope(pointer)));
  return e.bitcast(old[0], value.getType());
}

Value Nvidia::addAtomically(Emitter &e, Value pointer, Value mask, Value value,
                            bool wantsOld) const {
  Type type = value.getType();
  if (type.isBF16() && getCapability(e.target) < 90)
    return addByExchange(e, pointer, mask, value);
  unsigned bits = type.getIntOrFloatBitWidth();
  std::string operation =
      formatv("relaxed.{0}.add.{1}{2}", getScope(pointer), bits == 16 ? "noftz." : "",
              type.isInteger() ? formatv("u{0}", bits).str() : getTypeName(type).str());
  Type word = e.getIntegerType(bits);
  Ptx ptx(e);
  if (wantsOld)
    ptx.inOut(e.getZero(word));
  std::string guard = ptx.guard(mask), address = ptx.in(pointer);
  Results old =
      ptx.emit(formatv("{0}{1}.{2} {3}[{4}], {5};", guard, wantsOld ? "atom" : "red", operation,
                       wantsOld ? "$0, " : "", address, ptx.in(e.bitcast(value, word))));
  return wantsOld ? e.bitcast(old[0], type) : e.getZero(type);
}

void Nvidia::fenceDevice(Emitter &e) const { Ptx(e).emit("fence.acq_rel.gpu;"); }

void Nvidia::copyChunk(Emitter &e, Value from, Value to) const {
  Ptx ptx(e);
  std::string destination = ptx.in(to);
  ptx.emit(formatv("cp.async.cg.shared.global [{0}], [{1}], {2};", destination, ptx.in(from),
                   kChunkBytes));
}

void Nvidia::awaitChunks(Emitter &e) const {
  Ptx(e).emit("cp.async.commit_group;");
  Ptx(e).emit("cp.async.wait_group 0;");
}

static Value getAddress(Emitter &e, const Chunk &chunk) {
  return LLVM::GEPOp::create(e, chunk.corner.getType(), e.getI8Type(), chunk.corner,
                             ValueRange(Value(chunk.offset.to(e.getI64Type()))));
}

Value Nvidia::loadChunk(Emitter &e, const Chunk &chunk, VectorType vector) const {
  Chunk whole = chunk;
  whole.offset = chunk.offset + chunk.shift;
  return load(e, getAddress(e, whole), chunk.hasLine & chunk.inLine, e.getZero(vector),
              /*constant=*/true);
}

void Nvidia::streamChunk(Emitter &e, const Chunk &chunk, Int to) const {
  Ptx ptx(e);
  std::string destination = ptx.in(e.getSharedPointer(to + e.getLane() * kChunkBytes));
  std::string source = ptx.in(getAddress(e, chunk));
  ptx.emit(formatv("cp.async.cg.shared.global [{0}], [{1}+{2}], {3}, {4};", destination, source,
                   chunk.shift, kChunkBytes, ptx.in((chunk.hasLine & chunk.inLine) ^ e.getTrue())));
}

void Nvidia::endStream(Emitter &e) const { Ptx(e).emit("cp.async.commit_group;"); }

bool Nvidia::writeMatrices(Emitter &e, const SharedWrite &write) const {
  // A pair of registers must be, across the warp, one 8x8 matrix whose rows are whole chunks.
  constexpr int64_t kRows = 8;
  ArrayRef<Digit> digits = write.from.getDigits();
  int axis = write.from.getFastestAxis();
  std::array<Digit, 3> matrix = {{{Hardware::Register, 2, axis},
                                  {Hardware::Lane, 4, axis},
                                  {Hardware::Lane, kRows, 1 - axis}}};
  if (getCapability(e.target) < 90 || write.to.getRank() != 2 ||
      write.to.getWholeBytes() < kChunkBytes || write.to.elementBytes != 2 ||
      write.to.width % kRows || digits.take_front(matrix.size()) != ArrayRef(matrix))
    return false;

  Int which = e.getLane() / kRows;
  for (ArrayRef rest = write.registers; !rest.empty();) {
    size_t count = llvm::bit_floor(std::min<size_t>(rest.size() / 2, 4));
    const Coordinate &first = rest.front().first;
    // Distances from the first matrix are mostly the same for all instructions.
    Point distance(2, e.i32(0));
    SmallVector<Value> words;
    for (int64_t index = 0; std::cmp_less(index, count); ++index, rest = rest.drop_front(2)) {
      words.push_back(e.bitcast(e.toVector({rest[0].second, rest[1].second}), e.getI32Type()));
      for (int along : {0, 1})
        distance[along] =
            which.equals(index).select(e.i32(rest[0].first[along] - first[along]), distance[along]);
    }
    int outer = 1 - write.to.innerAxis;
    distance[outer] = distance[outer] + e.getLane() % kRows;
    storeMatrices(e, e.getSharedPointer(write.tile, write.to, write.origin + distance + first),
                  words,
                  /*transposed=*/write.to.innerAxis != axis);
  }
  return true;
}
