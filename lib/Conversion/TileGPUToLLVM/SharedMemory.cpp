// Lowers the moves between registers and shared memory.

#include "Parts.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// The loads that a thread has in flight while it copies.
static constexpr int64_t kSweepBatch = 4;

SmallVector<SmallVector<int64_t>> raddle::getRuns(const RegisterLayout &layout, int axis,
                                                  int64_t width) {
  SmallVector<SmallVector<int64_t>> runs;
  for (int64_t reg : llvm::seq(layout.count(Hardware::Register))) {
    Coordinate at = layout.coordinateOf({reg});
    if (width > 1 && at[axis] % width)
      continue;
    runs.push_back({reg});
    for (int64_t next = 1; next < width; ++next) {
      ++at[axis];
      runs.back().push_back(layout.positionOf(at).reg);
    }
  }
  return runs;
}

/// The elements that one access can move, if `length` along the inner axis must not be straddled.
static int64_t getWidth(const RegisterLayout &registers, const SharedLayout &shared,
                        int64_t length) {
  if (shared.getRank() == 0)
    return 1;
  return std::gcd(std::gcd(registers.getThreadRun(shared.innerAxis), length),
                  std::gcd(shared.width, shared.getWholeBytes() / shared.elementBytes));
}

void raddle::writeShared(Emitter &e, const SharedWrite &write, int64_t maxWidth,
                         function_ref<Int(const Point &)> mask) {
  if (!mask && e.vendor.writeMatrices(e, write))
    return;
  std::map<Coordinate, Value> values(write.registers.begin(), write.registers.end());
  Point origin = write.origin + e.getPoint(write.from, Hardware::Lane);
  SharedAddresses addresses(e, write.tile, write.to, origin, write.from);
  int inner = write.to.innerAxis;
  int64_t width = getWidth(write.from, write.to, maxWidth);
  for (const auto &[first, value] : write.registers) {
    if (width > 1 && first[inner] % width)
      continue;
    SmallVector<Value> run = {value};
    for (Coordinate at = first; std::cmp_less(run.size(), width);) {
      ++at[inner];
      run.push_back(values.at(at));
    }
    e.vendor.store(e, addresses.get(first), mask ? mask(origin + first) : e.getTrue(),
                   e.toVector(run));
  }
}

scf::ForOp raddle::createRolledLoop(Emitter &e, int64_t end, int64_t step, ValueRange variables) {
  auto loop = scf::ForOp::create(e, e.i32(0), e.i32(end), e.i32(step), variables);
  auto rolled = LLVM::LoopUnrollAttr::get(e.getContext(), /*disable=*/e.getBoolAttr(true), {}, {},
                                          {}, {}, {}, {});
  loop->setAttr("loop_annotation",
                LLVM::LoopAnnotationAttr::get(e.getContext(), {}, {}, {}, rolled, {}, {}, {}, {},
                                              {}, {}, {}, {}, {}, {}, {}));
  return loop;
}

void raddle::sweepShared(Emitter &e, const SharedLayout &layout, int64_t run, Int thread,
                         int64_t threads, function_ref<Value(const Point &, Int)> read,
                         function_ref<void(const Point &, Int, Value)> write) {
  int64_t total = llvm::product_of(layout.extents) / run;
  int64_t batch = std::min(read ? kSweepBatch : 1, llvm::divideCeilSigned(total, threads));
  // Unrolled, it would have the assembler hoist every element's address into a register.
  scf::ForOp loop = createRolledLoop(e, total, batch * threads);
  OpBuilder::InsertionGuard guard(e);
  e.setInsertionPointToStart(loop.getBody());

  SmallVector<std::tuple<Point, Int, Value>> visits;
  for (int64_t part : llvm::seq(batch)) {
    Int index = e(loop.getInductionVar()) + thread + part * threads;
    Int exists = total % (batch * threads) ? index.below(total) : e.getTrue();
    index = index * run;
    Point point(layout.getRank(), index);
    auto peel = [&](int axis) {
      point[axis] = index % layout.extents[axis];
      index = index / layout.extents[axis];
    };
    if (layout.getRank())
      peel(layout.innerAxis);
    for (int axis = layout.getRank() - 1; axis >= 0; --axis)
      if (axis != layout.innerAxis)
        peel(axis);
    visits.emplace_back(point, exists, read ? read(point, exists) : Value());
  }
  for (auto &[point, exists, value] : visits)
    write(point, exists, value);
}

static int64_t getInnerLength(SharedType tile) {
  return tile.getShape().empty() ? 1 : tile.getShape()[tile.getInner()];
}

static void lowerWrite(WriteOp op, Operands<WriteOp> in, Emitter &e) {
  if (auto stored = dyn_cast<TmemType>(op.getDestination().getType()))
    return writeTensorMemory(e, stored, in.getDestination()[0], in.getSource());
  auto type = cast<SharedType>(op.getDestination().getType());
  const RegisterLayout &from = getLayout(op.getSource().getType());
  SharedLayout to = type.getLayout();
  SharedWrite write{from, to, in.getDestination()[0], e.getPoint(from, Hardware::Warp), {}};
  for (auto [reg, value] : llvm::enumerate(e.unpack(in.getSource())))
    write.registers.emplace_back(from.coordinateOf({static_cast<int64_t>(reg)}), value);

  int64_t held = from.count(Hardware::Register) * e.getRoleThreads();
  if (held == llvm::product_of(type.getShape()))
    writeShared(e, write, getInnerLength(type));
  else
    writeShared(e, write, getInnerLength(type), [&, owner = e.isOwner(from)](const Point &point) {
      return e.isInside(from, type.getShape(), point) & owner;
    });

  if (!type.isPadded())
    return;
  sweepShared(
      e, to, /*run=*/1, e.getThread(), e.getRoleThreads(),
      [&](const Point &, Int) { return e.toVector(e.getZero(type.getElementType())); },
      [&](const Point &point, Int exists, Value zero) {
        Int inside = e.getTrue();
        for (auto [index, extent] : llvm::zip(point, type.getShape()))
          inside = index.below(extent) & inside;
        e.vendor.store(e, e.getSharedPointer(write.tile, to, point),
                       (inside ^ e.getTrue()) & exists, zero);
      });
}

