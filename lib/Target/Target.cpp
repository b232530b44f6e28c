// The tables of the known chips. All figures but the latencies are the vendors' published ones.

#include "raddle/Target/Target.h"

#include "raddle/Target/BackEnds.h"

#include "llvm/Support/FormatVariadic.h"

#include <array>

using namespace raddle;

static constexpr std::array<Digit, 4> kNvidiaFragment = {{{Hardware::Register, 2, 1},
                                                          {Hardware::Lane, 4, 1},
                                                          {Hardware::Lane, 8, 0},
                                                          {Hardware::Register, 2, 0}}};

/// A thread reads and writes one lane of tensor memory.
static constexpr std::array<Digit, 2> kRowFragment = {
    {{Hardware::Register, 16, 1}, {Hardware::Lane, 32, 0}}};

/// Of the 32x32 instructions, with their operands exchanged so that a lane holds part of a row.
static constexpr std::array<Digit, 4> kAmdFragment = {{{Hardware::Register, 4, 1},
                                                       {Hardware::Lane, 32, 0},
                                                       {Hardware::Lane, 2, 1},
                                                       {Hardware::Register, 4, 1}}};

static constexpr BankPhase kEightLanes = {{1, 2, 4}, 128}, kSixteenLanes = {{1, 2, 4, 8}, 128};
static constexpr Banks kNvidiaBanks = {.read16 = kEightLanes,
                                       .read8 = kSixteenLanes,
                                       .write16 = kEightLanes,
                                       .write8 = kSixteenLanes,
                                       .transposedBytes = 16,
                                       .readsMatrices = true};

static constexpr int64_t kKiB = 1024;

static constexpr Target kHopper = {
    .name = "sm_90a",
    .chip = "sm_90a",
    .isa = Isa::PTX,
    .triple = "nvptx64-nvidia-cuda",
    .features = "+ptx87",
    .lanes = 32,
    .warpsPerGroup = 4,
    .maxGroups = 8,
    .maxCluster = 8,
    .sharedBytes = 227 * kKiB,
    .barrierBytes = 8,
    .arithmeticRate = 128,
    .comparisonRate = 64,
    .transcendentalRate = 16,
    .computesInBfloat16 = true,
    .sharedRate = 128,
    .latencies =
        {.issue = 14, .matrix = 60, .shared = 29, .global = 479, .barrier = 45, .fetch = 650},
    .registers = {.perProcessor = 65536,
                  .perThread = 255,
                  .step = 8,
                  .reserve = 24,
                  .engineBudget = 32,
                  .copyBudget = 56},
    .matrix = {.m = 64,
               .nStep = 8,
               .nStepInteger = 16,
               .nMax = 256,
               .kBytes = 32,
               .rate = 2048,
               .overhead = 26,
               .shortSumK = 128,
               .float8 = Float8::OCP,
               .takesUnsigned = true,
               .fragment = kNvidiaFragment},
    .copies = {.way = Copying::Engine,
               .maxRank = 5,
               .maxBox = 256,
               .strideLimit = int64_t{1} << 40},
    .banks = kNvidiaBanks,
};

static constexpr Target kBlackwell = [] {
  Target target = kHopper;
  target.name = target.chip = "sm_100a";
  target.latencies.matrix = 300;
  target.latencies.barrier = 90;
  target.registers.reserve = 32;
  target.registers.dotBudget = 48;
  target.matrix = {.m = 128,
                   .nStep = 16,
                   .nStepInteger = 16,
                   .nMax = 256,
                   .kBytes = 32,
                   .rate = 4096,
                   .columns = 512,
                   .scaleBlock = 32,
                   .float8 = Float8::OCP,
                   .takesUnsigned = true,
                   .fragment = kRowFragment};
  return target;
}();

