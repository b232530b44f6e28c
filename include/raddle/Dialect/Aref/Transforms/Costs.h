// The modelled cost of an op to one warp group.

#ifndef RADDLE_DIALECT_AREF_TRANSFORMS_COSTS_H
#define RADDLE_DIALECT_AREF_TRANSFORMS_COSTS_H

#include "raddle/Dialect/TileGPU/IR/TileGPU.h"

#include <array>

namespace raddle::aref {

enum class Unit : uint8_t { Matrix, Arithmetic, Transcendental, SharedMemory };
constexpr std::array<llvm::StringLiteral, 4> kUnitNames = {"matrix", "arithmetic", "transcendental",
                                                           "shared_memory"};

struct Cost {
  /// By unit.
  std::array<int64_t, kUnitNames.size()> cycles = {};
  /// How long after that the result comes.
  int64_t latency = 0;

  int64_t &operator[](Unit unit) { return cycles[llvm::to_underlying(unit)]; }
  /// The busiest unit, and its cycles.
  Unit getUnit() const { return static_cast<Unit>(llvm::max_element(cycles) - cycles.begin()); }
  int64_t getBusy() const { return *llvm::max_element(cycles); }
  Cost &operator+=(const Cost &other);
};

/// A condition costs what its cheaper arm does, since that is what a steady state takes.
Cost getCost(mlir::Operation *op, const Target &target, int64_t groups);

/// The registers that a tile or a future takes in each thread, or 0 for any other type.
int64_t countRegisters(mlir::Type type);
/// Whether that is so few that the registers which a thread has in reserve hold them.
bool isSmall(mlir::Type type);

} // namespace raddle::aref

#endif // RADDLE_DIALECT_AREF_TRANSFORMS_COSTS_H
