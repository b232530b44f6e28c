// Checks a call's arguments against a signature and normalizes their strides.

#include "raddle/Runtime/Arguments.h"

#include "Overlap.h"

#include <algorithm>
#include <cstdlib>

namespace raddle::runtime {
namespace {

using bundle::concat;
using bundle::makeError;
using bundle::Parameter;

/// No device has this much memory, and offsets below it can be added without overflow.
constexpr int64_t maxSpanBytes = int64_t{1} << 56;

std::string nameArgument(std::span<const Parameter> parameters, size_t index) {
  const std::string &name = parameters[index].name;
  return name.empty() ? concat("argument ", index) : concat("argument ", index, " (", name, ")");
}

/// Such as "an array of rank 2 (?x64xbf16)".
template <typename T>
std::string describe(const T &value) {
  if (!value.isArray())
    return concat("a scalar of type ", getName(value.type));
  std::string shape;
  for (int64_t extent : value.extents)
    shape += extent == bundle::dynamicExtent ? "?x" : concat(extent, "x");
  return concat("an array of rank ", value.extents.size(), " (", shape, getName(value.type), ")");
}

bool matches(const Parameter &parameter, const Argument &argument) {
  return parameter.kind == argument.kind && parameter.type == argument.type &&
         std::ranges::equal(parameter.extents, argument.extents, [](int64_t want, int64_t got) {
           return want == bundle::dynamicExtent || want == got;
         });
}

/// Saturates at maxSpanBytes. Takes no negative numbers.
int64_t multiply(int64_t a, int64_t b) {
  return b != 0 && a > maxSpanBytes / b ? maxSpanBytes : a * b;
}

/// The elements from the array's lowest to its highest, saturating at maxSpanBytes.
int64_t getSpan(const Argument &array) {
  int64_t span = 1;
  for (size_t axis = 0; axis < array.extents.size(); ++axis) {
    int64_t step = std::abs(std::max(array.strides[axis], -maxSpanBytes));
    span = std::min(span + multiply(step, array.extents[axis] - 1), maxSpanBytes);
  }
  return span;
}

/// Frameworks leave anything in a stride that addresses nothing. It must not cost the fast path.
void normalizeUnusedStrides(Argument &array, int32_t unitStrideAxis, int64_t span) {
  bool empty = array.isEmpty();
  for (int32_t axis = 0; axis < std::ssize(array.extents); ++axis)
    if (empty || array.extents[axis] == 1)
      array.strides[axis] = axis == unitStrideAxis ? 1 : (span + 15) / 16 * 16;
}

Status bindArray(const Parameter &parameter, Argument &array) {
  size_t rank = array.extents.size();
  if (array.strides.empty()) {
    array.strides.assign(rank, 1);
    for (size_t axis = rank; axis > 1; --axis)
      array.strides[axis - 2] = multiply(array.strides[axis - 1], array.extents[axis - 1]);
  }
  if (array.strides.size() != rank)
    return makeError("has ", rank, " extents but ", array.strides.size(), " strides");

  int64_t width = getByteWidth(array.type);
  int64_t span = 1;
  if (array.isEmpty()) {
    array.value = 0;
    for (int64_t extent : array.extents)
      span = std::max(span, std::min(extent, maxSpanBytes));
  } else {
    span = getSpan(array);
    if (multiply(span, width) >= maxSpanBytes)
      return makeError("spans more memory than a device can address");
    if (array.value == 0)
      return makeError("has elements but a null address");
    if (array.value % width != 0)
      return makeError("is not aligned to its ", width, "-byte elements");
  }
  normalizeUnusedStrides(array, parameter.unitStrideAxis, span);
  return {};
}

/// Kernels reorder reads and writes freely, which is right only if a written element has one name.
Status checkOverlap(std::span<const Parameter> parameters, std::span<const Argument> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!parameters[i].written || arguments[i].isEmpty())
      continue;
    for (size_t j = 0; j < arguments.size(); ++j) {
      if (!arguments[j].isArray() || arguments[j].isEmpty())
        continue;
      Overlap overlap =
          i == j ? findSelfOverlap(arguments[i]) : findOverlap(arguments[i], arguments[j]);
      if (overlap != Overlap::No)
        return makeError(nameArgument(parameters, i), " is written and ",
                         overlap == Overlap::Yes ? "shares" : "may share", " memory with ",
                         i == j ? "itself" : nameArgument(parameters, j), "; pass a copy");
    }
  }
  return {};
}

} // namespace

bool Argument::isEmpty() const { return std::ranges::find(extents, 0) != extents.end(); }

Status checkSignature(std::span<const Parameter> parameters, std::span<const Argument> arguments) {
  if (arguments.size() != parameters.size())
    return makeError("the kernel takes ", parameters.size(),
                     parameters.size() == 1 ? " argument" : " arguments", ", but got ",
                     arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (std::ranges::any_of(arguments[i].extents, [](int64_t extent) { return extent < 0; }))
      return makeError(nameArgument(parameters, i), " has a negative extent");
    if (!matches(parameters[i], arguments[i]))
      return makeError(nameArgument(parameters, i), " must be ", describe(parameters[i]),
                       ", but is ", describe(arguments[i]));
  }
  return {};
}

Result<std::vector<Argument>> bindArguments(std::span<const Parameter> parameters,
                                            std::span<const Argument> arguments) {
  RADDLE_TRY(checkSignature(parameters, arguments));
  std::vector<Argument> bound(arguments.begin(), arguments.end());
  for (size_t i = 0; i < bound.size(); ++i)
    if (bound[i].isArray())
      if (Status status = bindArray(parameters[i], bound[i]); !status)
        return makeError(nameArgument(parameters, i), " ", status.message());
  RADDLE_TRY(checkOverlap(parameters, bound));
  return bound;
}

} // namespace raddle::runtime
