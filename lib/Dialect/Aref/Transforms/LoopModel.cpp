// Cuts a loop's body into steps, and finds their dependences and the tiles that pass between them.

#include "LoopModel.h"

#include "Rings.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/TileGPU/IR/Geometry.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

/// Cheaper ops, such as those on a value for each row, ride with a step.
static constexpr int64_t kLeastStepCycles = 24;
/// The solver's work climbs steeply past this many steps times groups. The groups are then taken to
/// move together, and if that is not enough the bound for riding doubles, up to this.
static constexpr int64_t kMostRuns = 54, kMostStepCycles = 1536;
/// One stage loses up to half the speed, and a third gains nothing.
static constexpr int64_t kStages = 2;

/// Whether `op` reads tensor memory for one elementwise op, which takes each register as it comes.
static bool isConsumedAtOnce(Operation *op) {
  return isa<ReadOp>(op) && isa<TmemType>(op->getOperand(0).getType()) && op->hasOneUse() &&
         op->user_begin()->hasTrait<OpTrait::Elementwise>() &&
         op->user_begin()->getBlock() == op->getBlock();
}

static bool onlyRenames(Operation *op) {
  return isa<tile::BroadcastOp, tile::TransposeOp>(op) || isConsumedAtOnce(op) ||
         (isa<OperandOp>(op) && hasLayout(op->getOperand(0).getType()));
}

static bool hidesDot(Operation &op) { return op.getNumRegions() && holdsMatrixDot(&op); }

bool LoopModel::isLoaders(unsigned step) const {
  return is<FetchOp>(step) && free.contains(steps[step].ops.front());
}

bool LoopModel::isMultipliers(unsigned step) const {
  return cast.multiplies && is<TensorDotOp>(step);
}

int64_t LoopModel::countStages() const {
  Block &body = *scf::ForOp(loop).getBody();
  // With one role only tiles in transit have a stage of their own, so the rest has one copy.
  if (!target.hasRoles())
    return stagesTransits ? kStages : 1;
  bool repeats = !loop->hasAttr(kWhileAttr);
  if (isGridLoop(loop))
    loop->getParentOfType<func::FuncOp>().walk(
        [&](GridStrideOp share) { repeats &= share.getPersistent(); });
  // A stage more would copy the dots of an inner loop or a condition, and overlap none of them.
  return repeats && llvm::none_of(body, hidesDot) ? kStages : 1;
}

void LoopModel::fenceRegions() {
  for (Operation &region : llvm::make_filter_range(*loop.getBody(), hidesDot)) {
    coarse = true;
    for (WaitOp wait : loop.getOps<WaitOp>())
      if (wait->isBeforeInBlock(&region))
        incoming[&region].push_back({wait, &region, 0});
    for (MmaOp dot : loop.getOps<MmaOp>())
      if (region.isBeforeInBlock(dot))
        incoming[dot].push_back({&region, dot, 0});
  }
}

LoopModel::LoopModel(scf::ForOp loop, const Target &target, LoopBudget budget)
    : computer(1 + budget.cast.multiplies), loop(loop), target(target), cast(budget.cast),
      free(target.hasRoles() ? findFreeFetches(loop->getParentOfType<func::FuncOp>())
                             : findLead(loop)) {
  problem.units.assign(kUnitNames.begin(), kUnitNames.end());
  if (!target.hasRoles() && !(target.alternates && budget.groups == 2))
    together = budget.groups;
  for (Dependence dependence : getDependences(*loop.getBody()))
    incoming[dependence.to].push_back(dependence);
  problem.sharedBytes = std::max<int64_t>(budget.sharedBytes, 0);
  if (!target.hasRoles())
    planArena();
  problem.tensorBytes = std::max<int64_t>(budget.columns, 0) * target.matrix.m * kColumnBytes;
  problem.roles = {{"load", 1, 0, std::nullopt}};
  if (cast.multiplies)
    problem.roles.push_back({"multiply", 1, 0, countStages()});
  for (unsigned index : llvm::seq(cast.computers))
    problem.roles.push_back({index ? "compute." + std::to_string(index) : "compute",
                             budget.groups / together, budget.registers, countStages()});
  allChained = problem.roles[computer].stages > 1 || !target.hasRoles();
  for (WaitOp wait : loop.getOps<WaitOp>())
    allChained &= getChainedDot(wait) &&
                  llvm::all_of(wait.getReading().getTypes(), llvm::IsaPred<SharedType>);
  for (WaitOp wait : loop.getOps<WaitOp>())
    if (MmaOp next = getChainedDot(wait); next && !allChained)
      incoming[next].push_back({wait, next, 1});
  fenceRegions();
  formSteps(kLeastStepCycles);
  if (int64_t groups = problem.roles[computer].groups;
      groups > 1 && std::ssize(steps) * groups > kMostRuns && target.hasRoles()) {
    together = groups;
    for (scheduling::Role &role : problem.roles)
      role.groups = 1;
    formSteps(kLeastStepCycles);
  }
  for (int64_t least = 2 * kLeastStepCycles;
       std::ssize(steps) > kMostRuns && least <= kMostStepCycles; least *= 2)
    formSteps(least);
  addSteps();
  addDependences();
  addValues();
}

