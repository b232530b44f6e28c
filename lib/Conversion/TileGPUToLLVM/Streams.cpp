// What changes from one trip of a loop to the next is the same in all threads, and what differs
// among threads does not change, so a chunk costs little more than its copy.

#include "Streams.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

namespace {
class Chunks {
public:
  Chunks(const Window &window, ShapedType tile, int inner)
      : part(window.getPart(tile.getShape())), inner(inner),
        elementBytes(tile::getElementBytes(tile.getElementType())),
        stride(window.getStride(1 - inner).to(Value(part.lengths[0]).getType()) * elementBytes),
        bytes(part.lengths[1 - inner] * stride) {}

  /// What lies before the part has a negative place in it, which read as unsigned is past its end.
  Chunk get(const Point &thread, const Coordinate &shift) const {
    Int line = thread[1 - inner] - part.start[1 - inner] + shift[1 - inner];
    Int column = thread[inner] - part.start[inner];
    // The offset of a chunk that exists must not be negative by itself.
    int64_t apart = matchPattern(Value(part.start[inner]), m_Zero()) ? shift[inner] : 0;
    return {part.address,
            bytes,
            line * stride + (column + (shift[inner] - apart)) * elementBytes,
            apart * elementBytes,
            line.below(part.lengths[1 - inner]),
            (column + shift[inner]).below(part.lengths[inner])};
  }

private:
  Window::Part part;
  int inner;
  int64_t elementBytes;
  Int stride, bytes;
};
} // namespace

/// The threads take the chunks in the order in which they lie in shared memory.
void raddle::streamTile(const Window &window, SharedType type, Value tile, Emitter &e) {
  SharedLayout layout = type.getLayout();
  int inner = layout.innerAxis;
  Chunks chunks(window, type, inner);
  int64_t lineBytes = layout.getLineBytes(), lines = layout.extents[1 - inner];
  auto locate = [&](Int offset) {
    offset = e.permute(layout, offset);
    Point point(2, offset / lineBytes % lines);
    point[inner] =
        offset % lineBytes / layout.elementBytes + offset / lineBytes / lines * layout.width;
    return point;
  };

  int64_t pass = e.getRoleThreads() * kChunkBytes, panel = lines * lineBytes;
  Int own = e.getThread() % e.getRoleThreads() * kChunkBytes;
  Point first = locate(own);
  // If a pass covers whole lines of one panel, or whole panels, all passes are alike.
  bool regular = pass % layout.getPeriod() == 0 &&
                 ((panel % pass == 0 && pass % lineBytes == 0) || pass % panel == 0);
  for (int64_t done = 0; done < layout.getBytes(); done += pass) {
    Coordinate shift(2, done % panel / lineBytes);
    shift[inner] = done / panel * layout.width;
    Chunk chunk = regular ? chunks.get(first, shift) : chunks.get(locate(own + done), {0, 0});
    Int to = e.getWarp() * (e.target.lanes * kChunkBytes) + tile + done;
    auto start = [&] { e.vendor.streamChunk(e, chunk, to); };
    if (done + pass <= layout.getBytes())
      start();
    else
      e.when(own.below(layout.getBytes() - done), start);
  }
  e.vendor.endStream(e);
}

Results raddle::loadStream(const Window &window, tile::LoadOp op, Emitter &e) {
  const RegisterLayout &layout = getLayout(op.getType());
  int inner = getInnerAxis(op);
  int64_t width = getVectorWidth(op);
  Type element = lowerElement(op.getType().getElementType());
  Chunks chunks(window, op.getType(), inner);
  Point origin = e.getOrigin(layout);
  Results results(layout.count(Hardware::Register));
  for (ArrayRef<int64_t> run : getRuns(layout, inner, width)) {
    Value vector = e.vendor.loadChunk(e, chunks.get(origin, layout.coordinateOf({run.front()})),
                                      VectorType::get(width, element));
    for (auto [reg, value] : llvm::zip(run, e.fromVector(vector, element)))
      results[reg] = value;
  }
  return e.pack(results);
}
