// The command line of raddle-run.

#ifndef RADDLE_TOOLS_RUN_OPTIONS_H
#define RADDLE_TOOLS_RUN_OPTIONS_H

#include "PtxBundle.h"
#include "raddle/Emulator/CudaDriver.h"

namespace raddle::run {

enum class InputKind { Mlir, Bundle, Ptx, LlvmIr };
enum class DeviceKind { Auto, Cuda, Hip, Emulator, Interpreter };

struct Save {
  size_t argument;
  std::string path;
};

struct Options {
  std::string input;
  InputKind inputKind = InputKind::Bundle;
  /// Empty if the command line names none.
  std::string target;
  std::string mappingFile;
  bool validate = false;
  DeviceKind device = DeviceKind::Auto;
  emulator::Options emulator;
  PtxLaunch ptxLaunch;
  std::vector<ValueSpec> arguments;
  std::vector<Save> saves;
};

/// Every error is one of usage. Its message is empty if LLVM has printed it already.
Result<Options> parseOptions(int argc, char **argv);

} // namespace raddle::run

#endif // RADDLE_TOOLS_RUN_OPTIONS_H
