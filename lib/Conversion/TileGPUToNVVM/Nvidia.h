// The instructions of NVIDIA's chips.

#ifndef RADDLE_LIB_CONVERSION_TILEGPUTONVVM_NVIDIA_H
#define RADDLE_LIB_CONVERSION_TILEGPUTONVVM_NVIDIA_H

#include "raddle/Conversion/TileGPUToLLVM/Lowering.h"

namespace raddle::nvvm {

class Nvidia : public Vendor, public RoleVendor {
public:
  using Value = mlir::Value;

  void addLowerings(Lowerings &lowerings) const override;

  Value getThreadIndex(Emitter &e) const override;
  Value shuffle(Emitter &e, Value word, Value lane) const override;
  void syncWarp(Emitter &e) const override;
  Value elect(Emitter &e) const override;
  Value narrowPair(Emitter &e, Value low, Value high, mlir::Type element) const override;
  Value widenPair(Emitter &e, Value pair, mlir::Type element) const override;
  Value exp2(mlir::ImplicitLocOpBuilder &builder, Value x) const override;
  Value invert(mlir::ImplicitLocOpBuilder &builder, Value x) const override;
  void setRegisters(Emitter &e, int64_t entry, int64_t budget) const override;

  Value load(Emitter &e, Value pointer, Value mask, Value otherwise, bool constant) const override;
  void store(Emitter &e, Value pointer, Value mask, Value vector) const override;
  Value addAtomically(Emitter &e, Value pointer, Value mask, Value value,
                      bool wantsOld) const override;
  void fenceDevice(Emitter &e) const override;
  void copyChunk(Emitter &e, Value from, Value to) const override;
  void awaitChunks(Emitter &e) const override;
  bool writeMatrices(Emitter &e, const SharedWrite &write) const override;
  Value loadChunk(Emitter &e, const Chunk &chunk, mlir::VectorType vector) const override;
  void streamChunk(Emitter &e, const Chunk &chunk, Int to) const override;
  void endStream(Emitter &e) const override;

  Value readOperand(Emitter &e, Value pointer, mlir::VectorType vector,
                    bool transposes) const override;
  Results multiply(Emitter &e, tilegpu::WarpDotOp op, mlir::ValueRange a, mlir::ValueRange b,
                   mlir::ValueRange acc) const override;

  const RoleVendor *getRoles() const override { return this; }
  void declareTensorMap(mlir::func::FuncOp kernel, unsigned index) const override;
  Value openTensorMap(Emitter &e, Value parameter) const override;
  void fetchTile(Emitter &e, tilegpu::CopyOp op, Value tile, llvm::ArrayRef<Int> indices,
                 Value barriers, Value index) const override;
  void storeBoxes(Emitter &e, mlir::Operation *op, llvm::ArrayRef<StoredBox> boxes) const override;
  void awaitBoxes(Emitter &e, int64_t pending) const override;
  Results readColumns(Emitter &e, llvm::ArrayRef<ColumnSpan> spans) const override;
  void writeColumns(Emitter &e, llvm::ArrayRef<ColumnSpan> spans,
                    mlir::ValueRange words) const override;
};

void addWgmmaLowerings(Lowerings &lowerings);
void addTcgen05Lowerings(Lowerings &lowerings);
void addBarrierLowerings(Lowerings &lowerings);

/// PTX's name for a float type.
llvm::StringRef getTypeName(mlir::Type type);
/// The same for the elements of a dot's operand.
llvm::StringRef getOperandName(mlir::Value operand, bool isUnsigned);
mlir::Value getClusterRank(Emitter &e);
/// The address of barrier `index` of an array of them, in this block or the cluster's first.
mlir::Value getBarrier(Emitter &e, mlir::Value barriers, mlir::Value index, bool first = false);
/// Orders this thread's accesses to shared memory before those of TMA and wgmma.
void fenceSharedForAsync(Emitter &e);
/// Stores 8x8 matrices of 16-bit elements, one for each word. Lane `8 i + r` points at row `r` of
/// matrix `i`.
void storeMatrices(Emitter &e, mlir::Value pointer, mlir::ValueRange words, bool transposed);

} // namespace raddle::nvvm

#endif // RADDLE_LIB_CONVERSION_TILEGPUTONVVM_NVIDIA_H
