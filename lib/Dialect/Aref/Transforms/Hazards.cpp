// Follows each slot through the role's code, and mends its hazards in order until none is left.
//
// A slot may be read once its copy has landed and a barrier has passed, and memory may be filled
// again once a barrier has passed since its last reader. Where paths join, the less advanced state
// counts. A loop gets what its steady state needs, and whatever else its first trips need goes
// before it.

#include "Hazards.h"

#include "Arena.h"

#include "raddle/Dialect/TileGPU/IR/WarpGeometry.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

/// No hazard needs more barriers than this.
static constexpr int64_t kEnough = 2;

namespace {
/// A slot that has been put, and not yet got.
struct Filled {
  /// The copies started after its own, at least.
  int64_t later = 0;
  /// The barriers since it landed, if it has.
  std::optional<int64_t> age;
  /// Until then: the last barriers on every path from its put, each with `later` at that point.
  SmallVector<std::pair<Operation *, int64_t>, kEnough + 1> passed;

  bool operator==(const Filled &) const = default;
};

struct RingState {
  /// Both are in the ring's order. An empty slot has the barriers since its release.
  SmallVector<Filled, 1> filled;
  SmallVector<int64_t, 4> empty;

  bool operator==(const RingState &) const = default;
};

using State = SmallVector<RingState, 0>;

enum class Mode : uint8_t { Follow, Detect, Mend };

class Hazards {
public:
  Hazards(func::FuncOp kernel, int64_t threads, const DenseSet<Operation *> &skewed,
          const Target &target)
      : rings(kernel.getOps<CreateOp>()), threads(threads), skewed(skewed), target(target) {
    for (CreateOp ring : rings) {
      int64_t start = ring.getOffsetAttr().getInt();
      places.push_back({start, start + getBytes(ring)});
    }
  }

  State getInitial() const;
  /// Says whether it met a hazard, and may stop there, unless it only follows. `gap` is the number
  /// of barriers that a hazard needs.
  bool run(Block &block, State &state, Mode mode, int64_t gap);

private:
  size_t find(Value ring) const {
    return llvm::find(rings, ring.getDefiningOp<CreateOp>()) - rings.begin();
  }
  bool put(PutOp op, State &state, Mode mode, int64_t gap);
  bool get(GetOp op, State &state, Mode mode, int64_t gap);
  bool runLoop(scf::ForOp loop, State &state, Mode mode, int64_t gap);
  bool mendLoop(scf::ForOp loop, const State &entry, const State &any, int64_t gap);

  SmallVector<CreateOp> rings;
  /// The first byte of each, and its end.
  SmallVector<std::array<int64_t, 2>> places;
  int64_t threads;
  const DenseSet<Operation *> &skewed;
  const Target &target;
};
} // namespace

template <typename Visit>
static void forEachPair(State &state, const State &other, Visit visit) {
  for (auto [ring, same] : llvm::zip(state, other))
    for (auto [slot, twin] : llvm::zip(ring.filled, same.filled))
      visit(slot, twin);
}

static State meet(State state, const State &other) {
  forEachPair(state, other, [](Filled &slot, const Filled &twin) {
    slot.later = std::min(slot.later, twin.later);
    slot.age = std::min(slot.age, twin.age);
    if (slot.passed != twin.passed)
      slot.passed.clear();
  });
  for (auto [ring, same] : llvm::zip(state, other))
    for (auto [age, twin] : llvm::zip(ring.empty, same.empty))
      age = std::min(age, twin);
  return state;
}

static void passBarrier(State &state, Operation *barrier) {
  for (RingState &ring : state) {
    for (int64_t &age : ring.empty)
      age = std::min(age + 1, kEnough);
    for (Filled &slot : ring.filled) {
      if (slot.age)
        slot.age = std::min(*slot.age + 1, kEnough);
      else if (barrier)
        slot.passed.emplace_back(barrier, slot.later);
      if (std::ssize(slot.passed) > kEnough)
        slot.passed.erase(slot.passed.begin());
    }
  }
}

static void land(State &state, int64_t pending) {
  for (RingState &ring : state)
    for (Filled &slot : ring.filled)
      if (!slot.age && slot.later >= pending)
        slot = {slot.later, 0, {}};
}

/// Under a skew they come in pairs, so that the phases go on alternating.
static void addBarriers(Operation *before, int64_t count) {
  OpBuilder builder(before);
  for (; count > 0; --count)
    SyncOp::create(builder, before->getLoc(), Scope::Block, /*relaxed=*/true);
}

static void addLand(Operation *before, int64_t pending) {
  if (auto earlier = dyn_cast_if_present<LandOp>(before->getPrevNode()))
    return earlier.setPending(std::min(earlier.getPendingAttr().getInt(), pending));
  OpBuilder builder(before);
  LandOp::create(builder, before->getLoc(), pending);
}

State Hazards::getInitial() const {
  State state;
  for (CreateOp ring : rings)
    state.emplace_back().empty.assign(ring.getDepth(), kEnough);
  return state;
}

