// Lays the loops and conditions of the roles over each other, and counts what each body does.

#include "ProtocolParts.h"

#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::protocol;

static constexpr llvm::StringLiteral kLapRule =
    "; a consumer that does not get every slot can fall a lap behind";

/// Whether `op` waits for all groups of its role. Accesses to a written array may come to do so
/// when -tilegpu-order-memory orders them.
static bool joinsGroups(Operation *op) {
  auto access = dyn_cast<tile::AccessOpInterface>(op);
  return (isa<tilegpu::SyncOp>(op) || (access && isArrayWritten(access.getArray()))) &&
         hasSeparateGroups(op);
}

static bool waitsOrSignals(Operation *root) {
  WalkResult result = root->walk(
      [](Operation *op) { return WalkResult(failure(getChannel(op) || joinsGroups(op))); });
  return result.wasInterrupted();
}

namespace {
/// The ops of one body that work on one channel.
struct Uses {
  /// By role: those that do so themselves, and the loops and `if`s that hold any.
  std::map<unsigned, SmallVector<Operation *>> direct, nested;

  template <typename Op>
  SmallVector<Operation *> get(unsigned role) {
    return llvm::filter_to_vector(direct[role], llvm::IsaPred<Op>);
  }
};
} // namespace

/// Reports the first op of the longer list that has no partner in the shorter.
static LogicalResult requireEqual(ArrayRef<Operation *> a, ArrayRef<Operation *> b,
                                  const Twine &complaint) {
  if (a.size() == b.size())
    return success();
  Operation *extra = a.size() > b.size() ? a[b.size()] : b[a.size()];
  return extra->emitOpError("is unbalanced: in this body, " + complaint);
}

static LogicalResult checkBalance(CreateOp ring, Uses &uses) {
  SmallVector<Operation *> puts = uses.get<PutOp>(ring.getProducer());
  for (int64_t role : ring.getConsumers()) {
    SmallVector<Operation *> gets = uses.get<GetOp>(role), releases = uses.get<ConsumedOp>(role);
    if (failed(requireEqual(puts, gets,
                            llvm::formatv("role {0} puts {1} and role {2} gets {3}{4}",
                                          ring.getProducer(), puts.size(), role, gets.size(),
                                          gets.size() < puts.size() ? StringRef(kLapRule) : ""))) ||
        failed(requireEqual(gets, releases,
                            llvm::formatv("role {0} gets {1} and consumes {2}", role, gets.size(),
                                          releases.size()))))
      return failure();
  }
  return success();
}

static LogicalResult checkBalance(TurnsOp turns, Uses &uses) {
  int64_t first = turns.getRoles().front();
  SmallVector<Operation *> firstTakes = uses.get<TakeTurnOp>(first);
  for (int64_t role : turns.getRoles()) {
    SmallVector<Operation *> takes = uses.get<TakeTurnOp>(role),
                             passes = uses.get<PassTurnOp>(role);
    if (failed(requireEqual(takes, passes,
                            llvm::formatv("role {0} takes {1} and passes {2}", role, takes.size(),
                                          passes.size()))) ||
        failed(requireEqual(firstTakes, takes,
                            llvm::formatv("role {0} takes {1} and role {2} takes {3}", first,
                                          firstTakes.size(), role, takes.size()))))
      return failure();
  }
  return success();
}

static LogicalResult reportUnpaired(Operation *op, Value channel, unsigned other) {
  auto ring = channel.getDefiningOp<CreateOp>();
  // A consumer skips slots if it has a guard of its own, or lacks one of the producer's loops.
  bool skips = ring && isa<scf::IfOp>(op) == (other == ring.getProducer());
  InFlightDiagnostic error = op->emitOpError("uses a ")
                             << (ring ? "ring" : "rotation") << " that role " << other
                             << " uses in no matching '" << op->getName() << "'"
                             << (skips ? StringRef(kLapRule) : "");
  error.attachNote(channel.getLoc()) << "it is made here";
  return error;
}

