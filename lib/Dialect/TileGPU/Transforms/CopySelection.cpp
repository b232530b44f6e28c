// The conditions of the copy engine, of multicast and of vector accesses.

#include "CopySelection.h"

#include "Clusters.h"

#include "raddle/Dialect/Aref/IR/Aref.h"
#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"

#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// Direct stores waste bandwidth unless neighbouring lanes write this many adjacent bytes.
static constexpr int64_t kCoalescedBytes = 64;

/// A loop reads a vector from shared memory if a thread takes this many of its elements. Each would
/// otherwise need an address, a mask, and a register for as long as global memory takes.
static constexpr int64_t kLeastFetchedShare = 8;

SharedType SharedNeeds::getType(const Target &target, ShapedType tile, int innerAxis,
                                const RegisterLayout *writer) const {
  int64_t bytes = tile::getElementBytes(tile.getElementType());
  SharedLayout layout =
      SharedLayout::get(extents, innerAxis, extents.empty() ? 0 : granules[innerAxis], bytes);
  if (readers.empty())
    return SharedType::get(tile, layout);

  const Banks &banks = target.banks;
  SmallVector<SharedAccess, 2> accesses;
  for (const auto &[reader, kAxis] : readers)
    if (std::optional<OperandRead> read = getOperandRead(target, reader, kAxis, innerAxis, bytes))
      accesses.push_back({read->addresses, read->width * bytes,
                          read->width * bytes == kChunkBytes ? banks.read16 : banks.read8});
  int64_t fill = std::gcd(writer ? writer->getThreadRun(innerAxis) * bytes : 0, kChunkBytes);
  if (writer && fill >= kChunkBytes / 2) {
    // If the writes cannot be kept apart too, the reads count for more.
    accesses.push_back({*writer, fill, fill == kChunkBytes ? banks.write16 : banks.write8});
    SharedLayout best = chooseSwizzle(layout, accesses, fill);
    if (llvm::all_of(accesses, [&](const auto &access) { return isConflictFree(best, access); }))
      return SharedType::get(tile, best);
    accesses.pop_back();
  }
  return SharedType::get(tile, chooseSwizzle(layout, accesses, fill));
}

CopySelection::CopySelection(Operation *kernel, const Target &target)
    : kernel(kernel), target(target), facts(kernel), acrossCluster(getBlockScalars(kernel)) {}

static int64_t getElementBytes(tile::BoxOpInterface access) {
  return tile::getElementBytes(access.getTileType().getElementType());
}

int64_t CopySelection::getOffsetAlignment(tile::BoxOpInterface access) const {
  int64_t axis = access.getArrayAxes()[getInnerAxis(access)];
  int64_t alignment = facts.getAlignment(access.getOffsets()[axis]);
  for (tile::ViewOp view : getViews(access.getArray()))
    if (std::cmp_equal(view.getAxis(), axis))
      alignment = std::min(alignment, facts.getAlignment(view.getStart()));
  return alignment;
}

/// Whether the engine can load the tile as one line, which has no swizzle.
static bool isLine(const Target &target, tile::BoxOpInterface access) {
  ShapedType type = access.getTileType();
  int64_t bytes = type.getNumElements() * getElementBytes(access);
  return target.copies.way == Copying::Engine && !access.isWrite() && type.getRank() == 1 &&
         type.getNumElements() <= target.copies.maxBox && bytes > kBankLineBytes &&
         bytes % kChunkBytes == 0;
}

std::optional<std::string> CopySelection::findObstacle(tile::BoxOpInterface access) const {
  bool streams = target.copies.way != Copying::Engine;
  if (auto obstacle = streams ? findStreamObstacle(access) : findArrayObstacle(target, access))
    return obstacle;
  for (int64_t axis : streams ? SmallVector<int64_t>() : getRaggedAxes(access.getArray()))
    if (facts.getRange(access.getOffsets()[axis]).first < 0)
      return "the offset in the slice may be negative";
  if (access.getTileType().getRank() != 2 && !isLine(target, access))
    return "the tile's rank is not 2";
  if (!getContiguousAxis(access))
    return "the tile does not run along the array's axis of unit stride";
  if (int64_t chunk = kChunkBytes / getElementBytes(access); getOffsetAlignment(access) % chunk)
    return llvm::formatv("the offset on the axis of unit stride may not be a multiple of {0}",
                         chunk);
  return std::nullopt;
}

std::optional<std::string> CopySelection::findLoadObstacle(tile::LoadOp load) const {
  Value pad = load.getPad();
  if (pad && !matchPattern(pad, m_PosZeroFloat()) && !matchPattern(pad, m_Zero()))
    return "the padding value is not zero";
  return findObstacle(load);
}