bool LoopModel::isTransparent(Operation *op) {
  if (onlyRenames(op) || isa<OpenOp>(op) || (free.contains(op) && !isa<FetchOp>(op)) ||
      (allChained && isa<WaitOp>(op)))
    return true;
  bool works = op->walk([&](Operation *inner) -> WalkResult {
                   return failure(needsRole(inner, generated));
                 }).wasInterrupted();
  // The loader computes the rows that it fetches, whenever it needs them.
  return works ? target.hasRoles() && servesFetch(op)
               : llvm::none_of(op->getResults(), [&](Value result) {
                   return hasLayout(result.getType()) && !isGenerated(result, generated);
                 });
}

SetVector<LoopModel::Reach> LoopModel::findSources(Operation *op) const {
  SetVector<Reach> sources;
  SetVector<std::pair<Operation *, int64_t>> work;
  work.insert({op, 0});
  for (size_t next = 0; next < work.size(); ++next) {
    auto [to, sofar] = work[next];
    for (Dependence dependence : incoming.lookup(to)) {
      int64_t distance = sofar + dependence.distance;
      if (auto step = stepOf.find(dependence.from); step != stepOf.end())
        sources.insert({step->second, distance});
      // What is further back than all stages is always ready.
      else if (distance <= kStages)
        work.insert({dependence.from, distance});
    }
  }
  return sources;
}

SetVector<LoopModel::Reach> LoopModel::findUsers(Value value) const {
  SetVector<Reach> users;
  SetVector<std::pair<Value, int64_t>> work;
  work.insert({value, 0});
  for (size_t next = 0; next < work.size(); ++next) {
    auto [used, distance] = work[next];
    for (OpOperand &use : used.getUses()) {
      Operation *user = scf::ForOp(loop).getBody()->findAncestorOpInBlock(*use.getOwner());
      if (!user)
        continue;
      if (auto step = stepOf.find(user); step != stepOf.end())
        users.insert({step->second, distance});
      else if (isa<scf::YieldOp>(user) && distance <= kStages)
        work.insert({getMergeTarget(use), distance + 1});
      else if (onlyRenames(user))
        work.insert({user->getResult(0), distance});
    }
  }
  return users;
}

/// An op joins only the latest of the steps that it follows, which keeps them in topological order.
void LoopModel::formSteps(int64_t leastCycles) {
  steps.clear();
  stepOf.clear();
  DenseSet<Operation *> charged;
  coarse |= leastCycles > kLeastStepCycles || (together > 1 && target.hasRoles());
  auto standsAlone = [](Operation *op) {
    return contains<WaitOp, StageOp, tile::AccessOpInterface>(op) || holdsMatrixDot(op) ||
           isa<OperandOp>(op);
  };
  for (Operation &op : loop.getBody()->without_terminator()) {
    if (isTransparent(&op))
      continue;
    int64_t groups = together * problem.roles[computer].groups;
    // A sum closes as its last dot starts.
    if (auto close = dyn_cast<CloseOp>(op)) {
      unsigned last = stepOf[&op] = stepOf.lookup(close.getSum().getDefiningOp());
      steps[last].ops.push_back(&op);
      continue;
    }
    if (cast.multiplies && isa<TensorDotOp>(op))
      groups = together;
    Cost cost = getCost(&op, target, groups);
    for (Value operand : op.getOperands())
      if (Operation *read = operand.getDefiningOp(); read && isConsumedAtOnce(read))
        cost += getCost(read, target, groups);
    // A generated tile is computed for its first user.
    for (SmallVector<Value> work(op.getOperands()); !work.empty();) {
      Value value = work.pop_back_val();
      Operation *maker = value.getDefiningOp();
      if (!maker || maker->getBlock() != op.getBlock() || !hasLayout(value.getType()) ||
          !isGenerated(value, generated) || !charged.insert(maker).second)
        continue;
      cost += getCost(maker, target, groups);
      llvm::append_range(work, maker->getOperands());
    }
    for (int64_t &cycles : cost.cycles)
      cycles *= together;
    std::optional<unsigned> latest;
    for (auto [source, distance] : findSources(&op))
      if (distance == 0)
        latest = std::max(latest.value_or(0), source);

    bool joins = latest && !standsAlone(&op) && !op.getNumRegions() &&
                 !standsAlone(steps[*latest].ops.front());
    if (joins && cost.getBusy() >= leastCycles) {
      // Two steps on one unit are one if nothing else could use the time between them.
      Step &step = steps[*latest];
      joins = step.cost.getBusy() < leastCycles ||
              (step.cost.getUnit() == cost.getUnit() && step.ops.back()->hasOneUse() &&
               *step.ops.back()->user_begin() == &op && !isa<tile::ReduceOp>(step.ops.back()));
    }
    // The two operands of a dot are read together.
    if (isa<OperandOp>(op) && !steps.empty() && is<OperandOp>(steps.size() - 1) &&
        llvm::equal(op.getUsers(), steps.back().ops.back()->getUsers())) {
      latest = steps.size() - 1;
    } else if (!joins) {
      latest = steps.size();
      steps.emplace_back();
    }
    steps[*latest].ops.push_back(&op);
    steps[*latest].cost += cost;
    stepOf[&op] = *latest;
  }
}

