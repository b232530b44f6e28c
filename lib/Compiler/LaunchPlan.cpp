// The launch plan: what the code assumes of its arguments, its grid, and its parameters.

#include "LaunchPlan.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Conversion/TileGPUToLLVM/Lowering.h"
#include "raddle/Dialect/Aref/IR/Aref.h"
#include "raddle/Dialect/TileGPU/IR/Geometry.h"

#include "mlir/IR/TypeUtilities.h"

#include <map>

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;
using bundle::concat;
using bundle::Expr;

std::vector<bundle::Parameter> raddle::getParameters(func::FuncOp kernel) {
  std::vector<bundle::Parameter> parameters;
  for (BlockArgument argument : kernel.getArguments()) {
    unsigned index = argument.getArgNumber();
    std::string type;
    llvm::raw_string_ostream(type) << getElementTypeOrSelf(argument);
    bundle::Parameter parameter = bundle::Parameter::scalar(bundle::ElementType::I64);
    parameter.type = bundle::parseElementType(type).value_or(parameter.type);
    if (!isFloat(parameter.type) && kernel.getArgAttr(index, tile::kUnsignedAttr))
      parameter.type = bundle::parseElementType(concat("u", getName(parameter.type).substr(1)))
                           .value_or(parameter.type);
    if (auto array = dyn_cast<MemRefType>(argument.getType())) {
      std::vector<int64_t> extents(array.getShape());
      std::ranges::replace(extents, ShapedType::kDynamic, bundle::dynamicExtent);
      parameter = bundle::Parameter::array(
          parameter.type, extents, tile::getUnitAxis(array).value_or(-1), isWritten(argument));
    }
    if (auto name = kernel.getArgAttrOfType<StringAttr>(index, tile::kNameAttr))
      parameter.name = name.str();
    parameters.push_back(std::move(parameter));
  }
  return parameters;
}

/// With the padding.
static int64_t getCoveredExtent(ShapedType tile, int axis) {
  auto shared = dyn_cast<SharedType>(tile);
  return shared ? shared.getExtents()[axis] : getLayout(tile).getExtent(axis);
}

/// The conditions of an array's class, and of the accesses that the kernel makes to it.
static void addConditions(BlockArgument argument, const Target &target,
                          std::vector<bundle::Condition> &conditions) {
  auto array = cast<MemRefType>(argument.getType());
  std::optional<int> unit = tile::getUnitAxis(array);
  if (!unit)
    return;
  unsigned index = argument.getArgNumber();
  auto name = cast<func::FuncOp>(argument.getOwner()->getParentOp())
                  .getArgAttrOfType<StringAttr>(index, tile::kNameAttr);
  std::string label = bundle::nameArgument(index, name ? name.str() : "");
  auto require = [&](Expr holds, const auto &...text) {
    conditions.push_back({std::move(holds), concat(label, " ", text...)});
  };
  auto divides = [](int64_t divisor, Expr value) {
    return Expr::eq(Expr::rem(std::move(value), divisor), 0);
  };
  require(Expr::eq(Expr::stride(index, *unit), 1), "has stride 1 on axis ", *unit);
  if (!tile::isAligned(array))
    return;

  // Stores of vectors and by the engine may be masked a whole run at a time.
  int64_t elementBytes = tile::getElementBytes(array.getElementType());
  int64_t chunk = kChunkBytes / elementBytes, run = 1, vector = 1;
  bool byEngine = false;
  SetVector<int64_t> raggedAxes;
  std::map<int64_t, int64_t> streamedLines;
  forEachArrayUser(argument, [&](Operation *user) {
    std::optional<TensorMap> map = getTensorMap(target, user);
    byEngine |= map.has_value();
    if (map && map->raggedAxis)
      raggedAxes.insert(*map->raggedAxis);
    vector = std::max(vector, getVectorWidth(user));
    auto access = dyn_cast<tile::BoxOpInterface>(user);
    if (isStreamed(user)) {
      if (int outer = 1 - getInnerAxis(access); access.getRows().empty()) {
        int64_t &most = streamedLines[access.getArrayAxes()[outer]];
        most = std::max(most, getCoveredExtent(access.getTileType(), outer));
      }
      run = vector = chunk;
    } else if (map && access.isWrite())
      run = chunk;
    else if (access && getVectorWidth(user) > 1 && endsOnVector(access))
      run = std::max(run, getVectorWidth(user));
  });
  for (int64_t axis : raggedAxes)
    require(Expr::logicalAnd(Expr::le(Expr::extent(index, axis), kRaggedExtent),
                             Expr::lt(Expr::stride(index, axis), kRaggedPeriod)),
            "has at most ", kRaggedExtent, " elements, less than ", kRaggedPeriod,
            " apart, on axis ", axis);
  for (auto [axis, lines] : streamedLines) {
    int64_t most = INT32_MAX / elementBytes / (lines + 1);
    require(Expr::logicalAnd(Expr::le(Expr::extent(index, *unit), Expr::stride(index, axis)),
                             Expr::le(Expr::stride(index, axis), most)),
            "has lines that do not overlap, at most ", most, " elements apart on axis ", axis);
  }
  if (run > 1)
    require(divides(run, Expr::extent(index, *unit)), "has a multiple of ", run,
            " elements on axis ", *unit);
  // Alignment that no access relies on is no reason to take the general variant.
  int64_t alignment = byEngine ? chunk : vector;
  if (alignment > 1)
    require(divides(alignment * elementBytes, Expr::address(index)), "starts at a multiple of ",
            alignment * elementBytes, " bytes");
  for (int axis = 0; axis < array.getRank(); ++axis) {
    Expr extent = Expr::extent(index, axis), stride = Expr::stride(index, axis);
    require(Expr::le(extent, tile::kMaxAlignedExtent), "has at most ", tile::kMaxAlignedExtent,
            " elements on axis ", axis);
    if (byEngine)
      require(Expr::lt(0, extent), "is not empty");
    if (axis != unit && alignment > 1)
      require(divides(alignment, stride), "has a stride of a multiple of ",
              alignment * elementBytes, " bytes on axis ", axis);
    if (axis != unit && byEngine)
      require(Expr::logicalAnd(Expr::lt(0, stride),
                               Expr::lt(stride, target.copies.strideLimit / elementBytes)),
              "has a stride above 0 and below ", target.copies.strideLimit, " bytes on axis ",
              axis);
  }
}

