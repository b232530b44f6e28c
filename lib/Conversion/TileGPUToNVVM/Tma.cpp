// The copy engine's work as TMA.

#include "Nvidia.h"
#include "Ptx.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::nvvm;
using namespace raddle::tilegpu;
using llvm::formatv;

static constexpr int64_t kTensorMapBytes = 128, kTensorMapAlignment = 64;

void Nvidia::declareTensorMap(func::FuncOp kernel, unsigned index) const {
  // Without grid_constant, taking the parameter's address would copy it to the stack.
  Builder builder(kernel.getContext());
  Type bytes = LLVM::LLVMArrayType::get(builder.getI8Type(), kTensorMapBytes);
  kernel.setArgAttr(index, "llvm.byval", TypeAttr::get(bytes));
  kernel.setArgAttr(index, "llvm.align", builder.getI64IntegerAttr(kTensorMapAlignment));
  kernel.setArgAttr(index, "nvvm.grid_constant", builder.getUnitAttr());
}

Value Nvidia::openTensorMap(Emitter &e, Value parameter) const {
  Value address = LLVM::PtrToIntOp::create(e, e.getI64Type(), parameter);
  Ptx ptx(e);
  std::string guard = ptx.guard(e(getThreadIndex(e)).equals(0));
  ptx.emit(formatv("{0}prefetch.tensormap [{1}];", guard, ptx.in(address)));
  return address;
}

/// TMA's coordinates have 32 bits. An index beyond them is outside any aligned array, and stays
/// outside, and aligned, when it is clamped.
static Point narrow(Emitter &e, ArrayRef<Int> indices) {
  return llvm::map_to_vector<4>(indices, [&](Int index) {
    return index.max(-tile::kMaxAlignedExtent).min(tile::kMaxAlignedExtent).to(e.getI32Type());
  });
}

/// The operand that names the box at `point` of the array that `op` accesses.
static std::string nameBox(Emitter &e, Ptx &ptx, Operation *op, const Point &point) {
  const auto &[map, address] = e.kernel.tensorMaps.at(op);
  std::string name = ptx.in(address);
  return formatv(
      "[{0}, {1}]", name,
      ptx.inList(llvm::map_to_vector(map.axes, [&](int64_t a) -> Value { return point[a]; })));
}

void Nvidia::fetchTile(Emitter &e, CopyOp op, Value tile, ArrayRef<Int> indices, Value barriers,
                       Value index) const {
  SharedLayout layout = op.getDestination().getType().getLayout();
  const TensorMap &map = e.kernel.tensorMaps.at(op).first;
  bool isLine = layout.getRank() == 1;
  int64_t lines = isLine ? 1 : map.box[1];
  int64_t perPanel = isLine ? 1 : layout.extents[1 - layout.innerAxis] / lines;
  int64_t boxes = perPanel * layout.extents[layout.innerAxis] / layout.width;
  int64_t sharers = op.countSharers();
  Point corner = narrow(e, indices);
  if (std::optional<int64_t> axis = op.getDestination().getType().getHalved()) {
    Int &offset = corner[map.axes[*axis != layout.innerAxis]];
    offset = offset + e(getClusterRank(e)) * layout.extents[*axis];
  }

  // The blocks take the boxes in rotation, and each box lands in all of them.
  for (int64_t first = 0; first < boxes; first += sharers) {
    Int box = sharers > 1 ? e(getClusterRank(e)) + first : e.i32(first);
    Point point = corner;
    point[map.axes[0]] = point[map.axes[0]] + box / perPanel * layout.width;
    if (!isLine)
      point[map.axes[1]] = point[map.axes[1]] + box % perPanel * lines;

    Ptx ptx(e);
    std::string guard = ptx.guard(first + sharers <= boxes ? e.getTrue() : box.below(boxes));
    std::string to = ptx.in(e.getSharedPointer(box * (lines * layout.getLineBytes()) + tile));
    std::string from = nameBox(e, ptx, op, point),
                barrier = ptx.in(getBarrier(e, barriers, index, op.getFirst()));
    std::string mask;
    if (sharers > 1)
      mask = ", " + ptx.in(Int::constant(e, e.getI16Type(), (int64_t{1} << sharers) - 1));
    ptx.emit(formatv("{0}cp.async.bulk.tensor.{1}d.shared::cluster.global.mbarrier::complete_tx::"
                     "bytes{2}{7} [{3}], {4}, [{5}]{6};",
                     guard, map.axes.size(), sharers > 1 ? ".multicast::cluster" : "", to, from,
                     barrier, mask, op.getFirst() ? ".cta_group::2" : ""));
  }
}

// Groups of stores belong to the thread that commits them, which is the warp's elected one.

void Nvidia::storeBoxes(Emitter &e, Operation *op, ArrayRef<StoredBox> boxes) const {
  bool adds = isAddingStore(op);
  fenceSharedForAsync(e);
  syncWarp(e);
  e.when(elect(e), [&] {
    for (const auto &[offset, indices, mask] : boxes) {
      Ptx ptx(e);
      std::string guard = ptx.guard(mask), to = nameBox(e, ptx, op, narrow(e, indices));
      ptx.emit(
          formatv("{0}cp{1}.async.bulk.tensor.{2}d.global.shared::cta{3}.bulk_group {4}, [{5}];",
                  guard, adds ? ".reduce" : "", indices.size(), adds ? ".add" : "", to,
                  ptx.in(e.getSharedPointer(offset))));
    }
    Ptx(e).emit("cp.async.bulk.commit_group;");
  });
  syncWarp(e);
}

void Nvidia::awaitBoxes(Emitter &e, int64_t pending) const {
  Ptx(e).emit(formatv("cp.async.bulk.wait_group.read {0};", pending));
  syncWarp(e);
}
