// Reads text from outside, within its limits.

#include "raddle/Support/Text.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"

using namespace llvm;

Expected<std::unique_ptr<MemoryBuffer>> raddle::readText(StringRef path) {
  namespace fs = sys::fs;
  Expected<fs::file_t> file = path == "-" ? fs::getStdinHandle() : fs::openNativeFileForRead(path);
  if (!file)
    return file.takeError();
  scope_exit close([&] {
    if (path != "-")
      (void)fs::closeFile(*file);
  });
  // A pipe or a device has no size to ask for, and may have no end.
  std::string text;
  for (std::vector<char> part(1 << 16); text.size() <= kMaxTextMiB << 20;) {
    Expected<size_t> size = fs::readNativeFile(*file, part);
    if (!size)
      return size.takeError();
    if (*size == 0)
      return MemoryBuffer::getMemBufferCopy(text, path == "-" ? "<stdin>" : path);
    text.append(part.data(), *size);
  }
  return createStringError("it is larger than %zu MiB", kMaxTextMiB);
}

StringRef raddle::dropByteOrderMark(StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  return text;
}

bool raddle::nestsTooDeeply(StringRef text) {
  // Only a bracket's own mate closes it, so the ">" of a comparison does not.
  std::string closers;
  for (size_t at = 0; at < text.size() && closers.size() <= kMaxBrackets; ++at) {
    StringRef rest = text.drop_front(at);
    if (rest.starts_with("//")) {
      at += rest.take_until([](char c) { return c == '\n'; }).size();
    } else if (rest.starts_with("->") || rest.starts_with("<=")) {
      ++at;
    } else if (rest.front() == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\';
    } else if (size_t kind = StringRef("([{<").find(rest.front()); kind != StringRef::npos) {
      closers += ")]}>"[kind];
    } else if (closers.ends_with(rest.front())) {
      closers.pop_back();
    }
  }
  return closers.size() > kMaxBrackets;
}

Expected<json::Value> raddle::parseJSON(StringRef text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return createStringError("it is in UTF-16; save it as UTF-8");
  if (nestsTooDeeply(text))
    return createStringError("it nests brackets more than %zu deep", kMaxBrackets);
  return json::parse(dropByteOrderMark(text));
}
