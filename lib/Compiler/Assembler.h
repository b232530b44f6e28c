// Runs NVIDIA's ptxas.

#ifndef RADDLE_LIB_COMPILER_ASSEMBLER_H
#define RADDLE_LIB_COMPILER_ASSEMBLER_H

#include "raddle/Target/Target.h"

#include "llvm/Support/Error.h"

#include <vector>

namespace raddle {

struct Assembled {
  std::string binary;
  /// Of each thread, at entry.
  int64_t registers = 0;
  int64_t spillBytes = 0;
  /// The warnings, and the notes that say the code will be slower than it looks.
  std::vector<std::string> messages;
};

class Assembler {
public:
  /// Looks in $RADDLE_PTXAS, or else beside the running program and then on PATH.
  static llvm::Expected<Assembler> find();

  llvm::Expected<Assembled> assemble(llvm::StringRef ptx, const Target &target) const;

  /// The major and the minor number of the CUDA release.
  std::pair<unsigned, unsigned> getVersion() const { return version; }

private:
  explicit Assembler(std::string path) : path(std::move(path)) {}

  /// Gives what ptxas printed; a failure is an error that quotes it.
  llvm::Expected<std::string> run(llvm::ArrayRef<llvm::StringRef> arguments) const;

  std::string path;
  std::pair<unsigned, unsigned> version;
};

} // namespace raddle

#endif // RADDLE_LIB_COMPILER_ASSEMBLER_H