static constexpr Target kAmpere = {
    .name = "sm_80",
    .chip = "sm_80",
    .smaller = "sm_86",
    .isa = Isa::PTX,
    .triple = "nvptx64-nvidia-cuda",
    .features = "+ptx78",
    .lanes = 32,
    .warpsPerGroup = 4,
    .maxGroups = 8,
    .sharedBytes = 163 * kKiB,
    .arithmeticRate = 64,
    .comparisonRate = 64,
    .transcendentalRate = 16,
    .computesInBfloat16 = true,
    .roundsIntegersTwice = true,
    .sharedRate = 128,
    .latencies =
        {.issue = 14, .matrix = 18, .shared = 29, .global = 466, .barrier = 30, .fetch = 500},
    .registers = {.perProcessor = 65536, .perThread = 255, .step = 8, .reserve = 24},
    .matrix = {.perWarp = true,
               .m = 16,
               .nStep = 8,
               .kBytes = 32,
               .runBytes = 4,
               .rate = 1024,
               .float8 = Float8::None,
               .takesUnsigned = true,
               .fragment = kNvidiaFragment},
    .copies = {.way = Copying::Stream},
    .banks = kNvidiaBanks,
};

/// Also sm_89 and sm_120.
static constexpr Target kSmallAmpere = [] {
  Target target = kAmpere;
  target.name = kAmpere.smaller;
  target.smaller = "";
  target.sharedBytes = 99 * kKiB;
  return target;
}();

static constexpr Target kCdna3 = {
    .name = "gfx942",
    .chip = "gfx942",
    .isa = Isa::AMDGPU,
    .triple = "amdgcn-amd-amdhsa",
    .features = "",
    .lanes = 64,
    .warpsPerGroup = 4,
    .maxGroups = 4,
    .chiplets = 8,
    .alternates = true,
    .sharedBytes = 64 * kKiB,
    .arithmeticRate = 128,
    .comparisonRate = 64,
    .transcendentalRate = 16,
    .computesInBfloat16 = false,
    .sharedRate = 128,
    .latencies =
        {.issue = 16, .matrix = 32, .shared = 64, .global = 700, .barrier = 32, .fetch = 750},
    .registers = {.perProcessor = 131072, .perThread = 512, .step = 8, .reserve = 24},
    .matrix = {.perWarp = true,
               .m = 32,
               .nStep = 32,
               .kBytes = 16,
               .runBytes = 16,
               .rate = 1024,
               .float8 = Float8::FNUZ,
               .takesUnsigned = false,
               .fragment = kAmdFragment},
    .copies = {.way = Copying::Registers},
    .banks = {.read16 = {{1, 2, 20}, 128},
              .read8 = kSixteenLanes,
              .write16 = kEightLanes,
              .write8 = kSixteenLanes,
              .transposedBytes = 0,
              .readsMatrices = false},
};

static constexpr Target kCdna4 = [] {
  Target target = kCdna3;
  target.name = target.chip = "gfx950";
  target.sharedBytes = 160 * kKiB;
  target.transcendentalRate = 32;
  target.sharedRate = 256;
  target.matrix.kBytes = 32;
  target.matrix.rate = 2048;
  target.matrix.float8 = Float8::OCP;
  target.copies = {.way = Copying::Stream, .countsInstructions = true};
  target.banks.read16 = {{1, 2, 12, 20}, 256};
  target.banks.read8 = {{1, 2, 4, 8, 16}, 256};
  target.banks.transposedBytes = 8;
  return target;
}();

static constexpr std::array kTargets = {kHopper, kBlackwell, kAmpere, kSmallAmpere, kCdna3, kCdna4};

int64_t Target::getEntryRegisters(int64_t groups) const {
  int64_t share = registers.perProcessor / (groups * getGroupThreads());
  return std::min(share / registers.step * registers.step, registers.perThread);
}

llvm::ArrayRef<Target> raddle::getTargets() { return kTargets; }

const Target *Target::lookup(llvm::StringRef name) {
  for (const Target &target : kTargets)
    if (target.name == name)
      return &target;
  return nullptr;
}

std::string Target::describeUnknown(llvm::StringRef name) {
  llvm::SmallVector<llvm::StringRef> names;
  for (const Target &target : kTargets)
    names.push_back(target.name);
  return llvm::formatv("unknown target '{0}'; the targets are: {1}", name,
                       llvm::make_range(names.begin(), names.end()));
}
