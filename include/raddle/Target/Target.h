// What the compiler knows about each chip: one table of limits, rates and instruction shapes.

#ifndef RADDLE_TARGET_TARGET_H
#define RADDLE_TARGET_TARGET_H

#include "raddle/Layout/Swizzle.h"

#include "llvm/ADT/StringRef.h"

#include <string>

namespace raddle {

enum class Isa : uint8_t { PTX, AMDGPU };

/// The two families of 8-bit floats: the Open Compute Project's, and that with no negative zero.
enum class Float8 : uint8_t { None, OCP, FNUZ };

/// The matrix instruction.
struct MatrixUnit {
  /// Whether one warp issues it, on registers alone, and waits for it. If not, a group starts it,
  /// on shared memory. Fields that only one of the two kinds has are zero for the other.
  bool perWarp = false;
  int64_t m;
  /// N is a multiple of `nStep`, or for integers of `nStepInteger`, up to `nMax`.
  int64_t nStep;
  int64_t nStepInteger = 0;
  int64_t nMax = 0;
  /// The bytes of each operand along K.
  int64_t kBytes;
  /// The bytes along K that one lane takes from a shared operand in one piece.
  int64_t runBytes = 0;
  /// Multiply-adds of 16-bit operands per clock and processor.
  int64_t rate;
  /// The registers that the assembler wants beside one instruction's accumulators.
  int64_t overhead = 0;
  /// The K over which a sum of 8-bit floats may stay in the unit's short accumulator; 0 if it has
  /// none.
  int64_t shortSumK = 0;
  /// The columns of its tensor memory, which has `m` lanes; 0 if accumulators are in registers.
  /// With such a memory, one thread starts it for the whole block.
  int64_t columns = 0;
  /// The elements along K that share a power of two as their scale; 0 if it applies none. Half as
  /// many floats of 4 bits may share any scale.
  int64_t scaleBlock = 0;
  Float8 float8;
  bool takesUnsigned;
  /// How the unit's user holds `m` x `nStep` of the accumulator, and of an A operand in registers:
  /// the digits inside one warp.
  llvm::ArrayRef<Digit> fragment;
};

/// The best way from global to shared memory.
enum class Copying : uint8_t {
  /// An engine copies boxes, and counts them off a barrier.
  Engine,
  /// Threads start copies of chunks, which land in order.
  Stream,
  /// Threads load into registers, and store from there.
  Registers,
};

struct Copies {
  Copying way;
  /// The engine's limits. Strides must stay below `strideLimit` bytes.
  int64_t maxRank = 0, maxBox = 0, strideLimit = 0;
  /// Whether a wait for a stream counts instructions, and not whole tiles.
  bool countsInstructions = false;
};

/// How shared memory serves accesses of 16 and of 8 bytes a lane.
struct Banks {
  BankPhase read16, read8, write16, write8;
  /// The bytes that a lane addresses in a read that transposes 16-bit elements; 0 if there is none.
  int64_t transposedBytes;
  /// Whether the lanes of a read address whole rows of 8x8 matrices, and not their own elements.
  bool readsMatrices;
};

struct RegisterFile {
  int64_t perProcessor;
  int64_t perThread;
  /// Budgets are multiples of this.
  int64_t step;
  /// What a thread needs beside its tiles. Also the least budget.
  int64_t reserve;
  /// What a role needs if it only drives the copy engine, and if its threads copy tiles themselves.
  int64_t engineBudget = 0, copyBudget = 0;
  /// What one needs that only starts dots.
  int64_t dotBudget = 0;
};

/// In cycles. They are estimates from published measurements, and only steer the schedule.
struct Latencies {
  /// For which starting a dot or a fetch holds its group.
  int64_t issue;
  /// From a dot's last multiplication to the end of its wait.
  int64_t matrix;
  int64_t shared, global;
  /// From a write to shared memory, through a barrier, to another warp.
  int64_t barrier;
  /// From global memory to shared memory.
  int64_t fetch;
};

struct Target {
  llvm::StringLiteral name;
  /// What the code is generated for.
  llvm::StringLiteral chip;
  /// A target that runs the same code in less shared memory, and that bundles serve too.
  llvm::StringLiteral smaller = "";
  Isa isa;
  llvm::StringLiteral triple;
  llvm::StringLiteral features;
  int64_t lanes;
  int64_t warpsPerGroup;
  int64_t maxGroups;
  int64_t maxCluster = 1;
  /// Blocks are dealt to this many dies in rotation, each with a cache of its own.
  int64_t chiplets = 1;
  /// Whether two groups gain by alternating between memory and the matrix unit, a barrier apart.
  bool alternates = false;
  /// The shared memory that one block may use.
  int64_t sharedBytes;
  /// Of a barrier with phases; 0 if there are only barriers of the whole block.
  int64_t barrierBytes = 0;
  /// Elementwise results per clock and processor: of float sums and products; of comparisons,
  /// conversions and integer operations; and of transcendental functions.
  int64_t arithmeticRate;
  int64_t comparisonRate;
  int64_t transcendentalRate;
  /// Whether threads compute in bf16, and need not round each result from f32.
  bool computesInBfloat16;
  /// Whether LLVM makes a bfloat16 from an integer through f32, and so rounds twice.
  bool roundsIntegersTwice = false;
  /// Bytes of shared memory per clock and processor.
  int64_t sharedRate;
  Latencies latencies;
  RegisterFile registers;
  MatrixUnit matrix;
  Copies copies;
  Banks banks;

  /// Whether warp groups can have different roles. If not, all run one, and fill slots together.
  bool hasRoles() const { return barrierBytes > 0; }
  bool hasTensorMemory() const { return matrix.columns > 0; }
  int64_t getGroupThreads() const { return lanes * warpsPerGroup; }
  /// The registers that each thread starts with in a block of `groups` warp groups.
  int64_t getEntryRegisters(int64_t groups) const;

  /// The target called `name`, or null.
  static const Target *lookup(llvm::StringRef name);
  /// A message that says `name` is unknown and lists the known targets.
  static std::string describeUnknown(llvm::StringRef name);
};

} // namespace raddle

#endif // RADDLE_TARGET_TARGET_H
