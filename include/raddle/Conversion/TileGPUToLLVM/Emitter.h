// Builds the code that one thread runs for one op.
//
// After lowering, a tile is its thread's registers, with 16-bit floats packed in pairs; a shared
// tile or memory is a byte offset into shared memory; a tile in tensor memory is its first column,
// and an open sum that and whether a dot has written it; and an array is its address, its extents
// and then its strides, in elements.

#ifndef RADDLE_CONVERSION_TILEGPUTOLLVM_EMITTER_H
#define RADDLE_CONVERSION_TILEGPUTOLLVM_EMITTER_H

#include "raddle/Dialect/TileGPU/IR/Geometry.h"
#include "raddle/Support/Int.h"

namespace raddle {

class Vendor;

/// NVIDIA and AMD number the address spaces alike.
constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

/// What all ops of a kernel share. The values are computed at its entry.
struct KernelState {
  KernelState(const Target &target, const Vendor &vendor) : target(target), vendor(vendor) {}

  const Target &target;
  const Vendor &vendor;
  /// In the block. The warp index is known to be the same in all lanes.
  mlir::Value lane, warp;
  mlir::Value sharedBase;
  /// For each op that uses the copy engine, its tensor map and that map's address.
  llvm::DenseMap<mlir::Operation *, std::pair<tilegpu::TensorMap, mlir::Value>> tensorMaps;
};

/// A coordinate that is known at run time, as one i32 for each axis.
using Point = llvm::SmallVector<Int, 4>;

class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  Emitter(const KernelState &kernel, mlir::Operation *op, const mlir::OpBuilder &builder);

  const KernelState &kernel;
  const Target &target;
  const Vendor &vendor;

  Int operator()(mlir::Value value) { return {*this, value}; }
  Int i32(int64_t value) { return Int::i32(*this, value); }
  Int i64(int64_t value) { return Int::constant(*this, getI64Type(), value); }
  Int getTrue() { return Int::constant(*this, getI1Type(), -1); }
  mlir::Value getZero(mlir::Type type);
  /// Runs `body` where `condition` holds.
  void when(mlir::Value condition, llvm::function_ref<void()> body);
  /// What `body` gives where `condition` holds, and else `otherwise`.
  llvm::SmallVector<mlir::Value> when(mlir::Value condition, mlir::ValueRange otherwise,
                                      llvm::function_ref<llvm::SmallVector<mlir::Value>()> body);

  Int getLane() { return (*this)(kernel.lane); }
  /// These count from the start of the op's role.
  Int getWarp() { return (*this)(kernel.warp) - firstWarp; }
  Int getThread() { return getWarp() * target.lanes + getLane(); }
  int64_t getRoleThreads() const { return warps * target.lanes; }

  /// What this thread's lane, or its warp, adds to the coordinates of its registers.
  Point getPoint(const RegisterLayout &layout, Hardware hardware);
  /// The element in this thread's first register.
  Point getOrigin(const RegisterLayout &layout);
  /// Whether this thread is the first of those that hold the same elements.
  Int isOwner(const RegisterLayout &layout);
  /// Whether `point`, an element under `layout`, is in the tile and not in its padding.
  Int isInside(const RegisterLayout &layout, llvm::ArrayRef<int64_t> shape, const Point &point);

  mlir::Value getSharedPointer(mlir::Value offset);
  Int getSharedOffset(const SharedLayout &layout, const Point &point);
  /// Applies the layout's swizzle, which undoes itself.
  Int permute(const SharedLayout &layout, Int offset);
  /// The address of the element at `point` of the tile at offset `tile`.
  mlir::Value getSharedPointer(mlir::Value tile, const SharedLayout &layout, const Point &point);

  /// Between the lowered form of a tile and one value for each element.
  llvm::SmallVector<mlir::Value> unpack(mlir::ValueRange registers);
  llvm::SmallVector<mlir::Value> pack(mlir::ValueRange elements);

  /// Between elements and the vector that memory holds for them, in which an i1 is a byte.
  mlir::Value toVector(mlir::ValueRange elements);
  llvm::SmallVector<mlir::Value> fromVector(mlir::Value vector, mlir::Type element);
  /// The words of 32 bits that hold the lowered form of a tile.
  llvm::SmallVector<mlir::Value> toWords(mlir::ValueRange registers);
  mlir::Value bitcast(mlir::Value value, mlir::Type type);

  /// The `value` of another lane, for any element type.
  mlir::Value shuffle(mlir::Value value, mlir::Value lane);

private:
  int64_t firstWarp = 0, warps = 0;
};

Point operator+(const Point &point, llvm::ArrayRef<int64_t> shift);
Point operator+(const Point &a, const Point &b);

/// Whether `count` registers of type `element` are lowered in pairs.
bool isPacked(mlir::Type element, int64_t count);

/// The lowered type of a scalar or an element. A float of 8 bits is its bits.
mlir::Type lowerElement(mlir::Type type);

} // namespace raddle

#endif // RADDLE_CONVERSION_TILEGPUTOLLVM_EMITTER_H