static Operation *findCostliest(ArrayRef<Operation *> ops, const Target &target) {
  return *llvm::max_element(ops, [&](Operation *a, Operation *b) {
    return getCost(a, target, 1).getBusy() < getCost(b, target, 1).getBusy();
  });
}

std::vector<Location> LoopModel::getLocations() const {
  std::vector<Location> locations;
  for (const Step &step : steps)
    locations.push_back(findCostliest(step.ops, target)->getLoc());
  return locations;
}

/// Whether `root` has an access that must stay in order with another of the kernel's.
static bool hasOrderedAccess(Operation *root) {
  auto kernel = root->getParentOfType<func::FuncOp>();
  WalkResult result = root->walk([&](tile::AccessOpInterface access) {
    return kernel.walk([&](tile::AccessOpInterface other) -> WalkResult {
      return failure(other != access && mayConflict(access, other));
    });
  });
  return result.wasInterrupted();
}

void LoopModel::addSteps() {
  llvm::StringMap<unsigned> counts;
  unsigned choices = 1;
  for (const Step &step : steps) {
    Operation *op = step.ops.front();
    scheduling::Step &added = problem.steps.emplace_back();
    StringRef kind = findCostliest(step.ops, target)->getName().stripDialect();
    added.name = (kind + "." + Twine(counts[kind]++)).str();
    bool loads = isLoaders(problem.steps.size() - 1);
    // The roles that compute are alike, so the first step may as well be in the first. That one
    // also has the accesses that must stay in order.
    if (loads || isMultipliers(problem.steps.size() - 1))
      added.roles = {loads ? kLoaderRole : kMultiplierRole};
    else if (cast.computers > 1 && llvm::any_of(step.ops, hasOrderedAccess))
      added.roles = {computer};
    else
      llvm::append_range(added.roles,
                         llvm::seq(computer, computer + std::exchange(choices, cast.computers)));
    added.late = isa<WaitOp>(op);
    added.busy = step.cost.getBusy();
    if (added.busy)
      added.unit = llvm::to_underlying(step.cost.getUnit());
    // Warps that alternate wait for their reads at the next barrier.
    bool onlyStarts =
        isa<MmaOp, TensorDotOp>(op) || loads || (isa<OperandOp>(op) && !target.alternates);
    auto fetch = dyn_cast<FetchOp>(op);
    onlyStarts |= fetch && fetch.getPath() == CopyPath::Engine;
    added.hold = onlyStarts ? target.latencies.issue : std::max<int64_t>(added.busy, 1);
    if (fetch && !onlyStarts)
      added.hold = target.latencies.fetch;
    else if (hidesDot(*op))
      added.hold = llvm::sum_of(step.cost.cycles, step.cost.latency + 1);
    if (!target.hasRoles() && !runsAhead(op) && problem.roles[computer].stages > 1)
      added.pins.stage = 1;
  }
}

std::optional<int64_t> LoopModel::getCrossingBytes(unsigned from, unsigned to) const {
  std::optional<int64_t> bytes;
  for (Operation *op : steps[from].ops) {
    for (Value result : op->getResults()) {
      if (!llvm::is_contained(llvm::make_first_range(findUsers(result)), to))
        continue;
      if (!hasLayout(result.getType()) || !isSmall(result.getType()))
        return std::nullopt;
      SharedType staged = getStagingType(llvm::cast<RankedTensorType>(result.getType()));
      bytes = bytes.value_or(0) + (kStages + 1) * (getSlotBytes(staged) + 2 * target.barrierBytes);
    }
  }
  return bytes;
}

