// Reads whole files, and writes several so that a failure leaves none behind.

#ifndef RADDLE_TOOLS_RUN_FILES_H
#define RADDLE_TOOLS_RUN_FILES_H

#include "raddle/Bundle/Result.h"

#include <vector>

namespace raddle::run {

bundle::Result<std::string> readFile(const std::string &path);

struct OutputFile {
  std::string path;
  std::string contents;
};

/// Writes every file beside its place, and only then renames them all.
bundle::Status writeFiles(const std::vector<OutputFile> &files);

} // namespace raddle::run

#endif // RADDLE_TOOLS_RUN_FILES_H
