// Runs a kernel from a .mlir, .rdl, .ptx or .ll file on arrays named on the command line.

#include "Emulation.h"
#include "Files.h"
#include "Npy.h"
#include "RunBundle.h"
#include "RunForeign.h"
#include "RunSource.h"
#include "raddle/Runtime/Device.h"
#include "raddle/Support/Text.h"

#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"

using namespace raddle;
using namespace raddle::run;

namespace {

enum ExitStatus { Success = 0, BadInput = 1, BadUsage = 2, KernelFault = 3 };

/// Each way to run gives the arguments as the kernel left them.
using Outcome = Result<std::vector<Value>>;

Outcome runBundleFile(const Options &options) {
  Result<std::string> bytes = readFile(options.input);
  RADDLE_TRY(bytes);
  Result<bundle::Bundle> bundle = bundle::deserialize(*bytes);
  if (!bundle)
    return makeError(options.input, ": ", bundle.message());
  Outcome values = createValues(options.arguments, bundle->parameters);
  RADDLE_TRY(values);
  RADDLE_TRY(runBundle(*bundle, options, *values));
  return values;
}

Outcome runForeignFile(const Options &options) {
  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> code = readText(options.input);
  if (!code)
    return makeError("cannot read ", options.input, ": ", toString(code.takeError()));
  Outcome values = createValues(options.arguments);
  RADDLE_TRY(values);
  RADDLE_TRY(runForeign(dropByteOrderMark((*code)->getBuffer()).str(), options, *values));
  return values;
}

Outcome runFile(const Options &options) {
  if (options.inputKind == InputKind::Mlir)
    return options.device == DeviceKind::Interpreter ? interpret(options) : compileAndRun(options);
  return options.inputKind == InputKind::Bundle ? runBundleFile(options) : runForeignFile(options);
}

Status runAndSave(const Options &options) {
  Outcome values = runFile(options);
  RADDLE_TRY(values);
  if (options.emulator.countsBankConflicts)
    printBankConflicts();
  std::vector<OutputFile> files;
  for (const Save &save : options.saves) {
    Result<std::string> contents = printNpy((*values)[save.argument].array);
    RADDLE_TRY(contents);
    files.push_back({save.path, std::move(*contents)});
  }
  return writeFiles(files);
}

/// An error with no message has been printed where it arose.
int fail(const bundle::Error &error, ExitStatus status) {
  if (!error.message.empty())
    llvm::WithColor::error(llvm::errs(), "raddle-run") << error.message << "\n";
  return status;
}

} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Result<Options> options = parseOptions(argc, argv);
  if (!options)
    return fail(options.error(), BadUsage);
  if (Status status = runAndSave(*options); !status)
    return fail(status.error(), runtime::isKernelFault(status.error()) ? KernelFault : BadInput);
  return Success;
}