/// `address` gives the pointer to an element from its distance to `origin`.
static Results readRuns(Emitter &e, SharedType type, const RegisterLayout &layout,
                        const Point &origin, function_ref<Value(const Coordinate &)> address) {
  SharedLayout from = type.getLayout();
  Type element = type.getElementType();
  int64_t width = getWidth(layout, from, getInnerLength(type));
  Value zeros = e.toVector(SmallVector<Value>(width, e.getZero(element)));

  Results results(layout.count(Hardware::Register));
  for (ArrayRef<int64_t> run : getRuns(layout, from.innerAxis, width)) {
    Coordinate at = layout.coordinateOf({run.front()});
    Value vector = e.vendor.load(e, address(at), e.isInside(layout, type.getShape(), origin + at),
                                 zeros, /*constant=*/false);
    for (auto [reg, value] : llvm::zip(run, e.fromVector(vector, element)))
      results[reg] = value;
  }
  return results;
}

Results raddle::readShared(Emitter &e, SharedType type, Value tile, const RegisterLayout &layout,
                           const Point &shift) {
  SharedLayout from = type.getLayout();
  Point origin = e.getOrigin(layout) + shift;
  return readRuns(e, type, layout, origin, [&](const Coordinate &at) {
    return e.getSharedPointer(tile, from, origin + at);
  });
}

Value raddle::readElement(Emitter &e, SharedType type, Value tile, const Point &point, Int mask) {
  Point narrow;
  for (auto [index, extent] : llvm::zip(point, type.getShape())) {
    mask = index.below(extent) & mask;
    narrow.push_back(index.to(e.getI32Type()));
  }
  Value vector = e.vendor.load(e, e.getSharedPointer(tile, type.getLayout(), narrow), mask,
                               e.toVector(e.getZero(type.getElementType())), /*constant=*/false);
  return e.fromVector(vector, type.getElementType())[0];
}

static Results lowerRead(ReadOp op, Operands<ReadOp> in, Emitter &e) {
  if (auto stored = dyn_cast<TmemType>(op.getSource().getType()))
    return readTensorMemory(e, stored, in.getSource()[0]);
  auto type = cast<SharedType>(op.getSource().getType());
  SharedLayout from = type.getLayout();
  const RegisterLayout &layout = getLayout(op.getType());
  Point origin = e.getOrigin(layout);
  SharedAddresses addresses(e, in.getSource()[0], from, origin, layout);
  return e.pack(
      readRuns(e, type, layout, origin, [&](const Coordinate &at) { return addresses.get(at); }));
}

static Results lowerPick(PickOp op, Operands<PickOp> in, Emitter &e) {
  Results results;
  for (int64_t reg : llvm::seq(getLayout(op.getType()).count(Hardware::Register))) {
    Point point =
        llvm::map_to_vector<4>(in.getIndices(), [&](ValueRange tile) { return e(tile[reg]); });
    results.push_back(
        readElement(e, op.getSource().getType(), in.getSource()[0], point, e.getTrue()));
  }
  return e.pack(results);
}

/// An on-chip array has whole chunks, so the last may run past its end.
static void lowerFill(FillOp op, Operands<FillOp> in, Emitter &e) {
  MemRefType type = op.getArray().getType();
  int64_t bytes = tile::getElementBytes(type.getElementType()), run = kChunkBytes / bytes;
  int64_t length = llvm::divideCeilSigned(type.getNumElements(), run) * run;
  Value chunk = e.toVector(Results(run, in.getValue()[0])), base = in.getArray()[0];
  sweepShared(e, {{length}, 0, length, bytes}, run, e.getThread(), e.getRoleThreads(),
              /*read=*/nullptr, [&](const Point &point, Int exists, Value) {
                Value offset = point[0] * bytes;
                e.vendor.store(
                    e,
                    LLVM::GEPOp::create(e, base.getType(), e.getI8Type(), base, ValueRange(offset)),
                    exists, chunk);
              });
}

static Results lowerAlloc(AllocOp op, Operands<AllocOp>, Emitter &e) {
  return {e.i32(op.getOffsetAttr().getInt())};
}

static Results lowerView(ViewOp op, Operands<ViewOp> in, Emitter &e) {
  return {arith::AddIOp::create(e, in.getMemory()[0], in.getOffset()[0],
                                arith::IntegerOverflowFlags::nuw)};
}

void raddle::addSharedMemoryLowerings(Lowerings &lowerings) {
  lowerings.add(lowerWrite);
  lowerings.add(lowerRead);
  lowerings.add(lowerPick);
  lowerings.add(lowerFill);
  lowerings.add(lowerAlloc);
  lowerings.add(lowerView);
}
