// The bookkeeping of work that an instruction starts and a later one waits for.

#ifndef RADDLE_LIB_EMULATOR_MACHINE_ASYNC_H
#define RADDLE_LIB_EMULATOR_MACHINE_ASYNC_H

#include "Sanitizer/Clock.h"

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
    pending[lane].push_back({started, committed[lane], std::move(finish)});
    latest[lane] = started;
  }
  /// Finishes all but the `allowed` newest groups of a lane.
  void wait(unsigned lane, uint64_t allowed, bool readsOnly);
  /// Finishes a lane's share of the warp's first `count` copy instructions.
  void finishFirst(unsigned lane, uint64_t count);

  /// The number up to which a lane's copies are over, or have done their reads.
  uint64_t countFinished(unsigned lane, bool readsOnly) const;

  /// Counts copy instructions. The one that is executing is number `started`, from 1.
  uint64_t started = 0;
  std::array<uint64_t, warpSize> committed = {}, latest = {};
  std::array<std::vector<Copy>, warpSize> pending;
};

struct WgmmaOperation;

/// The wgmmas of four warps. They are numbered from 1 in the order of issue.
struct WgmmaQueue {
  /// Those that no warp has waited for, which follow the first `finished`.
  std::deque<std::shared_ptr<WgmmaOperation>> operations;
  uint64_t finished = 0;
  /// For the sanitizer: how far the warps had come when they issued the finished ones.
  Clock reached;
};

/// How far one warp is in its warpgroup's queue.
struct WgmmaProgress {
  /// A use of a register, and the number of `wgmma.fence` before it.
  struct Touch {
    uint64_t fences = 0;
    const Instruction *instruction = nullptr;
  };
  /// The last wgmmas that read and write a register.
  struct Use {
    uint64_t reader = 0, writer = 0;
    const Instruction *instruction = nullptr;
    /// The last uses by any instruction, if the sanitizer is on.
    Touch read, write;
  };

  bool isBusy() const { return issued > awaited; }

  uint64_t issued = 0, awaited = 0;
  /// `issued` at each commit that has not been waited for.
  std::deque<uint64_t> commits;
  /// By slot; empty before the first wgmma or fence.
  std::vector<Use> uses;
  uint64_t fences = 0;
};

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_MACHINE_ASYNC_H