void LoopModel::addDependence(unsigned from, unsigned to, int64_t distance) {
  const Cost &cost = steps[from].cost;
  scheduling::Dependence dependence;
  dependence.from = from;
  dependence.to = to;
  dependence.latency = cost.getBusy() + cost.latency;
  dependence.distance = distance;
  if (is<MmaOp>(from)) {
    // An accumulator cannot change registers in flight. Dots follow each other without a gap.
    dependence.sameStage = true;
    if (is<MmaOp>(to))
      dependence.latency = cost.getBusy();
  }
  if (is<TensorDotOp>(from) && is<TensorDotOp>(to))
    dependence.latency = cost.getBusy();
  dependence.latency = std::max<int64_t>(dependence.latency, 1);
  dependence.wantsSlack = is<MmaOp, TensorDotOp>(from) != is<MmaOp, TensorDotOp>(to) ||
                          (is<OperandOp>(from) && is<WarpDotOp>(to));
  dependence.joint = is<StageOp, TensorDotOp>(from) || (is<FetchOp>(from) && !isLoaders(from)) ||
                     (is<tile::AccessOpInterface>(from) && is<tile::AccessOpInterface>(to));
  if (isLoaders(from) || isLoaders(to) || isMultipliers(from) || isMultipliers(to)) {
    dependence.crossing = 0;
  } else if (std::optional<int64_t> bytes =
                 cast.computers > 1 ? getCrossingBytes(from, to) : std::nullopt) {
    dependence.crossing = target.latencies.barrier + target.latencies.shared;
    dependence.crossingBytes = *bytes;
  }
  problem.dependences.push_back(dependence);
}

void LoopModel::addDependences() {
  for (auto [to, step] : llvm::enumerate(steps)) {
    SetVector<Reach> sources;
    for (Operation *op : step.ops)
      sources.insert_range(findSources(op));
    for (auto [from, distance] : sources)
      if (from != to || distance)
        addDependence(from, to, distance);
  }
}

void LoopModel::addValues() {
  int64_t resident = 0;
  SetVector<Value> outer;
  getUsedValuesDefinedAbove(loop.getRegion(), outer);
  for (Value value : outer)
    if (!isGenerated(value, generated) && !value.getDefiningOp<tile::BroadcastOp>())
      resident += countRegisters(value.getType());
  for (Operation &op : *loop.getBody())
    if (isTransit(&op) && free.contains(&op))
      resident += countRegisters(op.getResultTypes()[0]);

  for (auto [index, step] : llvm::enumerate(steps)) {
    for (Operation *op : step.ops) {
      for (Value result : op->getResults()) {
        scheduling::Value value;
        value.name = problem.steps[index].name;
        value.producer = index;
        value.registers = countRegisters(result.getType());
        if (auto tile = dyn_cast<SharedType>(result.getType()))
          value.bytes = getSlotBytes(tile) + 2 * target.barrierBytes;
        if (int64_t columns = getSlotColumns(result.getType(), target)) {
          value.bytes = columns * target.matrix.m * kColumnBytes;
          value.inTensorMemory = true;
        }
        // A sum has its slot from its first dot on.
        if (auto close = dyn_cast<CloseOp>(op))
          value.producer = stepOf.lookup(*findOpening(close.getSum())->user_begin());
        if (value.bytes && runsAhead(op) && !isGridLoop(loop))
          value.depth = getMappedSlots(op);
        // With one role, the rings that hold a tile only briefly share their memory.
        if (value.bytes && !target.hasRoles() && !runsAhead(op))
          continue;

        for (auto [user, distance] : findUsers(result)) {
          const Cost &cost = steps[user].cost;
          // A tile that outlives the making of the next moves on to registers of its own.
          if (int64_t copies = distance - (user <= index); copies > 0 && !value.bytes)
            resident += copies * value.registers;
          else if (user != index || distance)
            value.uses.push_back({user, distance, cost.getBusy() + cost.latency});
        }
        if (allChained && isa<MmaOp>(op) && value.uses.empty())
          resident += value.registers;
        bool counts =
            value.bytes || (!isSmall(result.getType()) && !(allChained && isa<MmaOp>(op)));
        if (counts && !value.uses.empty()) {
          problem.values.push_back(value);
          makers.push_back(op);
        }
      }
    }
  }
  for (auto [step, added] : llvm::zip(steps, problem.steps))
    if (cast.multiplies ? added.roles.front() == computer : holdsMatrixDot(step.ops.front()))
      added.resident = std::exchange(resident, 0);
}
