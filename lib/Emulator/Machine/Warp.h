// A warp: its registers, and the paths that its lanes take through the code.

#ifndef RADDLE_LIB_EMULATOR_MACHINE_WARP_H
#define RADDLE_LIB_EMULATOR_MACHINE_WARP_H

#include "Machine/Async.h"
#include "Machine/Spins.h"
#include "PTX/Decoder.h"
#include "Sanitizer/Timeline.h"
#include "Sanitizer/Undefined.h"

#include <bit>

namespace raddle::emulator {

struct Block;
class Cluster;
struct Launch;
struct TensorProgress;

constexpr unsigned warpsPerGroup = 4;

/// Iterates over the numbers of the lanes in a mask.
struct Lanes {
  LaneMask mask;

  Lanes begin() const { return *this; }
  static Lanes end() { return {0}; }
  unsigned operator*() const { return std::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const Lanes &) const = default;
};

/// Who did something: an instruction in a warp. Asynchronous work keeps its issuer's.
struct Actor {
  Warp *warp = nullptr;
  const Instruction *instruction = nullptr;

  std::string describe() const;
  /// Stops the launch with a report. Only the first fault is kept.
  void fault(const llvm::Twine &message) const;
  /// As `fault`, but runs on in case a race explains it: see `Launch::suspicion`.
  void suspect(llvm::function_ref<std::string()> getMessage) const;
};

/// What suspended lanes wait for.
struct Wait {
  std::function<bool()> isOver;
  /// Completes "waits for ...".
  std::function<std::string()> describe;
  /// Whether the lanes only poll, and may go on before the wait is over.
  bool mayTimeOut = false;
};

class Warp {
public:
  Warp(Block &block, unsigned index);

  uint64_t *operator[](Slot slot) { return &registers[size_t{slot} * width]; }
  /// The value of a 32-bit operand in one lane.
  uint32_t read32(Slot slot, unsigned lane) { return (*this)[slot][lane]; }
  uint64_t evaluate(const Address &address, unsigned lane) {
    return ((*this)[address.base][lane] & address.baseMask) + address.offset;
  }
  void copy(LaneMask mask, Slot to, Slot from) {
    for (unsigned lane : Lanes{mask})
      (*this)[to][lane] = (*this)[from][lane];
  }
  /// The lanes in which a predicate holds.
  LaneMask test(Predicate predicate);

  /// The instruction that is executing.
  Actor actor() { return {this, current}; }
  void fault(const llvm::Twine &message) { actor().fault(message); }
  /// Faults unless all lanes are in `mask`.
  bool requireAllLanes(LaneMask mask);
  /// Holds the lanes that execute the current instruction until `wait` is over.
  void suspend(Wait wait);

  /// Wakes the lanes whose wait is over, and tells whether any can run.
  bool isRunnable();
  /// Runs one path for at most `limit` instructions, and returns how many it ran.
  unsigned run(unsigned limit);
  /// Lets lanes stop waiting to reconverge. True if any were.
  bool abandonJoins();
  /// Lets polling lanes look again. True if there were any.
  bool timeOutPolls();
  /// Whether each lane is blocked or goes round in circles.
  bool isStuck();
  /// One entry for each path, such as "waits at ... for ...".
  std::vector<std::string> describePaths() const;

  Block &block;
  Cluster &cluster;
  Launch &launch;
  const unsigned index;
  /// The number of lanes.
  const unsigned width;
  /// The lanes that exist and have not exited.
  LaneMask live;
  std::vector<uint8_t> local;

  /// Lanes at a `bar.warp.sync`.
  LaneMask atWarpBarrier = 0;
  /// Lanes that arrived at the cluster barrier in this phase, and that have yet to wait there.
  LaneMask atClusterBarrier = 0, owingClusterWait = 0;
  CommitGroups copies, bulkCopies;
  WgmmaProgress wgmma;
  /// Null before its first tcgen05 instruction.
  std::shared_ptr<TensorProgress> tensor;
  /// Registers a thread, as `setmaxnreg` counts them.
  uint32_t registerBudget;
  /// Null unless the sanitizer is on.
  std::unique_ptr<Timeline> timeline;
  /// What an AMD wave's `s_barrier` passes on: that which is no longer in flight.
  Knowledge settled;
  /// Stays empty unless the sanitizer is on.
  UndefinedValues undefined;

private:
  /// Lanes that are at the same instruction.
  struct Path {
    enum State : uint8_t {
      Ready,
      /// Waits to reconverge, which is a preference: see `abandonJoins`.
      Joining,
      /// Waits for lanes without which its instruction cannot execute.
      Gathering,
      /// Waits behind the instruction that it executed.
      Suspended
    };

    unsigned pc = 0;
    LaneMask lanes = 0;
    State state = Ready;
    Wait wait = {};
  };
  struct Join {
    unsigned pc;
    LaneMask lanes;
  };

  void step(Path &path);
  void reconverge(Path &path);
  bool gather(Path &path, LaneMask mask);
  void branch(Path &path, LaneMask mask);
  void exit(Path &path, LaneMask mask);
  void expectJoin(unsigned pc, LaneMask lanes);
  void resolveStandstill();
  bool wake(Path::State state);

  std::vector<uint64_t> registers;
  /// While a path runs, it is not in this list.
  std::vector<Path> paths;
  std::vector<Join> joins;
  Laps laps;
  /// The lanes whose last lap went through a wait that may time out, and those on such a lap.
  LaneMask polling = 0, polled = 0;
  unsigned turnsSinceJoin = 0;
  const Instruction *current = nullptr;
  std::optional<Wait> requestedWait;
};

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_MACHINE_WARP_H
