// A stand-in for the CUDA and HIP drivers that runs their code on the CPU.

#ifndef RADDLE_EMULATOR_CUDADRIVER_H
#define RADDLE_EMULATOR_CUDADRIVER_H

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace raddle::emulator {

/// Rules of the ISA that others' code breaks, and that the sanitizer can be told to let pass.
enum Waiver : uint8_t {
  /// A phase parity other than 0 or 1, of which the lowest bit then counts.
  WaiveParity = 1,
  /// No `fence.proxy.async` between `cp.async` and a wgmma or TMA store that reads its data.
  WaiveCopyFence = 2,
  /// No `mbarrier.inval` before the memory of a barrier that was never used is taken back.
  WaiveUnusedBarrier = 4,
  /// No synchronization before a `setmaxnreg` that repeats the budget, and warps of a group that
  /// execute different ones.
  WaiveRepeatedBudget = 8,
  /// No `tcgen05.fence` around the synchronization that hands tensor memory over.
  WaiveTensorFence = 16,
  /// No `tcgen05.wait::ld`: a load from tensor memory counts as over at once.
  WaiveTensorLoadWait = 32,
  /// A thread's `tcgen05.mma` and `tcgen05.cp` are all taken to execute in the order of issue.
  WaiveMmaOrder = 64,
  /// A `tcgen05.commit` that may arrive after its mbarrier's `inval`, and is then dropped.
  WaiveLateCommit = 128
};

struct Options {
  /// Also report hazards that the hardware would let pass with wrong data.
  bool sanitize = false;
  /// Picks the order of warps and the time at which asynchronous work lands.
  uint64_t seed = 0;
  /// The number of multiprocessors that the device claims to have.
  int sms = 132;
  /// A kernel that runs this many warp instructions without changing global
  /// memory or ending a thread is stopped as spinning.
  uint64_t spinLimit = uint64_t{1} << 26;
  /// A set of `Waiver`.
  unsigned waivers = 0;
  /// What the device is, which `isChip` must accept.
  std::string chip = "sm_90a";
  /// Whether to keep what `takeSharedAccesses` gives.
  bool countsBankConflicts = false;
};

/// Whether a device can be that chip, such as "sm_86" or "gfx942".
bool isChip(std::string_view name);

struct Signature {
  struct Parameter {
    uint64_t bytes, alignment;
  };

  std::string name;
  std::vector<Parameter> parameters;
};

/// Adds the kernels of AMDGPU LLVM IR. Gives why the chip cannot run it, or an empty string.
std::string findAmdgpuKernels(const std::string &text, const std::string &chip,
                              std::vector<Signature> &kernels);

/// What one instruction's accesses to shared memory have cost, summed over warps and launches.
struct SharedAccess {
  std::string kernel, opcode;
  /// In the PTX or the LLVM IR.
  unsigned codeLine = 0;
  /// Empty and 0 if the code does not name its source.
  std::string file = {};
  unsigned line = 0;
  uint64_t executions = 0;
  /// Passes through the banks, and how many of them were beyond the least possible.
  uint64_t wavefronts = 0, conflicts = 0;
};

/// Returns and forgets the counts of a device's launches, in the order of their code.
std::vector<SharedAccess> takeSharedAccesses(int ordinal);

/// Sets the options of device 0, which always exists.
void configure(const Options &options);

/// Makes a further device, with its own memory and modules, and gives its ordinal. It ends once it
/// has been removed and its context released.
int addDevice(const Options &options);
void removeDevice(int ordinal);

/// Host memory that a device may use for a while.
struct Loan {
  uint8_t *begin, *end;
};

/// Runs `body` while the device can address the loans, which may overlap each other or lie in the
/// device's own memory. Only one thread at a time may lend to a device.
void lend(int ordinal, std::vector<Loan> loans, const std::function<void()> &body);

/// Returns what dlsym would find under `name` in libcuda, such as
/// "cuMemAlloc_v2", or null if that entry point is not emulated.
void *getCudaProcAddress(const char *name);
/// The same for libamdhip64, which serves the devices that are AMD's chips.
void *getHipProcAddress(const char *name);

/// Returns and forgets the explanation of this thread's last failed call.
std::string takeLastReport();

} // namespace raddle::emulator

#endif // RADDLE_EMULATOR_CUDADRIVER_H
