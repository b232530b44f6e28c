// A stand-in for the CUDA driver that runs PTX on the CPU.

#ifndef RADDLE_EMULATOR_CUDADRIVER_H
#define RADDLE_EMULATOR_CUDADRIVER_H

#include <cstdint>
#include <string>

namespace raddle::emulator {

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
};

/// Sets the options of all later calls, in the whole process.
void configure(const Options &options);

/// Returns what dlsym would find under `name` in libcuda, such as
/// "cuMemAlloc_v2", or null if that entry point is not emulated.
void *getCudaProcAddress(const char *name);

/// Returns and forgets the explanation of this thread's last failed call.
std::string takeLastReport();

} // namespace raddle::emulator

#endif // RADDLE_EMULATOR_CUDADRIVER_H
