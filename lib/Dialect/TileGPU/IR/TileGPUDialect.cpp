// The tilegpu dialect's registration, layouts and types.

#include "raddle/Dialect/TileGPU/IR/TensorMaps.h"
#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include <array>

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

#include "raddle/Dialect/TileGPU/IR/TileGPUDialect.cpp.inc"
#include "raddle/Dialect/TileGPU/IR/TileGPUEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "raddle/Dialect/TileGPU/IR/TileGPUAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "raddle/Dialect/TileGPU/IR/TileGPUTypes.cpp.inc"

/// Far above what any chip holds, and low enough that products of sizes cannot overflow.
static constexpr int64_t kMaxSize = int64_t{1} << 30;
static constexpr int kMaxRank = 16;
static constexpr std::array<StringRef, 3> kHardwareNames = {"reg", "lane", "warp"};

void TileGPUDialect::initialize() {
  addAttributes<RegistersAttr, MappingAttr>();
  addTypes<SharedType, TmemType, SumType, FutureType, MemoryType>();
  addOperations<
#define GET_OP_LIST
#include "raddle/Dialect/TileGPU/IR/TileGPUOps.cpp.inc"
      >();
}

//===--- Register layouts ---------------------------------------------------------------------===//

Attribute RegistersAttr::parse(AsmParser &parser, Type) {
  int rank = 0;
  int64_t total = 1;
  SmallVector<Digit> digits;
  auto parseDigit = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    StringRef name;
    Digit digit{Hardware::Register, 1, kReplicated};
    if (parser.parseKeyword(&name) || parser.parseInteger(digit.size) ||
        (succeeded(parser.parseOptionalColon()) && parser.parseInteger(digit.axis)))
      return failure();
    if (!llvm::is_contained(kHardwareNames, name))
      return parser.emitError(loc, "expected 'reg', 'lane' or 'warp'");
    if (digit.size < 1 || digit.size > kMaxSize / total)
      return parser.emitError(loc, "the digit's size is out of range");
    if (digit.axis < kReplicated || digit.axis >= rank)
      return parser.emitError(loc, "a layout of rank ") << rank << " has no axis " << digit.axis;
    total *= digit.size;
    digit.hardware = Hardware(llvm::find(kHardwareNames, name) - kHardwareNames.begin());
    digits.push_back(digit);
    return success();
  };
  if (parser.parseLess() || parser.parseInteger(rank) || parser.parseComma() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseDigit) ||
      parser.parseGreater())
    return {};
  if (rank < 0 || rank > kMaxRank) {
    parser.emitError(parser.getNameLoc(), "the layout's rank is out of range");
    return {};
  }
  return get(parser.getContext(), RegisterLayout(rank, digits));
}

void RegistersAttr::print(AsmPrinter &printer) const {
  printer << '<' << getLayout().getRank() << ", [";
  llvm::interleaveComma(getLayout().getDigits(), printer, [&](Digit digit) {
    printer << kHardwareNames[llvm::to_underlying(digit.hardware)] << ' ' << digit.size;
    if (digit.axis != kReplicated)
      printer << ':' << digit.axis;
  });
  printer << "]>";
}

LogicalResult RegistersAttr::verifyEncoding(ArrayRef<int64_t> shape, Type,
                                            function_ref<InFlightDiagnostic()> emitError) const {
  if (std::cmp_not_equal(shape.size(), getLayout().getRank()))
    return emitError() << "the layout's rank is not the tile's";
  for (int axis = 0; axis < getLayout().getRank(); ++axis)
    if (getLayout().getExtent(axis) < shape[axis])
      return emitError() << "the layout covers only " << getLayout().getExtent(axis) << " of the "
                         << shape[axis] << " elements along axis " << axis;
  return success();
}

bool tilegpu::hasLayout(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile && isa_and_present<RegistersAttr>(tile.getEncoding());
}

const RegisterLayout &tilegpu::getLayout(Type type) {
  return cast<RegistersAttr>(cast<RankedTensorType>(type).getEncoding()).getLayout();
}

RankedTensorType tilegpu::withLayout(ShapedType tile, const RegisterLayout &layout) {
  return RankedTensorType::get(tile.getShape(), tile.getElementType(),
                               RegistersAttr::get(tile.getContext(), layout));
}

LogicalResult FutureType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 RankedTensorType value) {
  return hasLayout(value) ? success() : emitError() << "a future holds a tile with a layout";
}

//===--- Tensor memory ------------------------------------------------------------------------===//

LogicalResult TmemType::verify(function_ref<InFlightDiagnostic()> emitError,
                               RankedTensorType value) {
  if (hasLayout(value) && value.getRank() == 2 && tile::isElement(value.getElementType()) &&
      llvm::is_contained({1, 2, 4}, tile::getElementBytes(value.getElementType())))
    return success();
  return emitError() << "tensor memory holds tiles of rank 2 with a layout, of 8, 16 or 32 bits";
}

ShapedType TmemType::cloneWith(std::optional<ArrayRef<int64_t>> shape, Type element) const {
  return getValue().cloneWith(shape, element);
}

