// Proves that the roles cannot deadlock, by playing the token game on each body's marked graph.
//
// No op can disable another, so roles that finish in one interleaving finish in all. A loop is fed
// to them one step at a time until the marking repeats, which it does unless some cycle holds no
// token. Before each step, a copy must be able to drain. That covers every trip count.
//
// A body is balanced, so a joint step leaves the marking as it was, and is proved on its own for
// each marking that it is entered with. One block stands for the cluster: the blocks agree on all
// that surrounds a multicast, and so can run in lockstep.

#include "ProtocolParts.h"

#include <deque>
#include <set>

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::protocol;

namespace {
/// A role and one of its groups. Group 0 stands for all unless they take turns.
using Agent = std::pair<unsigned, unsigned>;

enum class Count : uint8_t { Puts, Claims, Gets, Releases, Takes, Passes, EarlyReleases };
using Counts = std::map<std::pair<Count, Agent>, int64_t>;
/// What has been done to each channel.
using Marking = std::map<Operation *, Counts>;

struct Game {
  Marking marking;
  /// The ops that each agent has been given and has not yet run.
  std::map<Agent, std::deque<Operation *>> queues;

  bool operator==(const Game &) const = default;
};

class Prover {
public:
  Prover(ParallelOp parallel, const EarlyReleases &early);

  LogicalResult proveOnce(const JointBody &body, const Marking &marking);

  Marking initial;

private:
  SmallVector<Agent> getAgents(ArrayRef<int64_t> roles) const;
  LogicalResult proveLoop(const JointStep &loop, const Marking &marking);
  LogicalResult proveStep(const JointStep &step, const Marking &marking);

  void feed(const JointBody &body, int64_t step, int64_t trips, Game &game) const;
  /// An agent that must move before `agent` can run its next op.
  std::optional<Agent> findBlocker(const JointBody &body, Agent agent, Game &game) const;
  LogicalResult fire(const JointBody &body, Agent agent, Game &game);
  LogicalResult play(const JointBody &body, Game &game);
  LogicalResult finish(const JointBody &body, Game &game, std::optional<int64_t> trips);

  const EarlyReleases &early;
  /// The agents of each role.
  SmallVector<unsigned> groups;
  std::set<std::pair<const JointStep *, Marking>> proved;
};
} // namespace

/// Only the differences between the counts of a channel matter.
static void normalize(Marking &marking) {
  for (Counts &counts : llvm::make_second_range(marking)) {
    int64_t base = counts.begin()->second;
    for (auto &[key, count] : counts)
      count -= key.first == Count::EarlyReleases ? 0 : base;
  }
}

Prover::Prover(ParallelOp parallel, const EarlyReleases &early) : early(early) {
  for (Region &role : parallel.getBodies()) {
    bool separate = !role.front().empty() && hasSeparateGroups(&role.front().front());
    groups.push_back(separate ? parallel.getRole(role.getRegionNumber()).getGroups() : 1);
  }
  auto add = [&](Operation *channel, ArrayRef<int64_t> roles, ArrayRef<Count> kinds) {
    for (Agent agent : getAgents(roles))
      for (Count kind : kinds)
        initial[channel][{kind, agent}] = 0;
  };
  for (CreateOp ring : parallel->getBlock()->getOps<CreateOp>()) {
    add(ring, ring.getProducerAttr().getInt(), {Count::Puts, Count::Claims});
    add(ring, ring.getConsumers(), {Count::Gets, Count::Releases, Count::EarlyReleases});
  }
  for (TurnsOp turns : parallel->getBlock()->getOps<TurnsOp>())
    add(turns, turns.getRoles(), {Count::Takes, Count::Passes});
}

SmallVector<Agent> Prover::getAgents(ArrayRef<int64_t> roles) const {
  SmallVector<Agent> agents;
  for (int64_t role : roles)
    for (unsigned group = 0; group < groups[role]; ++group)
      agents.emplace_back(role, group);
  return agents;
}

