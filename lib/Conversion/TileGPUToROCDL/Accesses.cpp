// Masked loads, stores and atomics, buffer loads, and reads of the LDS.

#include "Amd.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::rocdl;

static constexpr unsigned kBufferSpace = 8;
/// The last word of a buffer's descriptor: elements of 32 bits, and nothing else special.
static constexpr int64_t kBufferFormat = 0x27000;

static unsigned getBytes(Type type) {
  auto vector = cast<VectorType>(type);
  return vector.getNumElements() * vector.getElementTypeBitWidth() / 8;
}

/// What `body` gives where `mask` holds, and else `otherwise`, which may be null like it.
static Value where(Emitter &e, Value mask, Value otherwise, function_ref<Value()> body) {
  if (matchPattern(mask, m_One()))
    return body();
  if (!otherwise) {
    e.when(mask, [&] { body(); });
    return {};
  }
  return e.when(mask, otherwise, [&] { return SmallVector<Value>{body()}; })[0];
}

Value Amd::load(Emitter &e, Value pointer, Value mask, Value otherwise, bool constant) const {
  return where(e, mask, otherwise, [&] {
    return LLVM::LoadOp::create(e, otherwise.getType(), pointer, getBytes(otherwise.getType()),
                                /*isVolatile=*/false, /*isNonTemporal=*/false, constant);
  });
}

void Amd::store(Emitter &e, Value pointer, Value mask, Value vector) const {
  where(e, mask, {}, [&] {
    LLVM::StoreOp::create(e, vector, pointer, getBytes(vector.getType()));
    return Value();
  });
}

Value Amd::addAtomically(Emitter &e, Value pointer, Value mask, Value value, bool) const {
  bool shared = cast<LLVM::LLVMPointerType>(pointer.getType()).getAddressSpace() == kSharedSpace;
  return where(e, mask, e.getZero(value.getType()), [&] {
    return LLVM::AtomicRMWOp::create(
        e, value.getType().isInteger() ? LLVM::AtomicBinOp::add : LLVM::AtomicBinOp::fadd, pointer,
        value, LLVM::AtomicOrdering::monotonic, shared ? "workgroup" : "agent");
  });
}

void Amd::fenceDevice(Emitter &e) const {
  LLVM::FenceOp::create(e, LLVM::AtomicOrdering::acq_rel, "agent");
}

void Amd::copyChunk(Emitter &e, Value from, Value to) const {
  Value zeros = e.getZero(VectorType::get(kChunkBytes / 4, e.getI32Type()));
  store(e, to, e.getTrue(), load(e, from, e.getTrue(), zeros, /*constant=*/false));
}

static Value getBuffer(Emitter &e, const Chunk &chunk) {
  return call(e, "make.buffer.rsrc", LLVM::LLVMPointerType::get(e.getContext(), kBufferSpace),
              {chunk.corner, Int::constant(e, e.getI16Type(), 0), chunk.bytes.to(e.getI64Type()),
               e.i32(kBufferFormat)});
}

/// A buffer has less than 2^31 bytes, so this offset is outside it whatever is added.
static Value getOffset(Emitter &e, const Chunk &chunk) {
  return chunk.inLine.select(chunk.offset + chunk.shift, INT32_MIN);
}

Value Amd::loadChunk(Emitter &e, const Chunk &chunk, VectorType vector) const {
  unsigned bytes = getBytes(vector);
  Type type = e.getIntegerType(8 * std::min(bytes, 4U));
  if (bytes > 4)
    type = VectorType::get(bytes / 4, type);
  return e.bitcast(call(e, "raw.ptr.buffer.load", type,
                        {getBuffer(e, chunk), getOffset(e, chunk), e.i32(0), e.i32(0)}),
                   vector);
}

void Amd::streamChunk(Emitter &e, const Chunk &chunk, Int to) const {
  call(e, "raw.ptr.buffer.load.lds", {},
       {getBuffer(e, chunk), e.getSharedPointer(to), e.i32(kChunkBytes), getOffset(e, chunk),
        e.i32(0), e.i32(0), e.i32(0)});
}

void Amd::endStream(Emitter &) const {}

Value Amd::readOperand(Emitter &e, Value pointer, VectorType vector, bool transposes) const {
  if (!transposes)
    return LLVM::LoadOp::create(e, vector, pointer, getBytes(vector));
  return e.bitcast(call(e, "ds.read.tr16.b64", VectorType::get(4, e.getI16Type()), pointer),
                   vector);
}