static bundle::TensorMapArgument describeMap(const TensorMap &map) {
  ArrayRef<int64_t> own = ArrayRef(map.axes).drop_back(map.raggedAxis ? kRaggedAxes : 0);
  auto argument = bundle::TensorMapArgument::whole(
      map.array, std::vector<uint32_t>(own.begin(), own.end()),
      std::vector<uint32_t>(map.box.begin(), map.box.end()), map.swizzleBytes);
  auto getExtent = [&](int64_t axis) -> Expr & {
    return argument.extents[llvm::find(own, axis) - own.begin()];
  };
  // A map cannot be empty, so the kernel keeps away from the one element that it has instead.
  for (const auto &[axis, first, last] : map.slices) {
    Expr &extent = getExtent(axis);
    Expr start = Expr::max(first, 0), stop = Expr::max(Expr::min(last, extent), start);
    argument.offset =
        argument.offset + Expr::lt(start, stop) * start * Expr::stride(map.array, axis);
    extent = Expr::max(stop - start, 1);
  }
  if (map.raggedAxis) {
    Expr stride = Expr::stride(map.array, *map.raggedAxis);
    getExtent(*map.raggedAxis) = kRaggedExtent;
    argument.extents.insert(argument.extents.end(), kRaggedAxes, tile::kMaxAlignedExtent);
    argument.strides.insert(argument.strides.end(), {stride, kRaggedPeriod - stride});
  }
  return argument;
}

bundle::Variant raddle::planLaunch(func::FuncOp kernel, const Target &target) {
  bundle::Variant variant;
  variant.entry = getEntryName(kernel.getName());
  variant.threads =
      (*kernel.getOps<aref::ParallelOp>().begin()).getTotalGroups() * target.getGroupThreads();
  variant.sharedBytes = kernel->getAttrOfType<IntegerAttr>(kSharedBytesAttr).getInt();
  variant.clusterSize = getClusterSize(kernel);

  for (BlockArgument argument : kernel.getArguments()) {
    unsigned index = argument.getArgNumber();
    auto array = dyn_cast<MemRefType>(argument.getType());
    if (!array) {
      variant.arguments.emplace_back(bundle::ScalarArgument{index});
      continue;
    }
    addConditions(argument, target, variant.conditions);
    variant.arguments.emplace_back(bundle::PointerArgument{index});
    for (auto *read : {Expr::extent, Expr::stride})
      for (int axis = 0; axis < array.getRank(); ++axis)
        variant.arguments.emplace_back(bundle::ExprArgument{read(index, axis)});
  }
  for (const Expr &value : collectLaunchValues(kernel))
    variant.arguments.emplace_back(bundle::ExprArgument{value});
  for (const TensorMap &map : collectTensorMaps(target, kernel))
    variant.arguments.emplace_back(describeMap(map));

  // Any number of clusters is correct, so a count that only the kernel can compute costs nothing
  // but some idle blocks.
  GridStrideOp share;
  kernel.walk([&](GridStrideOp op) { share = op; });
  Expr clusters = 1;
  if (share) {
    clusters = Expr::residentClusters();
    if (std::optional<Expr> count = getLaunchValue(share.getCount())) {
      // AMD counts a grid in threads.
      int64_t limit = target.isa == Isa::AMDGPU ? UINT32_MAX / variant.threads
                                                : INT32_MAX / variant.clusterSize;
      variant.conditions.push_back(
          {Expr::le(*count, INT32_MAX), concat("the grid has at most ", INT32_MAX, " tiles")});
      clusters = Expr::min(*count, share.getPersistent() ? clusters : limit);
    }
  }
  variant.grid[0] = clusters * variant.clusterSize;
  return variant;
}