void Prover::feed(const JointBody &body, int64_t step, int64_t trips, Game &game) const {
  for (const auto &[role, timeline] : body.timelines)
    for (Agent agent : getAgents(role))
      for (TimedOp timed : timeline.getStep(step, trips))
        game.queues[agent].push_back(timed.op);
}

std::optional<Agent> Prover::findBlocker(const JointBody &body, Agent agent, Game &game) const {
  Operation *op = game.queues[agent].front();
  if (std::shared_ptr<JointStep> step = body.steps.lookup(op)) {
    for (auto [role, own] : step->ops)
      for (Agent other : getAgents(role))
        if (game.queues[other].empty() || game.queues[other].front() != own)
          return other;
    return std::nullopt;
  }

  Operation *channel = getChannel(op).getDefiningOp();
  auto count = [&](Count kind, Agent of) { return game.marking.at(channel).at({kind, of}); };
  if (isa<PutOp, ReserveOp>(op)) {
    auto ring = cast<CreateOp>(channel);
    for (Agent other : getAgents(ring.getConsumers()))
      if (count(Count::Puts, agent) >= count(Count::Releases, other) -
                                           count(Count::EarlyReleases, other) +
                                           ring.getDepthAttr().getInt())
        return other;
  } else if (isa<GetOp>(op)) {
    for (Agent other : getAgents(cast<CreateOp>(channel).getProducerAttr().getInt()))
      if (count(Count::Gets, agent) >= count(Count::Puts, other))
        return other;
  } else if (isa<TakeTurnOp>(op)) {
    SmallVector<Agent> rotation = getAgents(cast<TurnsOp>(channel).getRoles());
    bool starts = agent == rotation.front();
    Agent before = starts ? rotation.back() : *std::prev(llvm::find(rotation, agent));
    if (count(Count::Takes, agent) >= count(Count::Passes, before) + starts)
      return before;
  }
  return std::nullopt;
}

LogicalResult Prover::fire(const JointBody &body, Agent agent, Game &game) {
  auto advance = [&](Agent mover, ArrayRef<Value> released) {
    std::deque<Operation *> &queue = game.queues[mover];
    for (Value channel : released) {
      Counts &counts = game.marking.at(channel.getDefiningOp());
      if (auto found = counts.find({Count::EarlyReleases, mover}); found != counts.end())
        found->second = early.lookup({queue.front(), channel});
    }
    queue.pop_front();
  };
  Operation *op = game.queues[agent].front();
  if (std::shared_ptr<JointStep> step = body.steps.lookup(op)) {
    if (failed(proveStep(*step, game.marking)))
      return failure();
    for (auto [role, own] : step->ops)
      for (Agent mover : getAgents(role))
        advance(mover, getChannelsUnder(own).getArrayRef());
    return success();
  }

  Value channel = getChannel(op);
  Counts &counts = game.marking.at(channel.getDefiningOp());
  Count kind = llvm::TypeSwitch<Operation *, Count>(op)
                   .Case([](PutOp) { return Count::Puts; })
                   .Case([](ReserveOp) { return Count::Claims; })
                   .Case([](GetOp) { return Count::Gets; })
                   .Case([](ConsumedOp) { return Count::Releases; })
                   .Case([](TakeTurnOp) { return Count::Takes; })
                   .Default(Count::Passes);
  int64_t done = ++counts.at({kind, agent});
  if (kind == Count::Claims && done > counts.at({Count::Puts, agent}) + 1)
    return op->emitOpError("reserves a slot before the last that was reserved has been put");
  if (kind == Count::Puts) {
    // A put that closes no sum claims its own slot.
    int64_t &claims = counts.at({Count::Claims, agent});
    claims += op->getRegion(0).getOps<tilegpu::CloseOp>().empty();
    if (claims != done)
      return op->emitOpError("does not fill the slot that was last reserved");
  }
  if (kind == Count::Passes && done > counts.at({Count::Takes, agent}))
    return op->emitOpError("passes a turn that its role has not taken");
  advance(agent, kind == Count::Releases ? ArrayRef(channel) : ArrayRef<Value>());
  return success();
}

