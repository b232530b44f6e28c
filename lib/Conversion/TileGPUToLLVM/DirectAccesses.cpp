// Lowers the accesses that go straight between registers and an array.

#include "Streams.h"

#include "raddle/Analysis/ValueFlow.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

namespace {
/// A thread's part of a load or a store, as runs of registers that are one vector in memory.
class Runs {
public:
  template <typename Op>
  Runs(Op op, Operands<Op> in, Emitter &e)
      : type(op.getTileType()), layout(getLayout(type)), inner(getInnerAxis(op)),
        width(getVectorWidth(op)), all(getRuns(layout, inner, width)),
        mayEndInVector(width > 1 && !endsOnVector(op) && !isStreamed(op)), window(op, in, e),
        origin(e.getOrigin(layout)), rows(in.getRows()), e(e) {
    for (Type row : op.getRows().getTypes())
      rowLayout = &getLayout(row);
  }

  Located locate(int64_t reg) {
    Coordinate at = layout.coordinateOf({reg});
    Int inTile = e.isInside(layout, type.getShape(), origin + at);
    if (int64_t row = rows.empty() ? 0 : std::exchange(at[0], 0); located != row) {
      setRow(row);
      window.locate(origin);
      located = row;
    }
    auto [pointer, inArray] = window.step(at);
    return {pointer, inArray & inTile};
  }

  /// The first register of the line along the inner axis that `reg` is in.
  int64_t getLine(int64_t reg) const {
    Coordinate at = layout.coordinateOf({reg});
    at[inner] = 0;
    return layout.positionOf(at).reg;
  }

  /// The vector of a line inside which the array ends.
  Located locateEnd(int64_t line) {
    Coordinate at = layout.coordinateOf({line});
    Point point = origin + at;
    point[inner] = window.getLength(inner).to(e.getI32Type()) / width * width;
    setRow(at[0]);
    auto [pointer, inArray] = window.locate(point);
    located.reset();
    return {pointer, inArray & e.isInside(layout, type.getShape(), point)};
  }

  /// Gives what `body` does if the array ends inside a vector of this tile, and else `otherwise`.
  Results ifEndsInVector(ValueRange otherwise, function_ref<Results()> body) {
    Int length = window.getLength(inner);
    Int ends = length.below(type.getDimSize(inner)) & ((length % width).equals(0) ^ e.getTrue());
    return e.when(ends, otherwise, body);
  }

  /// Whether the array has element `index` of that vector, and its address or else that of the last
  /// which it has. Taking the last one again is cheaper than a mask for each, which is a branch on
  /// AMD.
  Located clampToEnd(Value vector, int64_t index) {
    Int count = window.getLength(inner) % width;
    return {window.advance(vector, (count - 1).min(index)), e.i64(index).below(count)};
  }

  ShapedType type;
  const RegisterLayout &layout;
  int inner;
  int64_t width;
  SmallVector<SmallVector<int64_t>> all;
  bool mayEndInVector;

private:
  void setRow(int64_t row) {
    window.setRow(llvm::map_to_vector(
        rows, [&](ValueRange tile) { return tile[rowLayout->positionOf(row).reg]; }));
  }

  Window window;
  Point origin;
  ArrayRef<ValueRange> rows;
  const RegisterLayout *rowLayout = nullptr;
  /// The row of this thread that the window stands at.
  std::optional<int64_t> located;
  Emitter &e;
};
} // namespace

template <typename Op>
static Value getPad(Op op, Operands<Op> in, Emitter &e) {
  return op.getPad() ? in.getPad()[0] : e.getZero(op.getArray().getType().getElementType());
}

/// One element, which is `otherwise` where `place` does not exist.
static Value loadElement(Located place, Value otherwise, bool constant, Emitter &e) {
  Value vector = e.vendor.load(e, place.first, place.second, e.toVector(otherwise), constant);
  return e.fromVector(vector, otherwise.getType())[0];
}

/// At most one vector of a line is cut short by the array's end. It is read beforehand, an element
/// at a time, so that the loads themselves need no branch and can move down to their uses.
static Results lowerLoad(tile::LoadOp op, Operands<tile::LoadOp> in, Emitter &e) {
  if (isStreamed(op) && op.getRows().empty())
    return loadStream(Window(op, in, e), op, e);
  Runs runs(op, in, e);
  Value pad = getPad(op, in, e), pads = e.toVector(Results(runs.width, pad));
  bool constant = !isWritten(op.getArray());
  SetVector<int64_t> lines;
  Results ends;
  if (runs.mayEndInVector) {
    for (ArrayRef<int64_t> run : runs.all)
      lines.insert(runs.getLine(run.front()));
    ends = runs.ifEndsInVector(Results(lines.size(), pads), [&] {
      return llvm::map_to_vector(lines, [&](int64_t line) {
        Located end = runs.locateEnd(line);
        return e.when(end.second, pads, [&] {
          Results elements(runs.width, pad);
          for (int64_t index : llvm::seq(runs.width - 1)) {
            auto [pointer, exists] = runs.clampToEnd(end.first, index);
            Value element = loadElement({pointer, e.getTrue()}, pad, constant, e);
            elements[index] = LLVM::SelectOp::create(e, exists, element, pad);
          }
          return Results{e.toVector(elements)};
        })[0];
      });
    });
  }

  Results results(runs.layout.count(Hardware::Register));
  for (ArrayRef<int64_t> run : runs.all) {
    auto [pointer, exists] = runs.locate(run.front());
    Value otherwise = pads;
    if (runs.mayEndInVector) {
      Value end = ends[llvm::find(lines, runs.getLine(run.front())) - lines.begin()];
      otherwise = LLVM::SelectOp::create(e, exists, end, pads);
      exists = runs.locate(run.back()).second;
    }
    Value vector = e.vendor.load(e, pointer, exists, otherwise, constant);
    for (auto [reg, value] : llvm::zip(run, e.fromVector(vector, pad.getType())))
      results[reg] = value;
  }
  return e.pack(results);
}

