// raddle-opt: runs passes on printed IR.

#include "raddle/Compiler/Registration.h"
#include "raddle/Compiler/SourceFile.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/ToolOutputFile.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  raddle::registerDialects(registry);
  raddle::registerPasses();
  auto [inputPath, outputPath] =
      mlir::registerAndParseCLIOptions(argc, argv, "Raddle's pass driver\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, inputPath, outputPath, registry));

  llvm::InitLLVM init(argc, argv);
  llvm::ExitOnError require("raddle-opt: error: ");
  std::unique_ptr<llvm::MemoryBuffer> input = require(raddle::loadSource(inputPath));
  std::string problem;
  std::unique_ptr<llvm::ToolOutputFile> output = mlir::openOutputFile(outputPath, &problem);
  if (!output)
    require(llvm::createStringError(problem));
  if (failed(mlir::MlirOptMain(output->os(), std::move(input), registry, config)))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}
