// The bookkeeping of work that an instruction starts and a later one waits for.

#ifndef RADDLE_LIB_EMULATOR_MACHINE_ASYNC_H
#define RADDLE_LIB_EMULATOR_MACHINE_ASYNC_H

#include "PTX/Program.h"

#include <deque>
#include <memory>
#include <utility>

namespace raddle::emulator {

/// A step that happens once: when its time comes, or when somebody needs it.
class Deferred {
public:
  explicit Deferred(std::function<void()> action) : action(std::move(action)) {}

  void run() {
    if (action)
      std::exchange(action, nullptr)();
  }

private:
  std::function<void()> action;
};

/// Each lane's copies, batched by `commit_group`.
struct CommitGroups {
  /// What a wait does to one copy. With `readsOnly` it is a `wait_group.read`.
  using Finish = std::function<void(bool readsOnly)>;
  struct Copy {
    uint64_t number, group;
    Finish finish;
    bool readsFinished = false;
  };

  void add(unsigned lane, Finish finish) {
    pending[lane].push_back({started++, committed[lane], std::move(finish)});
  }
  /// Finishes all but the `allowed` newest groups of a lane.
  void wait(unsigned lane, uint64_t allowed, bool readsOnly);
  /// Finishes a lane's share of the warp's first `count` copies.
  void finishFirst(unsigned lane, uint64_t count);

  uint64_t started = 0;
  std::array<uint64_t, warpSize> committed = {};
  std::array<std::vector<Copy>, warpSize> pending;
};

struct WgmmaOperation;

/// The wgmmas of four warps. They are numbered from 1 in the order of issue.
struct WgmmaQueue {
  /// Those that no warp has waited for, which follow the first `finished`.
  std::deque<std::shared_ptr<WgmmaOperation>> operations;
  uint64_t finished = 0;
};

/// How far one warp is in its warpgroup's queue.
struct WgmmaProgress {
  /// The last wgmmas that read and write a register.
  struct Use {
    uint64_t reader = 0, writer = 0;
    const Instruction *instruction = nullptr;
  };

  bool isBusy() const { return issued > awaited; }

  uint64_t issued = 0, awaited = 0;
  /// `issued` at each commit that has not been waited for.
  std::deque<uint64_t> commits;
  /// By slot; empty before the first wgmma.
  std::vector<Use> uses;
  bool fenced = false;
};

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_MACHINE_ASYNC_H
