// The instructions that a back end gives to the shared lowering.

#ifndef RADDLE_CONVERSION_TILEGPUTOLLVM_VENDOR_H
#define RADDLE_CONVERSION_TILEGPUTOLLVM_VENDOR_H

#include "raddle/Conversion/TileGPUToLLVM/Emitter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle {

class Lowerings;

/// Some of a warp's registers, on their way to a tile in shared memory.
struct SharedWrite {
  const RegisterLayout &from;
  const SharedLayout &to;
  /// The tile's offset in shared memory.
  mlir::Value tile;
  /// A register goes to `origin`, plus its own coordinate, plus what its lane adds under `from`.
  Point origin;
  /// In the order of their numbers.
  llvm::SmallVector<std::pair<Coordinate, mlir::Value>> registers;
};

/// A box in shared memory, to be stored at an array's `indices` if `mask` holds.
struct StoredBox {
  mlir::Value offset;
  llvm::SmallVector<Int> indices;
  mlir::Value mask;
};

/// Part of a line of a streamed tile.
struct Chunk {
  /// The tile's corner, and the bytes from there past its last line that the array has. All threads
  /// agree on them.
  mlir::Value corner;
  Int bytes;
  /// The chunk is `offset + shift` bytes from the corner.
  Int offset;
  int64_t shift;
  /// Whether the array has that line, which is to say that the chunk is within `bytes`; and whether
  /// its lines reach this far.
  Int hasLine, inLine;
};

/// Columns of tensor memory, in the lanes of one warp. All its threads agree on the place.
struct ColumnSpan {
  Int lane, column;
  int64_t count;
};

/// The instructions of the chips that have roles, and an engine that copies.
class RoleVendor {
public:
  virtual ~RoleVendor() = default;

  /// True in one lane of the warp, always the same.
  virtual mlir::Value elect(Emitter &e) const = 0;

  /// Gives the engine the tile that starts at the array's `indices`, to copy to `tile` and count
  /// off barrier `index` of `barriers`.
  virtual void fetchTile(Emitter &e, tilegpu::CopyOp op, mlir::Value tile,
                         llvm::ArrayRef<Int> indices, mlir::Value barriers,
                         mlir::Value index) const = 0;
  /// Gives the engine, as one batch, boxes that the warp has written. `op` is the store.
  virtual void storeBoxes(Emitter &e, mlir::Operation *op,
                          llvm::ArrayRef<StoredBox> boxes) const = 0;
  /// Waits until the engine has read all of the warp's batches but the last `pending`.
  virtual void awaitBoxes(Emitter &e, int64_t pending) const = 0;

  /// Moves words between each thread and its lane of tensor memory. Each span is a run of columns,
  /// and the words are those of all spans in order.
  virtual llvm::SmallVector<mlir::Value> readColumns(Emitter &e,
                                                     llvm::ArrayRef<ColumnSpan> spans) const = 0;
  virtual void writeColumns(Emitter &e, llvm::ArrayRef<ColumnSpan> spans,
                            mlir::ValueRange words) const = 0;

  /// Makes `kernel`'s parameter `index` a tensor map.
  virtual void declareTensorMap(mlir::func::FuncOp kernel, unsigned index) const = 0;
  /// Readies such a parameter for use, and gives what `KernelState::tensorMaps` holds for it.
  virtual mlir::Value openTensorMap(Emitter &e, mlir::Value parameter) const = 0;
  /// Starts a role that has `budget` registers, in a block that started with `entry`.
  virtual void setRegisters(Emitter &e, int64_t entry, int64_t budget) const = 0;
};

class Vendor {
public:
  virtual ~Vendor() = default;

  /// Adds the lowerings of the ops that only this vendor can do: dots, barriers, and the
  /// indices of blocks.
  virtual void addLowerings(Lowerings &lowerings) const = 0;

  /// The thread's index in the block.
  virtual mlir::Value getThreadIndex(Emitter &e) const = 0;
  /// The i32 `word` of another lane.
  virtual mlir::Value shuffle(Emitter &e, mlir::Value word, mlir::Value lane) const = 0;
  /// The i32 `word`, such that what is computed from it stays where it is.
  virtual mlir::Value anchor(Emitter &e, mlir::Value word) const { return word; }
  /// Waits for the warp's lanes, and orders their accesses to memory.
  virtual void syncWarp(Emitter &e) const = 0;
  /// Rounds two f32 to nearest even, giving a packed pair of floats of 16 bits, or of the chip's
  /// own floats of 8 bits, which saturate.
  virtual mlir::Value narrowPair(Emitter &e, mlir::Value low, mlir::Value high,
                                 mlir::Type element) const = 0;
  /// A packed pair of the latter, as one of f16.
  virtual mlir::Value widenPair(Emitter &e, mlir::Value pair, mlir::Type element) const = 0;
  /// 2 to the power of an f32.
  virtual mlir::Value exp2(mlir::ImplicitLocOpBuilder &builder, mlir::Value x) const = 0;
  /// One over a normal f32, to about the last place.
  virtual mlir::Value invert(mlir::ImplicitLocOpBuilder &builder, mlir::Value x) const = 0;

  /// Loads an aligned vector where `mask` holds, and else gives `otherwise`. `constant` says that
  /// the kernel never writes that memory.
  virtual mlir::Value load(Emitter &e, mlir::Value pointer, mlir::Value mask, mlir::Value otherwise,
                           bool constant) const = 0;
  virtual void store(Emitter &e, mlir::Value pointer, mlir::Value mask,
                     mlir::Value vector) const = 0;
  /// Adds one element where `mask` holds, ordering nothing. Gives zero elsewhere, and what memory
  /// held if that is wanted.
  virtual mlir::Value addAtomically(Emitter &e, mlir::Value pointer, mlir::Value mask,
                                    mlir::Value value, bool wantsOld) const = 0;
  /// Releases and acquires, across the whole device.
  virtual void fenceDevice(Emitter &e) const = 0;
  /// Starts copying one aligned chunk from global to shared memory; `awaitChunks` ends all such
  /// copies of the thread.
  virtual void copyChunk(Emitter &e, mlir::Value from, mlir::Value to) const = 0;
  virtual void awaitChunks(Emitter &e) const = 0;
  /// Makes the write with instructions of the whole warp, if there are any for it.
  virtual bool writeMatrices(Emitter &e, const SharedWrite &write) const = 0;

  /// Loads a chunk, or a part of one, as `vector`; zeros if the array does not have it.
  virtual mlir::Value loadChunk(Emitter &e, const Chunk &chunk, mlir::VectorType vector) const = 0;
  /// Starts copying a chunk, or zeros. The warp's chunks go side by side, from offset `to` of
  /// shared memory. `endStream` follows those of one tile.
  virtual void streamChunk(Emitter &e, const Chunk &chunk, Int to) const = 0;
  virtual void endStream(Emitter &e) const = 0;

  /// One instruction of a read of an operand, which gives `vector`.
  virtual mlir::Value readOperand(Emitter &e, mlir::Value pointer, mlir::VectorType vector,
                                  bool transposes) const = 0;
  /// One instruction of `op`. The operands are words of 32 bits.
  virtual llvm::SmallVector<mlir::Value> multiply(Emitter &e, tilegpu::WarpDotOp op,
                                                  mlir::ValueRange a, mlir::ValueRange b,
                                                  mlir::ValueRange acc) const = 0;

  /// Null if no chip of the vendor has roles.
  virtual const RoleVendor *getRoles() const { return nullptr; }
};

} // namespace raddle

#endif // RADDLE_CONVERSION_TILEGPUTOLLVM_VENDOR_H