bool Hazards::put(PutOp op, State &state, Mode mode, int64_t gap) {
  size_t own = find(op.getRing());
  int64_t age = state[own].empty.front();
  for (auto [other, ring] : llvm::enumerate(state))
    if (other != own && places[own][0] < places[other][1] && places[other][0] < places[own][1])
      for (int64_t released : ring.empty)
        age = std::min(age, released);
  if (mode != Mode::Follow && age < gap) {
    if (mode == Mode::Mend)
      addBarriers(op, gap);
    return true;
  }

  Filled filled{0, 0, {}};
  for (FetchOp fetch : op.getOps<FetchOp>()) {
    if (!isStreamed(fetch))
      continue;
    filled.age.reset();
    for (RingState &ring : state)
      for (Filled &slot : ring.filled)
        slot.later += countStreamCopies(target, fetch.getType(), threads);
  }
  state[own].empty.erase(state[own].empty.begin());
  state[own].filled.push_back(filled);
  return false;
}

bool Hazards::get(GetOp op, State &state, Mode mode, int64_t gap) {
  auto &filled = state[find(op.getRing())].filled;
  const Filled &slot = filled.front();
  if (mode == Mode::Follow || slot.age >= gap) {
    filled.erase(filled.begin());
    return false;
  }
  if (mode == Mode::Detect)
    return true;
  // Waiting a little earlier is better than another barrier.
  if (slot.age)
    addBarriers(op, gap);
  else if (std::ssize(slot.passed) < gap)
    addLand(op, slot.later);
  else
    std::apply(addLand, slot.passed[slot.passed.size() - gap]);
  return true;
}

/// `any` is the state at the start of any trip.
bool Hazards::mendLoop(scf::ForOp loop, const State &entry, const State &any, int64_t gap) {
  // After as many trips as there are slots, nothing is left of the state at the entry.
  State steady = entry;
  for (State previous; steady != previous;) {
    previous = steady;
    run(*loop.getBody(), steady, Mode::Follow, gap);
    forEachPair(steady, any, [](Filled &slot, const Filled &least) { slot.later = least.later; });
  }
  if (State state = steady; run(*loop.getBody(), state, Mode::Mend, gap))
    return true;
  if (State state = any; !run(*loop.getBody(), state, Mode::Detect, gap))
    return false;

  std::optional<int64_t> pending;
  forEachPair(steady, entry, [&](const Filled &slot, const Filled &first) {
    if (slot.age && !first.age)
      pending = std::min(pending.value_or(INT64_MAX), first.later);
  });
  State later = entry;
  passBarrier(later, nullptr);
  if (pending)
    addLand(loop, *pending);
  else if (later != entry)
    addBarriers(loop, 1);
  else if (State state = any; !run(*loop.getBody(), state, Mode::Mend, gap))
    llvm_unreachable("there was a hazard");
  return true;
}

bool Hazards::runLoop(scf::ForOp loop, State &state, Mode mode, int64_t gap) {
  gap = skewed.contains(loop) ? kEnough : gap;
  State any = state;
  for (State previous; any != previous;) {
    previous = any;
    run(*loop.getBody(), any, Mode::Follow, gap);
    any = meet(any, previous);
  }
  if (mode == Mode::Mend && mendLoop(loop, state, any, gap))
    return true;
  state = any;
  return mode == Mode::Detect && run(*loop.getBody(), any, mode, gap);
}

bool Hazards::run(Block &block, State &state, Mode mode, int64_t gap) {
  bool mended = false;
  for (Operation &op : block) {
    bool found = false;
    // After a mend, `state` is out of date only in what a single barrier does not settle.
    auto reading = dyn_cast<GetOp>(op);
    bool waits = reading && !state[find(reading.getRing())].filled.front().age;
    if (mended && (waits || isa<scf::ForOp, scf::IfOp>(op)))
      return true;
    if (isa<PutOp, GetOp>(op)) {
      auto pass = [&] {
        return reading ? get(reading, state, mode, gap) : put(cast<PutOp>(op), state, mode, gap);
      };
      found = pass();
      // To start again for each barrier would take cubic time.
      if (found && mode == Mode::Mend && !waits && skewed.empty()) {
        mended = true;
        passBarrier(state, op.getPrevNode());
        found = pass();
      }
    } else if (auto consumed = dyn_cast<ConsumedOp>(op)) {
      state[find(consumed.getRing())].empty.push_back(0);
    } else if (isa<SyncOp>(op)) {
      passBarrier(state, &op);
    } else if (auto wait = dyn_cast<LandOp>(op)) {
      land(state, wait.getPendingAttr().getInt());
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      found = runLoop(loop, state, mode, gap);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      State other = state;
      found = run(*branch.thenBlock(), state, mode, gap) ||
              (branch.elseBlock() && run(*branch.elseBlock(), other, mode, gap));
      state = meet(state, other);
    }
    if (found)
      return true;
  }
  return mended;
}

void aref::removeHazards(func::FuncOp kernel, ParallelOp role, const DenseSet<Operation *> &skewed,
                         const Target &target) {
  Hazards hazards(kernel, role.getTotalGroups() * target.getGroupThreads(), skewed, target);
  for (bool mended = true; mended;) {
    State state = hazards.getInitial();
    mended = hazards.run(role.getBodies().front().front(), state, Mode::Mend, /*gap=*/1);
  }
}
