// The terms of the memory consistency model in which an access is described.

#ifndef RADDLE_LIB_EMULATOR_MACHINE_ORDERING_H
#define RADDLE_LIB_EMULATOR_MACHINE_ORDERING_H

#include <cstdint>

namespace raddle::emulator {

enum class Access : uint8_t { Read, Write, Update };

/// The threads that an operation can synchronize with. A weak access has none.
enum class Scope : uint8_t { Block, Cluster, Device, None };

struct Ordering {
  Scope scope = Scope::None;
  bool acquires = false, releases = false;

  bool isStrong() const { return scope != Scope::None; }
};

/// How an instruction gets at memory, which decides what orders the access.
enum class Route : uint8_t {
  Thread,
  /// `ldmatrix`, which is over for all lanes once the warp goes on.
  MatrixLoad,
  /// An operation on an mbarrier. `init` and `inval` count as writes, and the others as reads.
  Barrier,
  /// Asynchronous work that needs no `fence.proxy.async`: `cp.async`, or reading a tensor map.
  Copy,
  /// TMA and wgmma.
  AsyncProxy
};

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_MACHINE_ORDERING_H
