// File input and output for raddle-run.

#include "Files.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

namespace raddle::run {
namespace {

namespace fs = llvm::sys::fs;
using bundle::makeError;

std::error_code write(llvm::StringRef path, llvm::StringRef contents) {
  std::error_code error;
  llvm::raw_fd_ostream stream(path, error);
  if (error)
    return error;
  stream << contents;
  stream.close();
  error = stream.error();
  stream.clear_error();
  return error;
}

/// A rename would replace a device or a pipe, such as /dev/null, and not write to it.
bool isSpecial(const std::string &path) { return fs::exists(path) && !fs::is_regular_file(path); }

} // namespace

bundle::Result<std::string> readFile(const std::string &path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return makeError("cannot read ", path, ": ", buffer.getError().message());
  return (*buffer)->getBuffer().str();
}

bundle::Status writeFiles(const std::vector<OutputFile> &files) {
  struct Staged {
    llvm::SmallString<128> temporary;
    llvm::SmallString<128> destination;
  };
  std::vector<Staged> staged;
  llvm::scope_exit cleanUp([&] {
    for (const Staged &file : staged)
      (void)fs::remove(file.temporary);
  });

  for (const OutputFile &file : files) {
    std::string path = file.path;
    if (!isSpecial(path)) {
      Staged &next = staged.emplace_back();
      if (fs::real_path(path, next.destination))
        next.destination = path;
      llvm::SmallString<16> suffix;
      fs::createUniquePath(".%%%%%%%%.tmp", suffix, /*MakeAbsolute=*/false);
      next.temporary = {next.destination, suffix};
      path = next.temporary.str();
    }
    if (std::error_code error = write(path, file.contents))
      return makeError("cannot write ", file.path, ": ", error.message());
  }
  for (const Staged &file : staged)
    if (std::error_code error = fs::rename(file.temporary, file.destination))
      return makeError("cannot write ", file.destination.str().str(), ": ", error.message());
  return {};
}

} // namespace raddle::run
