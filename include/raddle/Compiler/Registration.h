// Makes Raddle's dialects and passes known to MLIR.

#ifndef RADDLE_COMPILER_REGISTRATION_H
#define RADDLE_COMPILER_REGISTRATION_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace raddle {

/// Adds Raddle's dialects, the upstream ones that kernels use, and those they are lowered to.
void registerDialects(mlir::DialectRegistry &registry);

/// Makes every pass and pipeline available by name.
void registerPasses();

} // namespace raddle

#endif // RADDLE_COMPILER_REGISTRATION_H