static void lowerStore(tile::StoreOp op, Operands<tile::StoreOp> in, Emitter &e) {
  Runs runs(op, in, e);
  SmallVector<Value> elements = e.unpack(in.getValue());
  Int owner = e.isOwner(runs.layout);
  auto isWhole = [&](ArrayRef<int64_t> run) { return runs.locate(run.back()).second; };
  for (ArrayRef<int64_t> run : runs.all) {
    auto [pointer, exists] = runs.locate(run.front());
    Int mask = (runs.mayEndInVector ? isWhole(run) : exists) & owner;
    Results values = llvm::map_to_vector(run, [&](int64_t reg) { return elements[reg]; });
    if (op.getAdd())
      e.vendor.addAtomically(e, pointer, mask, values[0], /*wantsOld=*/false);
    else
      e.vendor.store(e, pointer, mask, e.toVector(values));
  }
  if (!runs.mayEndInVector)
    return;
  runs.ifEndsInVector({}, [&] {
    for (ArrayRef<int64_t> run : runs.all) {
      Int partial = (isWhole(run) ^ e.getTrue()) & owner;
      Located end = runs.locate(run.front());
      e.when(end.second & partial, [&] {
        Value element = elements[run.front()];
        for (auto [index, reg] : llvm::enumerate(run.drop_back())) {
          auto [pointer, exists] = runs.clampToEnd(end.first, static_cast<int64_t>(index));
          element = LLVM::SelectOp::create(e, exists, elements[reg], element);
          e.vendor.store(e, pointer, e.getTrue(), e.toVector(element));
        }
      });
    }
    return Results();
  });
}

static Results lowerPeek(PeekOp op, Operands<PeekOp> in, Emitter &e) {
  auto indices =
      llvm::map_to_vector(in.getOffsets(), [&](ValueRange index) { return e(index[0]); });
  return {loadElement(Array(op.getArray().getType(), in.getArray(), e).locate(indices),
                      getPad(op, in, e), !isWritten(op.getArray()), e)};
}

/// The place of each register of an op with an index for each element.
template <typename Op>
static SmallVector<Located> locateEach(Op op, Operands<Op> in, Emitter &e) {
  const RegisterLayout &layout = getLayout(op.getTileType());
  Array array(op.getArray().getType(), in.getArray(), e);
  Point origin = e.getOrigin(layout);
  Int allowed = op.isWrite() ? e.isOwner(layout) : e.getTrue();
  return llvm::map_to_vector(llvm::seq(layout.count(Hardware::Register)), [&](int64_t reg) {
    auto [pointer, exists] = array.locate(llvm::map_to_vector(
        in.getIndices(), [&](ValueRange index) { return e(index[index.size() == 1 ? 0 : reg]); }));
    Int inTile =
        e.isInside(layout, op.getTileType().getShape(), origin + layout.coordinateOf({reg}));
    return Located(pointer, exists & inTile & allowed);
  });
}

static Results lowerGather(tile::GatherOp op, Operands<tile::GatherOp> in, Emitter &e) {
  Value pad = getPad(op, in, e);
  bool constant = !isWritten(op.getArray());
  return e.pack(llvm::map_to_vector(
      locateEach(op, in, e), [&](Located place) { return loadElement(place, pad, constant, e); }));
}

static void lowerScatter(tile::ScatterOp op, Operands<tile::ScatterOp> in, Emitter &e) {
  for (auto [place, value] : llvm::zip(locateEach(op, in, e), e.unpack(in.getValue())))
    e.vendor.store(e, place.first, place.second, e.toVector(value));
}

/// One fence on each side makes all of a thread's atomics release and acquire.
static Results lowerAtomicAdd(tile::AtomicAddOp op, Operands<tile::AtomicAddOp> in, Emitter &e) {
  auto fence = [&] {
    if (isFence(op))
      e.when(e.isOwner(getLayout(op.getType())), [&] { e.vendor.fenceDevice(e); });
  };
  fence();
  Results old;
  for (auto [place, value] : llvm::zip(locateEach(op, in, e), e.unpack(in.getValue())))
    old.push_back(e.vendor.addAtomically(e, place.first, place.second, value, !op->use_empty()));
  fence();
  return e.pack(old);
}

void raddle::addDirectLowerings(Lowerings &lowerings) {
  lowerings.add(lowerLoad);
  lowerings.add(lowerStore);
  lowerings.add(lowerPeek);
  lowerings.add(lowerGather);
  lowerings.add(lowerScatter);
  lowerings.add(lowerAtomicAdd);
}
