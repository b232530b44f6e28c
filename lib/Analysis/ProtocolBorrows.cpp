// Follows the borrows of one role through its loops, stages and conditions.
//
// This is abstract interpretation. A loop runs step by step until its state, seen from the current
// iteration, repeats. Before each step it may instead drain, and what holds after the loop is what
// holds after all those drains.

#include "ProtocolParts.h"

#include <set>

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::protocol;

namespace {
/// A value in one iteration of the block that defines it.
struct Instance {
  Value value;
  int64_t iteration;

  bool operator==(const Instance &) const = default;
  bool operator<(const Instance &other) const {
    return std::pair(value.getAsOpaquePointer(), iteration) <
           std::pair(other.value.getAsOpaquePointer(), other.iteration);
  }
};

/// A slot that the role holds.
struct Loan {
  GetOp get;
  Value ring;
  /// The most gets that the ring may have had since this one.
  int64_t age = 0;
  /// What may be the slot's borrow or one of its values.
  std::set<Instance> names;
  /// The last dot that may still be reading the slot, and the futures whose wait surely ends it.
  Operation *reader = nullptr;
  std::set<Instance> fences;

  bool operator==(const Loan &other) const {
    return ring == other.ring && age == other.age && names == other.names &&
           !reader == !other.reader && fences == other.fences;
  }
};

/// Pairs of a new instance and the old one whose meaning it takes.
using Renaming = SmallVector<std::pair<Instance, Instance>>;

struct State {
  /// Oldest first.
  std::vector<Loan> loans;
  /// What may name no slot any more, and the op that ended it.
  std::map<Instance, Operation *> ended;

  bool operator==(const State &) const = default;
  /// Applies `renaming`, and forgets the other values of `block`.
  State leave(Block &block, const Renaming &renaming) const;
  /// Keeps what holds both here and in `other`, which are two ways through `op`.
  LogicalResult join(const State &other, Operation *op);
};

class Tracker {
public:
  Tracker(Block &role, EarlyReleases &early);

  LogicalResult runBlock(Block &block, State &state);

private:
  Timeline getTimeline(Block &block) {
    return {block, [&](Operation *op) { return relevant.contains(op); }};
  }
  Instance resolve(Value value, int64_t iteration);
  Instance resolve(Value value) { return resolve(value, iterations[value.getParentBlock()]); }

  LogicalResult run(Operation *op, State &state);
  LogicalResult runStep(const Timeline &timeline, int64_t step, int64_t trips, State &state);
  LogicalResult runLoop(scf::ForOp loop, State &state);
  LogicalResult runBranch(scf::IfOp branch, State &state);
  LogicalResult runGet(GetOp get, State &state);
  LogicalResult runConsumed(ConsumedOp consumed, State &state);
  LogicalResult checkUses(Operation *op, const State &state);
  void trackDots(Operation *op, State &state);
  void recordEarlyReleases(Operation *op, const State &state);

  EarlyReleases &early;
  /// The borrows, borrowed values and futures, and the ops that make, use or hold one.
  SetVector<Value> tracked;
  DenseSet<Operation *> relevant;
  /// The iteration that each loop's body is working on.
  DenseMap<Block *, int64_t> iterations;
};
} // namespace

State State::leave(Block &block, const Renaming &renaming) const {
  auto isLocal = [&](Instance instance) { return instance.value.getParentBlock() == &block; };
  auto rename = [&](std::set<Instance> &set) {
    std::set<Instance> old = set;
    std::erase_if(set, isLocal);
    for (auto [to, from] : renaming)
      if (old.contains(from))
        set.insert(to);
  };
  State result = *this;
  for (Loan &loan : result.loans) {
    rename(loan.names);
    rename(loan.fences);
  }
  std::erase_if(result.ended, [&](const auto &entry) { return isLocal(entry.first); });
  for (auto [to, from] : renaming)
    if (ended.contains(from))
      result.ended[to] = ended.at(from);
  return result;
}

/// The loan of `other` that has as many older ones from its ring as `loan` has in `state`, or null.
static const Loan *findMatch(const State &state, const Loan &loan, const State &other) {
  auto sameRing = [&](const Loan &each) { return each.ring == loan.ring; };
  int64_t older = std::count_if(state.loans.data(), &loan, sameRing);
  for (const Loan &match : llvm::make_filter_range(other.loans, sameRing))
    if (older-- == 0)
      return &match;
  return nullptr;
}

static GetOp findUnmatched(const State &state, const State &other) {
  for (const Loan &loan : state.loans)
    if (!findMatch(state, loan, other))
      return loan.get;
  return {};
}