LogicalResult SumType::verify(function_ref<InFlightDiagnostic()> emitError,
                              RankedTensorType value) {
  return TmemType::verify(emitError, value);
}

//===--- Shared tiles -------------------------------------------------------------------------===//

static constexpr size_t kMaxSwizzleBits = 16;

Type SharedType::parse(AsmParser &parser) {
  SmallVector<int64_t> shape, extents, swizzle;
  Type element;
  int64_t inner = 0, width = 0;
  if (parser.parseLess() || parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      parser.parseType(element) || parser.parseComma() || parser.parseKeyword("inner") ||
      parser.parseInteger(inner) || parser.parseComma() || parser.parseKeyword("width") ||
      parser.parseInteger(width))
    return {};
  bool more = succeeded(parser.parseOptionalComma());
  for (auto [key, list] : {std::pair("padded", &extents), std::pair("swizzle", &swizzle)}) {
    if (!more || failed(parser.parseOptionalKeyword(key)))
      continue;
    if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                       [&] { return parser.parseInteger(list->emplace_back()); }))
      return {};
    more = succeeded(parser.parseOptionalComma());
  }
  std::optional<int64_t> halved;
  if (more && failed(parser.parseOptionalKeyword("halved"))) {
    parser.emitError(parser.getCurrentLocation(), "expected 'padded', 'swizzle' or 'halved'");
    return {};
  }
  if (more && parser.parseInteger(halved.emplace()))
    return {};
  if (parser.parseGreater())
    return {};
  return parser.getChecked<SharedType>(parser.getContext(), ArrayRef(shape), element, inner, width,
                                       ArrayRef(extents.empty() ? shape : extents),
                                       ArrayRef(swizzle), halved);
}

void SharedType::print(AsmPrinter &printer) const {
  printer << '<';
  for (int64_t extent : getShape())
    printer << extent << 'x';
  printer << getElementType() << ", inner " << getInner() << ", width " << getWidth();
  if (isPadded())
    printer << ", padded [" << getExtents() << ']';
  if (!getSwizzle().empty())
    printer << ", swizzle [" << getSwizzle() << ']';
  if (std::optional<int64_t> axis = getHalved())
    printer << ", halved " << *axis;
  printer << '>';
}

LogicalResult SharedType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 ArrayRef<int64_t> shape, Type element, int64_t inner,
                                 int64_t width, ArrayRef<int64_t> extents,
                                 ArrayRef<int64_t> swizzle, std::optional<int64_t> halved) {
  if (!tile::isElement(element))
    return emitError() << "a shared tile holds integers or floats of the types that a tile may";
  if (extents.size() != shape.size())
    return emitError() << "'padded' needs one extent for each axis";
  int64_t total = 1;
  for (auto [length, extent] : llvm::zip(shape, extents)) {
    if (length < 1 || extent < length || extent > kMaxSize / total)
      return emitError() << "an extent of the shared tile is out of range";
    total *= extent;
  }
  if (inner < 0 || std::cmp_greater_equal(inner, std::max<size_t>(shape.size(), 1)))
    return emitError() << "the tile has no axis " << inner;
  if (width < 1 || (shape.empty() ? 1 : extents[inner]) % width)
    return emitError() << "the width must divide the inner extent";
  if (halved && (*halved < 0 || std::cmp_greater_equal(*halved, shape.size()) ||
                 extents[*halved] % (2 * (halved == inner ? width : 1))))
    return emitError() << "'halved' needs an axis whose halves are whole lines and panels";
  int64_t bytes = tile::getElementBytes(element);
  if (!swizzle.empty() &&
      (swizzle.size() > kMaxSwizzleBits || total * bytes % kBankLineBytes ||
       llvm::any_of(swizzle, [&](int64_t x) { return x < 0 || x >= kBankLineBytes || x % bytes; })))
    return emitError() << "a swizzle moves whole elements within whole runs of " << kBankLineBytes
                       << " bytes, and has at most " << kMaxSwizzleBits << " entries";
  return success();
}

SharedType SharedType::get(ShapedType tile, const SharedLayout &layout) {
  return get(tile.getContext(), tile.getShape(), tile.getElementType(), layout.innerAxis,
             layout.width, layout.extents, layout.swizzle, /*halved=*/std::nullopt);
}

SharedLayout SharedType::getLayout() const {
  Coordinate extents(getExtents());
  if (std::optional<int64_t> axis = getHalved())
    extents[*axis] /= 2;
  return {extents, static_cast<int>(getInner()), getWidth(),
          tile::getElementBytes(getElementType()), Coordinate(getSwizzle())};
}

ShapedType SharedType::cloneWith(std::optional<ArrayRef<int64_t>> shape, Type element) const {
  if (shape && *shape != getShape())
    return get(getContext(), *shape, element, /*inner=*/0, /*width=*/1, *shape, {}, {});
  return get(getContext(), getShape(), element, getInner(), getWidth(), getExtents(), {},
             getHalved());
}
