// Reads the kernels' signatures out of PTX, which the driver would not check arguments against.

#include "PtxBundle.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

namespace raddle::run {
namespace {

using llvm::StringRef;

struct Entry {
  std::string name;
  std::vector<uint64_t> parameterBytes;
};

std::string stripCommentsAndStrings(StringRef ptx) {
  std::string code;
  while (!ptx.empty()) {
    StringRef closer = ptx.consume_front("//")   ? "\n"
                       : ptx.consume_front("/*") ? "*/"
                       : ptx.consume_front("\"") ? "\""
                                                 : "";
    code += closer.empty() ? ptx.front() : ' ';
    ptx = closer.empty() ? ptx.drop_front() : ptx.split(closer).second;
  }
  return code;
}

/// Takes a declaration such as ".param .align 64 .b8 map[128]".
Result<uint64_t> getParameterBytes(StringRef declaration) {
  llvm::SmallVector<StringRef> type;
  uint64_t bits = 0;
  uint64_t count = 1;
  StringRef length = declaration.split('[').second.split(']').first.trim();
  if (!llvm::Regex("\\.[bsuf](8|16|32|64|128)[[:space:].]").match(declaration, &type) ||
      type[1].getAsInteger(10, bits) || (!length.empty() && length.getAsInteger(0, count)))
    return makeError("cannot read the parameter '", declaration.trim().take_front(80).str(), "'");
  return bits / 8 * count;
}

Result<std::vector<Entry>> findEntries(StringRef ptx) {
  std::string code = stripCommentsAndStrings(ptx);
  std::vector<Entry> entries;
  for (StringRef rest = StringRef(code).split(".entry").second; !rest.empty();
       rest = rest.split(".entry").second) {
    rest = rest.ltrim();
    StringRef name =
        rest.take_while([](char c) { return llvm::isAlnum(c) || StringRef("_$%").contains(c); });
    Entry &entry = entries.emplace_back(Entry{name.str(), {}});
    rest = rest.drop_front(name.size()).ltrim();
    if (!rest.consume_front("("))
      continue;
    llvm::SmallVector<StringRef> declarations;
    rest.split(')').first.trim().split(declarations, ',', -1, /*KeepEmpty=*/false);
    for (StringRef declaration : declarations) {
      Result<uint64_t> bytes = getParameterBytes(declaration);
      RADDLE_TRY(bytes);
      entry.parameterBytes.push_back(*bytes);
    }
  }
  return entries;
}

Result<Entry> selectEntry(const std::vector<Entry> &entries, const std::string &name) {
  if (entries.empty())
    return makeError("the PTX has no kernel (.entry)");
  std::string names;
  for (const Entry &entry : entries) {
    if (name.empty() ? entries.size() == 1 : entry.name == name)
      return entry;
    names += (names.empty() ? "" : ", ") + entry.name;
  }
  if (name.empty())
    return makeError("the PTX has several kernels; pick one with --entry: ", names);
  return makeError("the PTX has no kernel '", name, "'; it has ", names);
}

Status checkValues(const Entry &entry, std::span<const Value> values) {
  size_t count = entry.parameterBytes.size();
  if (values.size() != count)
    return makeError("'", entry.name, "' takes ", count, count == 1 ? " argument" : " arguments",
                     ", but got ", values.size());
  for (size_t i = 0; i < count; ++i) {
    uint64_t bytes = values[i].isScalar ? values[i].array.type.getByteWidth() : sizeof(uint64_t);
    if (bytes != entry.parameterBytes[i])
      return makeError("parameter ", i, " of '", entry.name, "' has ", entry.parameterBytes[i],
                       " bytes, but argument ", i, " is ",
                       values[i].isScalar ? "a scalar" : "a pointer", " of ", bytes);
  }
  return {};
}

} // namespace

Result<bundle::Bundle> wrapPtx(const std::string &ptx, const std::string &target,
                               const PtxLaunch &launch, std::span<const Value> values) {
  if (!llvm::Regex("^sm_[0-9]+a?$").match(target))
    return makeError("unknown target '", target, "' for PTX; try sm_90a");
  Result<std::vector<Entry>> entries = findEntries(ptx);
  RADDLE_TRY(entries);
  Result<Entry> entry = selectEntry(*entries, launch.entry);
  RADDLE_TRY(entry);
  RADDLE_TRY(checkValues(*entry, values));

  bundle::Variant variant;
  variant.name = variant.entry = entry->name;
  variant.threads = launch.threads;
  variant.sharedBytes = launch.sharedBytes;
  variant.clusterSize = launch.clusterSize;
  variant.grid = {launch.grid[0], launch.grid[1], launch.grid[2]};

  bundle::Bundle wrapped;
  wrapped.name = entry->name;
  for (uint32_t i = 0; i < values.size(); ++i) {
    const HostArray &array = values[i].array;
    if (values[i].isScalar) {
      wrapped.parameters.push_back(bundle::Parameter::scalar(array.type.element));
      variant.arguments.emplace_back(bundle::ScalarArgument{i});
    } else {
      wrapped.parameters.push_back(
          bundle::Parameter::array(array.type.element, array.extents, -1, /*written=*/true));
      variant.arguments.emplace_back(bundle::PointerArgument{i});
    }
  }
  wrapped.targets.push_back(
      {.name = target, .modules = {{ptx, ""}}, .workspaceBytes = 0, .launches = {{{variant}}}});
  RADDLE_TRY(verify(wrapped));
  return wrapped;
}

} // namespace raddle::run
