// -aref-solve

#include "Arena.h"
#include "LoopModel.h"
#include "Partition.h"
#include "Pins.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/Transforms/Passes.h"

#include <ctime>

namespace raddle::aref {
#define GEN_PASS_DEF_AREFSOLVEPASS
#include "raddle/Dialect/Aref/Transforms/ArefPasses.h.inc"
} // namespace raddle::aref

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

/// Room for the barriers of turns.
static constexpr int64_t kTurnBytes = 256;
static constexpr int64_t kManyDots = 3;
/// One stage is kept if its period passes the units' bound by at most one part in this many.
static constexpr int64_t kOneStageMayLose = 20;

/// The loops that have a dot which is in no inner loop.
static SmallVector<scf::ForOp> findLoops(func::FuncOp kernel) {
  SetVector<scf::ForOp> loops;
  kernel.walk([&](Operation *op) {
    if (auto loop = op->getParentOfType<scf::ForOp>(); loop && isMatrixDot(op))
      loops.insert(loop);
  });
  return llvm::to_vector(loops);
}

/// The shared memory that is left for the rings of `loop`.
static int64_t getRoom(func::FuncOp kernel, scf::ForOp loop, const Target &target) {
  if (!target.hasRoles())
    return getRoomInArena(loop, target);
  // Consecutive loops with tiles of one type take turns in one ring.
  llvm::SmallDenseSet<Type> own;
  for (Operation &op : *loop.getBody())
    if (fillsShared(&op))
      own.insert(op.getResultTypes()[0]);
  int64_t room = target.sharedBytes - kTurnBytes;
  kernel.walk([&](Operation *op) {
    if (auto alloc = dyn_cast<AllocOp>(op))
      room -= alloc.getBytesAttr().getInt();
    if (!fillsShared(op) || op->getParentOp() == loop)
      return;
    auto tile = cast<SharedType>(op->getResultTypes()[0]);
    if (getInnerLoop(op) && !op->getParentOp()->isAncestor(loop) && !loop->isAncestor(op) &&
        own.contains(tile))
      return;
    auto slots = op->getAttrOfType<IntegerAttr>(kSlotsAttr);
    room -= (slots ? slots.getInt() : 1) * (getSlotBytes(tile) + 2 * target.barrierBytes);
  });
  return room;
}

/// The memory that lets the loop's fetches run ahead.
static int64_t getPipelinedBytes(scf::ForOp loop) {
  int64_t bytes = 0;
  for (Operation &op : *loop.getBody())
    if (fillsShared(&op))
      bytes += getSlotBytes(cast<SharedType>(op.getResultTypes()[0])) *
               (isa<FetchOp>(op) ? getMapping(loop).getStages().value_or(2) : 1);
  return bytes;
}

/// How much of the kernel's time the loop is likely to take.
static std::pair<int64_t, int64_t> getHeat(scf::ForOp loop, const Target &target) {
  int64_t depth = 0, cycles = 0;
  for (scf::ForOp outer = loop; outer && !isGridLoop(outer); outer = getInnerLoop(outer))
    ++depth;
  for (Operation &op : *loop.getBody())
    cycles += getCost(&op, target, 1)[Unit::Matrix];
  return {depth, cycles};
}

static scheduling::Bound getUnitBound(const scheduling::Problem &problem) {
  SmallVector<int64_t> busy(problem.units.size());
  for (const scheduling::Step &step : problem.steps)
    if (step.unit)
      busy[*step.unit] += step.busy * problem.roles[step.roles.front()].groups;
  const auto *most = llvm::max_element(busy);
  return {*most, problem.units[most - busy.begin()]};
}

/// A second stage triples the code, and holds more registers than the model counts. A body with
/// many dots can often keep the matrix unit busy without one.
static llvm::Expected<scheduling::Solution>
solveInFewStages(scheduling::Problem &problem, const scheduling::SolverOptions &options) {
  std::optional<int64_t> &stages = problem.roles[kComputerRole].stages;
  auto waits = llvm::count_if(problem.steps, [](const auto &step) { return step.late; });
  if (stages > 1 && waits >= kManyDots && !options.seed) {
    std::optional<int64_t> most = std::exchange(stages, 1);
    llvm::Expected<scheduling::Solution> plain = scheduling::solve(problem, options);
    if (int64_t bound = getUnitBound(problem).ii;
        plain && plain->schedules.front().ii <= bound + bound / kOneStageMayLose)
      return plain;
    llvm::consumeError(plain.takeError());
    stages = most;
  }
  return scheduling::solve(problem, options);
}

/// Of the processor, so that a busy machine does not make the solver seem slow.
static double getThreadSeconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

namespace {
struct Solve : aref::impl::ArefSolvePassBase<Solve> {
  Solve() = default;
  explicit Solve(std::vector<SolvedLoop> &solved) : solved(&solved) {}

  void runOnOperation() override {
    const Target *target = requireTarget(getOperation());
    if (!target || failed(solveKernel(getOperation(), *target)))
      signalPassFailure();
  }

  LogicalResult solveKernel(func::FuncOp kernel, const Target &target);
  LogicalResult solveLoop(scf::ForOp loop, const Target &target, LoopBudget budget, size_t index,
                          const llvm::json::Value &pins, unsigned &nextTurn);