std::optional<std::string> CopySelection::findStoreObstacle(tile::StoreOp store,
                                                            const SharedLayout &box) const {
  if (std::optional<std::string> obstacle = findObstacle(store))
    return obstacle;
  if (llvm::any_of(store.getOffsets(), [&](Value at) { return facts.getRange(at).first < 0; }))
    return "an offset may be negative";
  for (tile::ViewOp view : getViews(store.getArray()))
    if (int64_t chunk = kChunkBytes / getElementBytes(store);
        view.getAxisAttr().getInt() == tile::getUnitAxis(view.getType()) &&
        facts.getAlignment(view.getStop()) % chunk)
      return llvm::formatv("the slice may not end at a multiple of {0}", chunk);
  for (auto [extent, length] : llvm::zip(store.getTileType().getShape(), box.extents))
    if (extent % length)
      return llvm::formatv("the tile's extent {0} is not a multiple of {1}", extent, length);
  return std::nullopt;
}

Value tilegpu::skipWidening(tile::LoadOp load) {
  Operation *user = load->hasOneUse() ? *load->user_begin() : nullptr;
  bool widens = isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(user) &&
                user->getBlock() == load->getBlock() && getInnerLoop(load);
  return (widens ? user : load)->getResult(0);
}

bool CopySelection::shouldFetch(tile::LoadOp load, const RegisterLayout &layout) const {
  if (isWritten(load.getArray()) || !target.hasRoles())
    return false;
  if (aref::getPlace(load).role)
    return true;
  if (layout.getRank() == 1 && layout.count(Hardware::Register) < kLeastFetchedShare)
    return false;
  scf::ForOp loop = getInnerLoop(load);
  if (!loop || !contains<tile::DotOp>(loop))
    return false;
  // The engine takes no rows, but threads copy those of a narrow operand ahead just as well.
  if (!load.getRows().empty())
    return skipWidening(load) != load && !findStreamObstacle(load);
  return !findLoadObstacle(load);
}

FetchOp CopySelection::createFetch(tile::LoadOp load, SharedNeeds needs, ValueRange rows) const {
  std::optional<std::string> obstacle = findLoadObstacle(load);
  if (!obstacle && needs.zeroPadding)
    obstacle = "the dot's K must be padded with zeros";
  int inner = getInnerAxis(load);
  if (obstacle) {
    if (rows.empty())
      reportFallback(load, "this load is copied by threads and not by TMA, because " + *obstacle);
    else if (!target.hasRoles() && getInnerLoop(load))
      reportFallback(load, "this load does not run ahead, because " + *obstacle);
    // TMA never takes rows, but a loader copies those of an aligned array in whole chunks.
    else if (auto why = findClassObstacle(load.getArray().getType()); why && getInnerLoop(load))
      reportFallback(load,
                     "these rows are copied an element at a time where they must, because " + *why);
  } else if (!isLine(target, load)) {
    needs.extents[inner] = llvm::alignTo(needs.extents[inner], kChunkBytes / getElementBytes(load));
    needs.extents[1 - inner] = llvm::alignTo(needs.extents[1 - inner], kSwizzleLines);
  }

  OpBuilder builder(load);
  SharedType type = needs.getType(target, load.getType(), inner);
  bool asLine = !obstacle && isLine(target, load);
  if (SharedLayout line = type.getLayout(); asLine) {
    line.width = line.extents.front();
    type = SharedType::get(load.getType(), line);
  }
  int64_t blocks = getClusterSize(load);
  bool multicast = !obstacle && !asLine && blocks > 1 && acrossCluster.isUniform(load) &&
                   canMulticast(target, type.getLayout(), blocks);
  auto fetch =
      FetchOp::create(builder, load.getLoc(), type, obstacle ? CopyPath::Threads : CopyPath::Engine,
                      load.getArray(), load.getOffsets(), obstacle ? load.getPad() : Value(),
                      load.getAxesAttr(), multicast, rows, load.getRowAxesAttr());
  aref::setPlace(fetch, aref::getPlace(load));
  return fetch;
}

bool CopySelection::canStream(tile::LoadOp load) const { return !findLoadObstacle(load); }

Value CopySelection::createStream(tile::LoadOp load, Value tile, const SharedNeeds &needs,
                                  int innerAxis, int64_t groups,
                                  function_ref<Operation *(const RegisterLayout &)> cloneAs) const {
  OpBuilder builder(load);
  std::optional<std::string> obstacle = findLoadObstacle(load);
  if (obstacle)
    reportFallback(load, "this load is copied an element at a time where it must, and does not "
                         "run ahead, because " +
                             *obstacle);
  auto markSigned = [&](Operation *stream) {
    SmallVector<int64_t> axes;
    for (auto [index, axis] : llvm::enumerate(tile::BoxOpInterface(load).getArrayAxes()))
      if (facts.getRange(load.getOffsets()[axis]).first < 0)
        axes.push_back(static_cast<int64_t>(index));
    if (!obstacle && !axes.empty() && load.getRows().empty())
      stream->setAttr(kSignedAxesAttr, builder.getDenseI64ArrayAttr(axes));
  };
  int contiguous = getInnerAxis(load);
  bool isVerbatim = tile == load && contiguous == innerAxis && load.getRows().empty();
  if (obstacle || (target.copies.way == Copying::Stream && isVerbatim)) {
    auto fetch = FetchOp::create(
        builder, load.getLoc(), needs.getType(target, load.getType(), innerAxis),
        obstacle ? CopyPath::Threads : CopyPath::Stream, load.getArray(), load.getOffsets(),
        obstacle ? load.getPad() : Value(), load.getAxesAttr(), /*multicast=*/false,
        /*rows=*/ValueRange(), load.getRowAxesAttr());
    aref::setPlace(fetch, aref::getPlace(load));
    markSigned(fetch);
    return fetch;
  }
  auto type = cast<ShapedType>(tile.getType());
  RegisterLayout layout = getTransitLayout(target, type, contiguous, innerAxis, groups);
  auto direct = cast<tile::LoadOp>(cloneAs(layout));
  direct.getPadMutable().clear();
  direct->setAttr(kStreamedAttr, builder.getUnitAttr());
  markSigned(direct);
  vectorize(direct);
  Value arrived = direct;
  if (tile != load) {
    Operation *widening = builder.clone(*tile.getDefiningOp());
    widening->setOperand(0, direct);
    arrived = widening->getResult(0);
    arrived.setType(withLayout(type, layout));
  }
  return StageOp::create(builder, load.getLoc(), needs.getType(target, type, innerAxis, &layout),
                         arrived);
}

