// raddle-opt: runs passes on printed IR.

#include "raddle/Compiler/Registration.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  raddle::registerDialects(registry);
  raddle::registerPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Raddle's pass driver\n", registry));
}