/// The n-th loop or `if` that uses a channel in one role belongs with the n-th in the others.
static LogicalResult pairSteps(Value channel, Uses &uses,
                               llvm::EquivalenceClasses<Operation *> &classes) {
  SetVector<unsigned> parties = getParties(channel);
  ArrayRef<Operation *> first = uses.nested[parties.front()];
  for (unsigned role : llvm::drop_begin(parties)) {
    ArrayRef<Operation *> own = uses.nested[role];
    for (auto [a, b] : llvm::zip(first, own)) {
      if (a->getName() != b->getName())
        return reportUnpaired(b, channel, parties.front());
      if (!haveSameControl(a, b)) {
        InFlightDiagnostic error =
            b->emitOpError(isa<scf::ForOp>(b) ? "may have a different trip count"
                                              : "may have a different condition")
            << " in role " << role << " than in role " << parties.front()
            << "; compute both in the same way, from arguments or arrays that are not written";
        error.attachNote(a->getLoc()) << "this is the one in role " << parties.front();
        return error;
      }
      classes.unionSets(a, b);
    }
    if (first.size() > own.size())
      return reportUnpaired(first[own.size()], channel, role);
    if (own.size() > first.size())
      return reportUnpaired(own[first.size()], channel, parties.front());
  }
  return success();
}

static LogicalResult matchBlocks(ArrayRef<Region *> regions, JointBody &body);

static LogicalResult matchBodies(JointStep &step) {
  Operation *any = step.ops.begin()->second;
  step.bodies.resize(isa<scf::ForOp, scf::IfOp>(any) ? any->getNumRegions() : 0);
  for (auto [index, body] : llvm::enumerate(step.bodies)) {
    SmallVector<Region *> regions;
    for (Operation *op : llvm::make_second_range(step.ops))
      regions.push_back(&op->getRegion(index));
    if (failed(matchBlocks(regions, body)))
      return failure();
  }
  return success();
}

static LogicalResult matchBlocks(ArrayRef<Region *> regions, JointBody &body) {
  llvm::MapVector<Value, Uses> channels;
  SmallVector<Operation *> joint;
  for (Region *region : regions) {
    if (region->empty() || region->front().empty())
      continue;
    unsigned role = *getEnclosingRole(&region->front().front());
    auto timeline = body.timelines.try_emplace(role, region->front(), waitsOrSignals).first;
    for (auto [op, stage] : timeline->second.ops) {
      if (Value channel = getChannel(op)) {
        channels[channel].direct[role].push_back(op);
        continue;
      }
      joint.push_back(op);
      for (Value channel : getChannelsUnder(op))
        channels[channel].nested[role].push_back(op);
    }
  }

  llvm::EquivalenceClasses<Operation *> classes;
  for (auto &[channel, uses] : channels) {
    auto ring = channel.getDefiningOp<CreateOp>();
    if (failed(pairSteps(channel, uses, classes)) ||
        failed(ring ? checkBalance(ring, uses)
                    : checkBalance(channel.getDefiningOp<TurnsOp>(), uses)))
      return failure();
  }

  llvm::MapVector<Operation *, std::shared_ptr<JointStep>> steps;
  for (Operation *op : joint) {
    std::shared_ptr<JointStep> &step = steps[classes.getOrInsertLeaderValue(op)];
    if (!step)
      step = std::make_shared<JointStep>();
    auto [other, isFirst] = step->ops.try_emplace(*getEnclosingRole(op), op);
    if (!isFirst) {
      InFlightDiagnostic error = op->emitOpError("is the second part of what another role does in "
                                                 "one; all roles need the same loops and guards");
      error.attachNote(other->second->getLoc()) << "this is the first";
      return error;
    }
    step->channels.insert_range(getChannelsUnder(op));
    body.steps[op] = step;
  }
  return success(
      llvm::all_of(steps, [](auto &entry) { return succeeded(matchBodies(*entry.second)); }));
}

FailureOr<JointBody> protocol::matchRoles(ParallelOp parallel) {
  JointBody root;
  if (failed(matchBlocks(llvm::to_vector(llvm::make_pointer_range(parallel.getBodies())), root)))
    return failure();
  return root;
}