void CopySelection::vectorize(tile::BoxOpInterface access) const {
  std::optional<int> axis = getContiguousAxis(access);
  auto store = dyn_cast<tile::StoreOp>(*access);
  if (!axis || !tile::isAligned(access.getArray().getType()) || (store && store.getAdd()))
    return;
  ShapedType type = access.getTileType();
  int64_t width = kChunkBytes / getElementBytes(access);
  for (int64_t length :
       {getLayout(type).getThreadRun(*axis), type.getDimSize(*axis), getOffsetAlignment(access)})
    width = std::gcd(width, length);
  // The rows of an on-chip array are not padded.
  auto root = cast<MemRefType>(tile::getRoot(access.getArray()).getType());
  if (tile::isOnChip(root))
    width = std::gcd(width, root.getShape().back());
  if (width > 1)
    access->setAttr(kVectorAttr, Builder(access.getContext()).getI64IntegerAttr(width));
}

/// Whether the lanes of a warp, storing one vector each, cover enough adjacent bytes.
static bool coalesces(tile::StoreOp store, const RegisterLayout &layout) {
  int axis = getInnerAxis(store);
  ShapedType type = store.getTileType();
  if (type.getRank() == 0)
    return true;
  int64_t run = layout.getThreadRun(axis);
  for (PlacedDigit digit : layout.getPlacedDigits())
    if (digit.hardware == Hardware::Lane && digit.axis == axis && digit.axisStride == run)
      run *= digit.size;
  return run >= type.getDimSize(axis) || run * getElementBytes(store) >= kCoalescedBytes;
}

static bool isWasteful(tile::StoreOp store, const RegisterLayout &layout) {
  return !coalesces(store, layout) && store.getRows().empty() &&
         !tile::isOnChip(store.getArray().getType());
}

/// With one role, the whole tile can take the memory of rings that a finished loop has left.
bool CopySelection::shouldRegroup(tile::StoreOp store, const RegisterLayout &layout) const {
  if (target.hasRoles() || getInnerLoop(store) || store.getAdd() || !isWasteful(store, layout))
    return false;
  int64_t bytes = store.getTileType().getNumElements() * getElementBytes(store);
  return !contains<tile::LocalOp>(kernel) && bytes <= target.sharedBytes;
}

void CopySelection::selectStore(tile::StoreOp store) {
  RankedTensorType type = store.getValue().getType();
  int inner = getInnerAxis(store);
  std::optional<SharedLayout> box;
  if (target.hasRoles() && isWasteful(store, getLayout(type)) &&
      (!store.getAdd() || canEngineAdd(type.getElementType())))
    box = getStoreBox(type, inner);
  if (!box)
    return vectorize(store);

  std::optional<std::string> obstacle = findStoreObstacle(store, *box);
  if (obstacle && store.getAdd())
    return reportFallback(store,
                          "this sum is made by threads and not by TMA, because " + *obstacle);
  if (obstacle)
    reportFallback(store, "this store is copied by threads and not by TMA, because " + *obstacle);
  if (!storeBuffer) {
    auto top = OpBuilder::atBlockBegin(&kernel->getRegion(0).front());
    storeBuffer = AllocOp::create(top, store.getLoc(), /*bytes=*/0, kBankLineBytes * kSwizzleLines,
                                  /*offset=*/IntegerAttr());
  }
  storeBuffer.setBytes(std::max<uint64_t>(storeBuffer.getBytes(), getLeastBufferBytes(store)));
  OpBuilder builder(store);
  auto buffered = BufferedStoreOp::create(
      builder, store.getLoc(), obstacle ? CopyPath::Threads : CopyPath::Engine, store.getValue(),
      store.getArray(), store.getOffsets(), storeBuffer, store.getAxesAttr(), store.getAdd());
  aref::setPlace(buffered, aref::getPlace(store));
  store.erase();
}