  std::vector<SolvedLoop> *solved = nullptr;
};
} // namespace

LogicalResult Solve::solveLoop(scf::ForOp loop, const Target &target, LoopBudget budget,
                               size_t index, const llvm::json::Value &pins, unsigned &nextTurn) {
  double start = getThreadSeconds();
  LoopModel model(loop, target, budget);
  int64_t needed = scheduling::countRegistersInSequence(model.problem, kComputerRole);
  if (llvm::Error error = addPins(pins, model.problem))
    return emitError(loop.getLoc(), "the mapping does not fit this loop: ")
           << llvm::toString(std::move(error));
  MappingAttr mapping = getMapping(loop);
  scheduling::SolverOptions options = {mapping.getWork().value_or(0),
                                       mapping.getOptima().value_or(1), mapping.getSeed(),
                                       /*explains=*/needed <= budget.registers};
  std::optional<int64_t> stages = model.problem.roles[kComputerRole].stages;
  llvm::Expected<scheduling::Solution> solution = solveInFewStages(model.problem, options);
  // Program order would take these registers too, and the assembler has the last word on them.
  bool exceeds = !solution && !options.explains;
  if (exceeds) {
    llvm::consumeError(solution.takeError());
    model.problem.roles[kComputerRole].registers = needed;
    // The work is spent, which leaves what can be found without a search.
    options = {pins.getAsNull() ? 1 : options.workLimit, /*count=*/1, /*seed=*/std::nullopt};
    solution = scheduling::solve(model.problem, options);
  }
  if (!solution) {
    std::string reason = llvm::toString(solution.takeError());
    if (!pins.getAsNull())
      return emitError(loop.getLoc(), "this loop has no schedule with the mapping's pins: ")
             << reason;
    reportFallback(loop, "this loop runs in program order, because the solver found no schedule: " +
                             reason);
    return success();
  }
  if (solution->retimed)
    reportFallback(loop, "the mapping's cycles do not hold for this loop, which keeps their order");
  // Nothing is proved of the schedules that the problem leaves out, but that they need the units.
  bool narrowed = model.coarse || mapping.getReserve() || exceeds ||
                  (model.problem.roles[kComputerRole].stages != stages &&
                   solution->schedules.front().ii > solution->bound.ii);
  if (model.coarse)
    solution->bound = getUnitBound(model.problem);
  if (narrowed)
    solution->proven = solution->bound.ii;
  model.apply(solution->schedules.front(), nextTurn);
  double seconds = getThreadSeconds() - start;
  if (solved)
    solved->push_back({loop, model.problem, *solution, model.getLocations(), seconds, index,
                       !pins.getAsNull(), narrowed});
  return success();
}

LogicalResult Solve::solveKernel(func::FuncOp kernel, const Target &target) {
  auto groups = kernel->getAttrOfType<IntegerAttr>(kGroupsAttr);
  if (!groups || contains<tile::GridOp, tile::DotOp, ParallelOp>(kernel))
    return kernel.emitError("scheduling needs a kernel that is split, and has no roles yet");
  MappingAttr mapping = getMapping(kernel);
  llvm::json::Array pins;
  if (StringAttr text = mapping.getLoops())
    pins = *cantFail(llvm::json::parse(text)).getAsArray();

  SmallVector<scf::ForOp> loops;
  if (mapping.getSolve().value_or(true) &&
      (mapping.getSpecialize().value_or(true) || !target.hasRoles()) && !isScheduled(kernel))
    loops = findLoops(kernel);
  if (pins.size() > loops.size())
    return kernel.emitError("the mapping pins ")
           << pins.size() << " loops, but the solver schedules " << loops.size();
  if (loops.empty())
    return success();
  llvm::stable_sort(
      loops, [&](scf::ForOp a, scf::ForOp b) { return getHeat(a, target) > getHeat(b, target); });

  MLIRContext *context = &getContext();
  bool hasLoader = target.hasRoles() && !findFreeFetches(kernel).empty();
  SmallVector<Attribute> roles(hasLoader, RoleAttr::get(context, 1, std::nullopt));
  roles.push_back(RoleAttr::get(context, groups.getInt(), std::nullopt));
  kernel->setAttr(kRolesAttr, ArrayAttr::get(context, roles));
  int64_t registers =
      hasLoader ? getComputeRegisters(kernel, target) : target.getEntryRegisters(groups.getInt());
  registers -= target.registers.reserve + mapping.getReserve().value_or(0);
  if (!isGridLoop(loops.front()) &&
      getRoom(kernel, loops.front(), target) < getPipelinedBytes(loops.front()))
    storeThroughSlots(kernel);
  unsigned nextTurn = 0;
  for (auto [index, loop] : llvm::enumerate(loops))
    if (failed(solveLoop(loop, target, {groups.getInt(), registers, getRoom(kernel, loop, target)},
                         index, index < pins.size() ? pins[index] : nullptr, nextTurn)))
      return failure();
  return success();
}

std::unique_ptr<Pass> aref::createArefSolvePass(std::vector<SolvedLoop> &solved) {
  return std::make_unique<Solve>(solved);
}