LogicalResult Prover::play(const JointBody &body, Game &game) {
  for (bool moved = true; std::exchange(moved, false);)
    for (auto &[agent, queue] : game.queues)
      for (; !queue.empty() && !findBlocker(body, agent, game); moved = true)
        if (failed(fire(body, agent, game)))
          return failure();
  return success();
}

static std::string describeWait(Operation *op) {
  if (isa<PutOp, ReserveOp>(op))
    return llvm::formatv("an empty slot in a ring of depth {0}",
                         getChannel(op).getDefiningOp<CreateOp>().getDepth());
  if (isa<GetOp>(op))
    return "a full slot";
  return isa<TakeTurnOp>(op) ? "its turn" : "the others to reach this step";
}

LogicalResult Prover::finish(const JointBody &body, Game &game, std::optional<int64_t> trips) {
  if (failed(play(body, game)))
    return failure();
  auto stuck = llvm::find_if(game.queues, [](auto &entry) { return !entry.second.empty(); });
  if (stuck == game.queues.end())
    return success();

  // Leave out those that only wait for the cycle, and are not on it.
  SmallVector<Agent> chain;
  Agent next = stuck->first;
  for (; !llvm::is_contained(chain, next) && !game.queues[next].empty();
       next = *findBlocker(body, next, game))
    chain.push_back(next);
  if (llvm::is_contained(chain, next))
    chain.erase(chain.begin(), llvm::find(chain, next));

  auto describe = [&](Agent agent) {
    auto [role, group] = agent;
    return (groups[role] > 1 ? llvm::formatv("group {0} of ", group).str() : "") +
           llvm::formatv("role {0} waits here for {1}", role,
                         describeWait(game.queues[agent].front()))
               .str();
  };
  InFlightDiagnostic error = game.queues[chain.front()].front()->emitOpError("may deadlock");
  if (trips)
    error << " if its loop has a trip count of " << *trips;
  error << ": " << describe(chain.front());
  for (Agent agent : llvm::drop_begin(chain))
    error.attachNote(game.queues[agent].front()->getLoc()) << describe(agent);
  return error;
}

LogicalResult Prover::proveOnce(const JointBody &body, const Marking &marking) {
  Game game{marking, {}};
  feed(body, 0, 1, game);
  return finish(body, game, std::nullopt);
}

LogicalResult Prover::proveLoop(const JointStep &loop, const Marking &marking) {
  const JointBody &body = loop.bodies.front();
  int64_t lastStage = 0;
  for (const Timeline &timeline : llvm::make_second_range(body.timelines))
    lastStage = std::max(lastStage, timeline.lastStage);

  Game game{marking, {}};
  std::vector<Game> seen;
  for (int64_t trips = 1; trips <= kMaxIterations; ++trips) {
    feed(body, trips - 1, trips, game);
    if (failed(play(body, game)))
      return failure();
    normalize(game.marking);
    if (llvm::is_contained(seen, game))
      return success();
    // From here on all steps are alike, and so are all drains.
    if (trips >= lastStage)
      seen.push_back(game);

    Game drained = game;
    for (int64_t step = trips; step < trips + lastStage; ++step)
      feed(body, step, trips, drained);
    if (failed(finish(body, drained, trips)))
      return failure();
  }
  return loop.ops.begin()->second->emitOpError("does not settle into a pattern that can be proved");
}

LogicalResult Prover::proveStep(const JointStep &step, const Marking &marking) {
  Marking entry;
  for (Value channel : step.channels)
    entry.insert(*marking.find(channel.getDefiningOp()));
  normalize(entry);
  if (!proved.insert({&step, entry}).second)
    return success();
  if (isa<scf::ForOp>(step.ops.begin()->second))
    return proveLoop(step, entry);
  return success(llvm::all_of(
      step.bodies, [&](const JointBody &arm) { return succeeded(proveOnce(arm, entry)); }));
}

LogicalResult protocol::checkLiveness(ParallelOp parallel, const JointBody &root,
                                      const EarlyReleases &early) {
  Prover prover(parallel, early);
  return prover.proveOnce(root, prover.initial);
}
