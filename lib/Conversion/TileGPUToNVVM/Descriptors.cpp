// The matrix descriptors of wgmma and tcgen05.mma.

#include "Descriptors.h"
#include "Ptx.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::nvvm;
using namespace raddle::tilegpu;
using llvm::formatv;

/// A descriptor holds addresses and strides in chunks, in fields of 14 bits.
static constexpr int64_t kFieldMask = (1 << 14) - 1;

Descriptors::Descriptors(Emitter &e, SharedType type, Value tile, int kAxis, Int first)
    : e(e), layout(type.getLayout()), kAxis(kAxis) {
  // The "stride" field steps over eight lines and the "leading" field over a panel, except in an
  // unswizzled operand that is not K-major, where they change places.
  int64_t stride = kSwizzleLines * layout.getLineBytes() / kChunkBytes;
  int64_t panel = layout.extents[1 - layout.innerAxis] * layout.getLineBytes() / kChunkBytes;
  int64_t leading = panel, swizzle = layout.getSwizzleBytes();
  if (!swizzle && !isKMajor())
    std::swap(stride, leading);
  // The modes are 0 for none, and 1, 2, 3 for 128, 64, 32 bytes.
  int64_t mode = swizzle ? 1 + llvm::Log2_64(kBankLineBytes / swizzle) : 0;
  int64_t version = e.target.hasTensorMemory();
  high = e.i32(static_cast<int32_t>(mode << 30 | version << 14 | stride));

  // In a cluster the address also holds the block's rank, above the field.
  Int base = e(LLVM::PtrToIntOp::create(e, e.getI32Type(), e.kernel.sharedBase));
  Int skip =
      isKMajor() ? first * (layout.getLineBytes() / kChunkBytes) : first / layout.width * panel;
  Value chunks =
      arith::ShRUIOp::create(e, tile, e.i32(llvm::Log2_64(kChunkBytes)), /*isExact=*/true);
  low = (base / kChunkBytes & kFieldMask) + (leading << 16) + skip + chunks;
}

Value Descriptors::get(int64_t index, int64_t k) const {
  return e.bitcast(e.toVector({e(low) + getOffset(index, k) / kChunkBytes, high}), e.getI64Type());
}

void Descriptors::tieTo(const Descriptors &other) {
  // The top bit of that word is never set.
  Ptx ptx(e);
  ptx.out(e.getI32Type());
  low = e(low) + ptx.emitPure(formatv("shr.u32 $0, {0}, 31;", ptx.in(other.low)))[0];
}