LogicalResult State::join(const State &other, Operation *op) {
  GetOp get = findUnmatched(other, *this);
  if (!get)
    get = findUnmatched(*this, other);
  if (get) {
    InFlightDiagnostic error = get.emitOpError("borrows a slot that is not consumed on every path");
    error.attachNote(op->getLoc()) << "every way through this '" << op->getName()
                                   << "' must leave the role holding equally many slots";
    return error;
  }
  for (Loan &loan : loans) {
    const Loan &match = *findMatch(*this, loan, other);
    loan.age = std::max(loan.age, match.age);
    loan.names.insert(match.names.begin(), match.names.end());
    if (!loan.reader) {
      loan.reader = match.reader;
      loan.fences = match.fences;
    } else if (match.reader) {
      std::erase_if(loan.fences, [&](Instance future) { return !match.fences.contains(future); });
    }
  }
  ended.insert(other.ended.begin(), other.ended.end());
  return success();
}

Tracker::Tracker(Block &role, EarlyReleases &early) : early(early) {
  auto mark = [&](Operation *op) {
    while (!isa<ParallelOp>(op) && relevant.insert(op).second)
      op = op->getParentOp();
  };
  role.walk([&](Operation *op) {
    if (isa<GetOp, ConsumedOp, tilegpu::MmaOp>(op) ||
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<BorrowType>)) {
      tracked.insert_range(op->getResults());
      mark(op);
    }
  });
  for (size_t next = 0; next < tracked.size(); ++next) {
    for (OpOperand &use : tracked[next].getUses()) {
      Operation *user = use.getOwner();
      mark(user);
      Operation *merge = isa<scf::YieldOp>(user) ? user->getParentOp() : user;
      unsigned skipped = merge == user ? getControls(user).size() : 0;
      if (!isa<scf::ForOp, scf::IfOp>(merge) || use.getOperandNumber() < skipped)
        continue;
      unsigned index = use.getOperandNumber() - skipped;
      tracked.insert(merge->getResult(index));
      if (auto loop = dyn_cast<scf::ForOp>(merge))
        tracked.insert(loop.getRegionIterArg(index));
    }
  }
}

/// A loop's variable stands for what was yielded to it.
Instance Tracker::resolve(Value value, int64_t iteration) {
  for (auto variable = dyn_cast<BlockArgument>(value); variable;
       variable = dyn_cast<BlockArgument>(value)) {
    auto loop = dyn_cast<scf::ForOp>(variable.getOwner()->getParentOp());
    if (!loop || variable == loop.getInductionVar())
      break;
    value = (iteration ? loop.getTiedLoopYieldedValue(variable) : loop.getTiedLoopInit(variable))
                ->get();
    Block *block = value.getParentBlock();
    iteration = block == loop.getBody() ? iteration - 1 : iterations[block];
  }
  return {value, iteration};
}

LogicalResult Tracker::runStep(const Timeline &timeline, int64_t step, int64_t trips,
                               State &state) {
  for (auto [op, stage] : timeline.getStep(step, trips)) {
    iterations[op->getBlock()] = step - stage;
    if (failed(run(op, state)))
      return failure();
  }
  return success();
}

LogicalResult Tracker::runBlock(Block &block, State &state) {
  return runStep(getTimeline(block), 0, 1, state);
}

LogicalResult Tracker::runLoop(scf::ForOp loop, State &state) {
  Block &body = *loop.getBody();
  Timeline timeline = getTimeline(body);
  auto locals =
      llvm::filter_to_vector(tracked, [&](Value value) { return value.getParentBlock() == &body; });
  State current = state;
  std::vector<State> seen;
  for (int64_t trips = 0; trips < kMaxIterations; ++trips) {
    if (trips >= timeline.lastStage) {
      Renaming relative;
      for (Value value : locals)
        for (int64_t back = 0; back <= timeline.lastStage; ++back)
          relative.push_back({{value, back}, resolve(value, trips - back)});
      seen.push_back(current.leave(body, relative));
      if (llvm::count(seen, seen.back()) > 1)
        return success();
    }

    State drained = current;
    for (int64_t step = trips; step < trips + timeline.lastStage; ++step)
      if (failed(runStep(timeline, step, trips, drained)))
        return failure();
    Renaming results;
    for (auto [result, variable] : llvm::zip(loop.getResults(), loop.getRegionIterArgs()))
      results.push_back({resolve(result), resolve(variable, trips)});
    drained = drained.leave(body, results);
    if (trips == 0)
      state = drained;
    if (failed(state.join(drained, loop)) || failed(runStep(timeline, trips, trips + 1, current)))
      return failure();
  }
  return loop.emitOpError("passes borrows around in a pattern that is too long to prove");
}

LogicalResult Tracker::runBranch(scf::IfOp branch, State &state) {
  SmallVector<State, 2> arms(2, state);
  for (auto [region, arm] : llvm::zip(branch->getRegions(), arms)) {
    if (region.empty())
      continue;
    if (failed(runBlock(region.front(), arm)))
      return failure();
    Renaming results;
    for (auto [result, value] :
         llvm::zip(branch.getResults(), region.front().getTerminator()->getOperands()))
      results.push_back({resolve(result), resolve(value)});
    arm = arm.leave(region.front(), results);
  }
  state = arms.front();
  return state.join(arms.back(), branch);
}

