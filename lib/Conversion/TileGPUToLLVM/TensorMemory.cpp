// Where a thread's registers lie in tensor memory.

#include "Parts.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// A thread holds one run of a row in each of its blocks of rows.
static SmallVector<ColumnSpan> getSpans(Emitter &e, RankedTensorType type, Value tile) {
  const RegisterLayout &layout = getLayout(type);
  int64_t perColumn = kColumnBytes / tile::getElementBytes(type.getElementType());
  int64_t run = layout.count(Hardware::Register, 1), lanes = e.target.matrix.m;
  Point origin = e.getPoint(layout, Hardware::Warp);
  SmallVector<ColumnSpan> spans;
  for (int64_t reg = 0; reg < layout.count(Hardware::Register); reg += run) {
    Int block = origin[0] / lanes + layout.coordinateOf({reg})[0] / lanes;
    spans.push_back({origin[0] % lanes,
                     block * getBlockColumns(type) + origin[1] / perColumn + tile,
                     run / perColumn});
  }
  return spans;
}

Results raddle::readTensorMemory(Emitter &e, TmemType type, Value tile) {
  Type element = type.getElementType();
  int64_t perColumn = kColumnBytes / tile::getElementBytes(element);
  Results elements;
  for (Value word : e.vendor.getRoles()->readColumns(e, getSpans(e, type.getValue(), tile)))
    elements.push_back(
        e.bitcast(word, perColumn > 1 ? VectorType::get(perColumn, element) : element));
  return elements;
}

void raddle::writeTensorMemory(Emitter &e, TmemType type, Value tile, ValueRange registers) {
  Results words = e.toWords(registers);
  if (!holdsScales(type))
    return e.vendor.getRoles()->writeColumns(e, getSpans(e, type.getValue(), tile), words);
  // The matrix unit wants no sign on a scale that is a float.
  if (isa<FloatType>(type.getElementType()))
    for (Value &word : words)
      word = e(word) & 0x7f7f7f7f;
  e.when(e.getWarp().below(e.target.warpsPerGroup), [&] {
    ColumnSpan quarter = {e.getWarp() * e.target.lanes, e(tile), std::ssize(words)};
    e.vendor.getRoles()->writeColumns(e, quarter, words);
  });
}
