// A module after decoding: kernels whose instructions are ready to execute.

#ifndef RADDLE_LIB_EMULATOR_PTX_PROGRAM_H
#define RADDLE_LIB_EMULATOR_PTX_PROGRAM_H

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace raddle::emulator {

class Warp;
struct Launch;

/// The lanes of an NVIDIA warp, and of an AMD wave, which is also called a warp here.
constexpr unsigned warpSize = 32, waveSize = 64;
constexpr uint32_t registersPerSm = 65536;
using LaneMask = uint64_t;
constexpr LaneMask allLanes = UINT32_MAX, allWaveLanes = UINT64_MAX;
constexpr LaneMask onlyLane(unsigned lane) { return LaneMask{1} << lane; }

/// A row of a warp's register file, with 64 bits for each lane. Constants and
/// special registers have rows too, so an instruction reads all operands alike.
/// Bits above an operand's type are unspecified: whoever reads drops them.
using Slot = uint32_t;
constexpr Slot sinkSlot = 0;
constexpr Slot carrySlot = 1;

struct Dim3 {
  uint32_t x = 1, y = 1, z = 1;

  uint64_t volume() const { return uint64_t{x} * y * z; }
  uint32_t operator[](unsigned axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  bool operator==(const Dim3 &) const = default;
  /// The point at `index` in a box of this size, x varying fastest.
  Dim3 unflatten(uint64_t index) const {
    return {static_cast<uint32_t>(index % x), static_cast<uint32_t>(index / x % y),
            static_cast<uint32_t>(index / x / y)};
  }
  std::string str() const;
};

/// A state space. Constant memory is treated as global.
enum class Space : uint8_t { Generic, Global, Shared, SharedCluster, Local, Param };

/// The system keeps the first kilobyte of every block's shared memory.
constexpr uint32_t reservedSharedBytes = 1024;

/// The effect of an instruction on the lanes that execute it.
using Semantics = std::function<void(Warp &, LaneMask)>;
using SpecialRegister = std::function<uint64_t(const Warp &, unsigned lane)>;

struct Instruction {
  enum class Kind : uint8_t { Plain, Move, Wgmma, Branch, Exit };
  /// Which lanes must execute the instruction together.
  enum class Together : uint8_t { Any, Members, WholeWarp };
  /// What becomes of undefined bits in its sources: they are a fault, they reach its results,
  /// or the instruction passes them on itself.
  enum class Flow : uint8_t { Uses, Computes, Transports };
  static constexpr unsigned noJoin = ~0U;

  Semantics execute;
  Kind kind = Kind::Plain;
  Together together = Together::Any;
  Flow flow = Flow::Uses;
  /// Says so where the opcode does not: each bit of a result depends on few bits of the sources.
  bool isBitwise = false;
  bool guardNegated = false;
  std::optional<Slot> guard;
  Slot members = sinkSlot;
  llvm::SmallVector<Slot, 4> reads, writes;
  /// How many bits of each of `reads` count; 0 for a value that is only transported.
  llvm::SmallVector<uint8_t, 8> readBits;
  /// Where a branch goes. An indexed one chooses with `reads[0]`.
  llvm::SmallVector<unsigned, 1> targets;
  /// Where lanes that part at this branch meet again.
  unsigned join = noJoin;

  std::string opcode;
  unsigned line = 0;
  unsigned sourceFile = 0, sourceLine = 0;
};

struct Kernel {
  struct Parameter {
    uint32_t offset, size, alignment = 1;
  };
  struct Constant {
    Slot slot;
    uint64_t value;
    /// A shared address also carries the rank of its block.
    bool isSharedAddress;
  };

  std::string name;
  llvm::StringRef language = "PTX";
  std::vector<Instruction> code;
  std::vector<Parameter> parameters;
  uint32_t parameterBytes = 0, localBytes = 0;
  /// Writes the parameters that the driver adds. May be null.
  std::function<void(Launch &)> fillHiddenParameters;
  /// Static shared memory ends, and dynamic begins, at this address.
  uint32_t dynamicSharedStart = reservedSharedBytes;
  bool hasDynamicShared = false;

  Slot slotCount = carrySlot + 1;
  /// The declared widths of the registers that are written, by slot.
  std::vector<uint8_t> registerBits;
  std::vector<Constant> constants;
  std::vector<std::pair<Slot, SpecialRegister>> specials;

  std::optional<Dim3> requiredBlock, largestBlock, requiredCluster;
  std::optional<uint32_t> maxRegisters;
  /// The largest operand of a `setmaxnreg`, or 0.
  uint32_t largestRegisterBudget = 0;
  uint32_t minBlocksPerSm = 1;
  bool explicitCluster = false;
  unsigned architecture = 0;
  /// The `.cta_group` of its tcgen05 instructions, or 0.
  unsigned tensorGroup = 0;
  std::map<unsigned, std::string> sourceFiles;

  uint32_t staticSharedBytes() const { return dynamicSharedStart - reservedSharedBytes; }
  /// The most threads that the kernel's directives allow in a block.
  std::optional<uint64_t> getBlockBound() const;
  /// The registers that each thread has before any `setmaxnreg`; 0 if the PTX does not say.
  uint32_t entryRegisters(uint64_t threads) const;
  /// Such as "'bar.sync' at PTX line 12 (matmul.py:7)".
  std::string describe(const Instruction &instruction) const;
};

struct Module {
  std::vector<Kernel> kernels;
};

/// Sets `join` of every branch to its immediate post-dominator.
void findJoins(std::vector<Instruction> &code);

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_PTX_PROGRAM_H