LogicalResult Tracker::runGet(GetOp get, State &state) {
  int64_t depth = get.getRing().getDefiningOp<CreateOp>().getDepthAttr().getInt();
  for (Loan &loan : state.loans) {
    if (loan.ring != get.getRing() || ++loan.age < depth)
      continue;
    InFlightDiagnostic error = get.emitOpError("waits for a slot that its own role still holds: ")
                               << "a ring of depth " << depth << " is too shallow for its borrows";
    error.attachNote(get.getRing().getLoc()) << "the ring is made here";
    return error;
  }
  Loan loan{get, get.getRing(), 0, {}, nullptr, {}};
  for (Value result : get.getResults())
    loan.names.insert(resolve(result));
  state.loans.push_back(loan);
  return success();
}

LogicalResult Tracker::runConsumed(ConsumedOp consumed, State &state) {
  auto isNamed = [&, borrow = resolve(consumed.getBorrow())](const Loan &loan) {
    return loan.names.contains(borrow);
  };
  auto loan = llvm::find_if(state.loans, isNamed);
  if (llvm::count_if(state.loans, isNamed) != 1 || loan->ring != consumed.getRing())
    return consumed.emitOpError("needs a borrow that is, on every path, the same one of those "
                                "that its role holds from this ring");
  if (loan->reader) {
    InFlightDiagnostic error = consumed.emitOpError(
        "gives back a slot that a dot may still be reading; wait for it first");
    error.attachNote(loan->reader->getLoc()) << "the dot starts here";
    return error;
  }
  for (Instance name : loan->names)
    state.ended[name] = consumed;
  state.loans.erase(loan);
  return success();
}

LogicalResult Tracker::checkUses(Operation *op, const State &state) {
  for (Value operand : op->getNumRegions() ? getControls(op) : ValueRange(op->getOperands())) {
    if (!tracked.contains(operand) || isa<tilegpu::FutureType>(operand.getType()))
      continue;
    if (isa<arith::SelectOp>(op) && operand != op->getOperand(0))
      return op->emitOpError("cannot pass on what is borrowed; use an scf.if");
    auto end = state.ended.find(resolve(operand));
    if (end == state.ended.end())
      continue;
    bool wasConsumed = isa<ConsumedOp>(end->second);
    InFlightDiagnostic error = op->emitOpError(wasConsumed ? "may use a slot after it is consumed"
                                                           : "may use a borrow of no slot");
    error.attachNote(end->second->getLoc()) << (wasConsumed ? "consumed here" : "made here");
    return error;
  }
  return success();
}

/// The dots of a role end in the order in which they start.
void Tracker::trackDots(Operation *op, State &state) {
  for (Loan &loan : state.loans) {
    if (auto dot = dyn_cast<tilegpu::MmaOp>(op)) {
      if (loan.names.contains(resolve(dot.getA())) || loan.names.contains(resolve(dot.getB()))) {
        loan.reader = dot;
        loan.fences.clear();
      }
      if (loan.reader)
        loan.fences.insert(resolve(dot.getFuture()));
    } else if (isa<tilegpu::WaitOp>(op) && loan.fences.contains(resolve(op->getOperand(0)))) {
      loan.reader = nullptr;
      loan.fences.clear();
    }
  }
}

void Tracker::recordEarlyReleases(Operation *op, const State &state) {
  for (const Loan &loan : state.loans) {
    int64_t younger = llvm::count_if(state.loans, [&](const Loan &other) {
      return other.ring == loan.ring && other.age < loan.age;
    });
    int64_t &most = early[{op, loan.ring}];
    most = std::max(most, loan.age - younger);
  }
}

LogicalResult Tracker::run(Operation *op, State &state) {
  if (failed(checkUses(op, state)))
    return failure();
  LogicalResult result =
      llvm::TypeSwitch<Operation *, LogicalResult>(op)
          .Case([&](scf::ForOp loop) { return runLoop(loop, state); })
          .Case([&](scf::IfOp branch) { return runBranch(branch, state); })
          .Case([&](GetOp get) { return runGet(get, state); })
          .Case([&](ConsumedOp consumed) { return runConsumed(consumed, state); })
          .Default([&](Operation *) {
            trackDots(op, state);
            for (Value value : op->getResults())
              if (isa<BorrowType>(value.getType()))
                state.ended[resolve(value)] = op;
            WalkResult nested =
                op->walk([&](Operation *inner) { return WalkResult(checkUses(inner, state)); });
            return failure(nested.wasInterrupted());
          });
  recordEarlyReleases(op, state);
  return result;
}

LogicalResult protocol::checkBorrows(Block &role, EarlyReleases &early) {
  State state;
  if (failed(Tracker(role, early).runBlock(role, state)))
    return failure();
  if (!state.loans.empty())
    return state.loans.front().get.emitOpError("borrows a slot that is never consumed");
  return success();
}
