// The JSON form of a mapping.

#include "raddle/Compiler/Mapping.h"
#include "raddle/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

#include <array>

using namespace llvm;
using namespace raddle;

namespace {
template <typename T>
struct Key {
  StringLiteral name;
  std::optional<T> Mapping::*field;
};
} // namespace

static constexpr auto kNumbers =
    std::to_array<Key<unsigned>>({{"groups", &Mapping::groups},
                                  {"stages", &Mapping::stages},
                                  {"cluster", &Mapping::cluster},
                                  {"order", &Mapping::order},
                                  {"registers", &Mapping::registers},
                                  {"reserve", &Mapping::reserve},
                                  {"work", &Mapping::work},
                                  {"optima", &Mapping::optima},
                                  {"seed", &Mapping::seed},
                                  {"compute_roles", &Mapping::computeRoles}});
static constexpr auto kFlags =
    std::to_array<Key<bool>>({{"persistent", &Mapping::persistent},
                              {"specialize", &Mapping::specialize},
                              {"register_operands", &Mapping::registerOperands},
                              {"solve", &Mapping::solve}});
static constexpr StringLiteral kLoops = "loops", kVersionKey = "version";

static Error set(Mapping &mapping, StringRef name, const json::Value &value) {
  bool open = value.getAsNull().has_value();
  SmallVector<StringRef> names;
  for (auto [key, field] : kNumbers) {
    names.push_back(key);
    if (key != name)
      continue;
    std::optional<int64_t> number = value.getAsInteger();
    bool isSeed = field == &Mapping::seed;
    if (!open && !(number >= (isSeed ? 0 : 1) && number <= INT32_MAX))
      return createStringError(formatv("'{0}' must be a {1} integer, not {2}", name,
                                       isSeed ? "non-negative" : "positive", value));
    mapping.*field = number;
    return Error::success();
  }
  for (auto [key, field] : kFlags) {
    names.push_back(key);
    if (key != name)
      continue;
    mapping.*field = value.getAsBoolean();
    if (!open && !(mapping.*field))
      return createStringError(formatv("'{0}' must be true or false, not {1}", name, value));
    return Error::success();
  }
  names.push_back(kLoops);
  if (name == kLoops) {
    if (!open && !value.getAsArray())
      return createStringError(formatv("'{0}' must be a list, not {1}", name, value));
    mapping.loops = open ? std::nullopt : std::optional(formatv("{0}", value).str());
    // What overflows a double is printed as "inf", which is not JSON.
    if (!open && errorToBool(json::parse(*mapping.loops).takeError()))
      return createStringError(formatv("'{0}' holds a number that is too large", name));
    return Error::success();
  }
  return createStringError(
      formatv("unknown key '{0}'; the keys are: {1}", name, join(names, ", ")));
}

Expected<Mapping> Mapping::parse(StringRef text) {
  Expected<json::Value> value = parseJSON(text);
  if (!value)
    return createStringError("not valid JSON: " + toString(value.takeError()));
  const json::Object *object = value->getAsObject();
  if (!object)
    return createStringError(R"(a mapping is a JSON object, such as {"stages": 3})");
  // This comes first, since a later version may have keys that are not known here.
  if (const json::Value *version = object->get(kVersionKey)) {
    if (version->getAsInteger() < 1)
      return createStringError(
          formatv("'{0}' must be a positive integer, not {1}", kVersionKey, *version));
    if (version->getAsInteger() > kVersion)
      return createStringError(
          formatv("the mapping is of version {0}, and this release reads up to {1}; upgrade Raddle",
                  *version, kVersion));
  }
  Mapping mapping;
  for (const json::Object::value_type *entry : json::sortedElements(*object))
    if (StringRef(entry->first) != kVersionKey)
      if (Error error = set(mapping, entry->first, entry->second))
        return error;
  return mapping;
}

Expected<Mapping> Mapping::read(StringRef path) {
  Expected<std::unique_ptr<MemoryBuffer>> buffer = readText(path);
  if (!buffer)
    return createFileError(path, buffer.takeError());
  Expected<Mapping> mapping = parse((*buffer)->getBuffer());
  if (!mapping)
    return createFileError(path, mapping.takeError());
  return mapping;
}

json::Value Mapping::toJSON() const {
  json::Object object{{kVersionKey, kVersion}};
  auto add = [&](const auto &keys) {
    for (auto [key, field] : keys)
      if (this->*field)
        object[key] = *(this->*field);
  };
  add(kNumbers);
  add(kFlags);
  if (loops)
    object[kLoops] = cantFail(json::parse(*loops));
  return object;
}

/// Gives each member a line, down to the steps of a loop.
static void print(const json::Value &value, unsigned depth, raw_ostream &out) {
  constexpr unsigned kDepthOfSteps = 4;
  const json::Object *object = value.getAsObject();
  const json::Array *array = value.getAsArray();
  if (depth == kDepthOfSteps || !(object || array)) {
    out << value;
    return;
  }
  ListSeparator comma(",");
  auto startMember = [&]() -> raw_ostream & {
    return out << comma << '\n' << indent(depth + 1, 2);
  };
  out << (object ? '{' : '[');
  if (object) {
    for (const json::Object::value_type *entry : json::sortedElements(*object)) {
      startMember() << json::Value(StringRef(entry->first)) << ": ";
      print(entry->second, depth + 1, out);
    }
  } else {
    for (const json::Value &element : *array)
      print(element, depth + 1, startMember());
  }
  out << '\n' << indent(depth, 2) << (object ? '}' : ']');
}

std::string Mapping::toText() const {
  std::string text;
  raw_string_ostream out(text);
  print(toJSON(), 0, out);
  return text + '\n';
}
