// Finds and runs ptxas, and reads its report.

#include "raddle/Compiler/Assembler.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

#include <dlfcn.h>

using namespace llvm;
using namespace raddle;

static constexpr StringLiteral kRemedy =
    "install it with 'pip install nvidia-cuda-nvcc', and name it in RADDLE_PTXAS or put it on PATH";

namespace {
/// A file that is removed with this object.
class ScratchFile {
public:
  Error create(StringRef suffix) {
    if (std::error_code code = sys::fs::createTemporaryFile("raddle", suffix, path))
      return createStringError("cannot create a temporary file: " + code.message());
    remover.setFile(path);
    // A relative one could start like an option.
    if (std::error_code code = sys::fs::make_absolute(path))
      return createFileError(path, code);
    return Error::success();
  }

  Expected<std::string> read() const {
    auto buffer = MemoryBuffer::getFile(path);
    if (!buffer)
      return createFileError(path, buffer.getError());
    return (*buffer)->getBuffer().str();
  }

  /// LLVM's own helper would install signal handlers in the program that embeds the compiler.
  Error write(StringRef contents) const {
    std::error_code code;
    raw_fd_ostream stream(path, code);
    if (!code) {
      stream << contents;
      stream.close();
      code = stream.error();
      stream.clear_error();
    }
    return code ? createFileError(path, code) : Error::success();
  }

  SmallString<128> path;

private:
  FileRemover remover;
};
} // namespace

/// The number that the first group of `pattern` matches in `text`.
static std::optional<unsigned> findNumber(StringRef pattern, StringRef text) {
  SmallVector<StringRef> groups;
  unsigned number = 0;
  if (Regex(pattern).match(text, &groups) && to_integer(groups[1], number, 10))
    return number;
  return std::nullopt;
}

static Expected<std::string> findPath(StringRef given) {
  if (!given.empty()) {
    if (!sys::fs::can_execute(given))
      return createStringError(formatv("ptxas is not at '{0}'; {1}", given, kRemedy));
    return given.str();
  }
  if (std::optional<std::string> named = sys::Process::GetEnv("RADDLE_PTXAS");
      named && !named->empty()) {
    if (!sys::fs::can_execute(*named))
      return createStringError(
          formatv("ptxas is not at '{0}', where RADDLE_PTXAS says it is; {1}", *named, kRemedy));
    return *named;
  }
  static int anchor = 0;
  std::string program = sys::fs::getMainExecutable(nullptr, &anchor);
  SmallString<128> library;
  if (Dl_info self; dladdr(&anchor, &self) && !sys::fs::real_path(self.dli_fname, library))
    library = (sys::path::parent_path(library) + "/../bin").str();
  if (ErrorOr<std::string> path =
          sys::findProgramByName("ptxas", {sys::path::parent_path(program), library}))
    return *path;
  if (ErrorOr<std::string> path = sys::findProgramByName("ptxas"))
    return *path;
  return createStringError("cannot find ptxas; " + kRemedy);
}

Expected<Assembler> Assembler::find(StringRef given) {
  Expected<std::string> path = findPath(given);
  if (!path)
    return path.takeError();
  Assembler assembler(*path);
  Expected<std::string> banner = assembler.run({"--version"});
  if (!banner)
    return banner.takeError();
  std::optional<unsigned> major = findNumber("release ([0-9]+)", *banner);
  std::optional<unsigned> minor = findNumber("release [0-9]+\\.([0-9]+)", *banner);
  if (!major || !minor)
    return createStringError(formatv("'{0}' is not ptxas; {1}", *path, kRemedy));
  assembler.version = {*major, *minor};
  assembler.fullVersion = formatv("{0}.{1}.{2}", *major, *minor,
                                  findNumber("V[0-9]+\\.[0-9]+\\.([0-9]+)", *banner).value_or(0));
  return assembler;
}

Expected<std::string> Assembler::run(ArrayRef<StringRef> arguments) const {
  ScratchFile log;
  if (Error error = log.create("log"))
    return error;
  SmallVector<StringRef> command = {path};
  append_range(command, arguments);
  std::string problem;
  int status = sys::ExecuteAndWait(path, command, std::nullopt,
                                   {StringRef(), log.path.str(), log.path.str()},
                                   /*SecondsToWait=*/0, /*MemoryLimit=*/0, &problem);
  Expected<std::string> output = log.read();
  if (!output || status == 0)
    return output;
  return createStringError(formatv("ptxas ('{0}') failed with status {1}: {2}", path, status,
                                   StringRef(problem + *output).trim()));
}

Expected<Assembled> Assembler::assemble(StringRef ptx, const Target &target) const {
  ScratchFile input, output;
  if (Error error = joinErrors(input.create("ptx"), output.create("cubin")))
    return error;
  if (Error error = input.write(ptx))
    return error;
  Expected<std::string> log = run({"-v", "--gpu-name", target.chip, input.path, "-o", output.path});
  if (!log)
    return log.takeError();
  Expected<std::string> binary = output.read();
  if (!binary)
    return binary.takeError();

  std::optional<unsigned> registers = findNumber("Used ([0-9]+) registers", *log);
  std::optional<unsigned> spills = findNumber("([0-9]+) bytes spill stores", *log);
  if (!registers || !spills || binary->empty())
    return createStringError("cannot read the report of ptxas: " + *log);
  Assembled result{*binary, *registers, *spills, {}};
  // ptxas prints a serialized wgmma or an ignored setmaxnreg as information, and succeeds.
  for (StringRef line : split(*log, '\n'))
    if (line.contains("(C7") || line.contains("warning"))
      result.messages.push_back(line.split(": ").second.trim().str());
  return result;
}
