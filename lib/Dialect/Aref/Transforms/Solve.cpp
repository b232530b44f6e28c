// -aref-solve

#include "Arena.h"
#include "LoopModel.h"
#include "Partition.h"
#include "Pins.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/Transforms/Passes.h"
#include "raddle/Support/Text.h"

#include <ctime>

namespace raddle::aref {
#define GEN_PASS_DEF_AREFSOLVEPASS
#include "raddle/Dialect/Aref/Transforms/ArefPasses.h.inc"
} // namespace raddle::aref

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

/// Room for the barriers of turns, or for those of tensor memory.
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

/// Visits the tiles that keep memory from the rings of `loop`, with their numbers of slots.
static void forEachOtherTile(scf::ForOp loop, function_ref<void(Type, int64_t)> visit) {
  // Consecutive loops with tiles of one type take turns in one ring.
  llvm::SmallDenseSet<Type> own;
  for (Operation &op : *loop.getBody())
    if (fillsShared(&op))
      own.insert(op.getResultTypes()[0]);
  loop->getParentOfType<func::FuncOp>().walk([&](Operation *op) {
    if (!fillsShared(op) || op->getParentOp() == loop)
      return;
    Type tile = op->getResultTypes()[0];
    if (getInnerLoop(op) && !op->getParentOp()->isAncestor(loop) && !loop->isAncestor(op) &&
        own.contains(tile))
      return;
    auto slots = op->getAttrOfType<IntegerAttr>(kSlotsAttr);
    visit(tile, slots ? slots.getInt() : 1);
  });
}

/// The shared memory that is left for the rings of `loop`.
static int64_t getRoom(func::FuncOp kernel, scf::ForOp loop, const Target &target) {
  if (!target.hasRoles())
    return getRoomInArena(loop, target);
  int64_t room = target.sharedBytes - kTurnBytes;
  kernel.walk([&](AllocOp alloc) { room -= alloc.getBytesAttr().getInt(); });
  forEachOtherTile(loop, [&](Type tile, int64_t slots) {
    room -= slots * (getSlotBytes(tile) + 2 * target.barrierBytes);
  });
  return room;
}

/// The same in columns of tensor memory.
static int64_t getColumns(scf::ForOp loop, const Target &target) {
  int64_t room = target.matrix.columns;
  forEachOtherTile(loop,
                   [&](Type tile, int64_t slots) { room -= slots * getSlotColumns(tile, target); });
  return room;
}

/// The memory that lets the loop's fetches run ahead.
static int64_t getPipelinedBytes(scf::ForOp loop) {
  int64_t bytes = 0;
  for (Operation &op : *loop.getBody())
    if (fillsShared(&op))
      bytes += getSlotBytes(op.getResultTypes()[0]) *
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
solveInFewStages(scheduling::Solver &solver, LoopModel &model,
                 const scheduling::SolverOptions &options) {
  scheduling::Problem &problem = model.problem;
  std::optional<int64_t> &stages = problem.roles[model.computer].stages;
  auto waits = llvm::count_if(problem.steps, [](const auto &step) { return step.late; });
  if (stages > 1 && waits >= kManyDots && !options.seed) {
    std::optional<int64_t> most = std::exchange(stages, 1);
    int64_t bound = getUnitBound(problem).ii, enough = bound + bound / kOneStageMayLose;
    scheduling::SolverOptions trial = options;
    trial.useful = std::min(enough, options.useful.value_or(enough));
    trial.explains = false;
    llvm::Expected<scheduling::Solution> plain = solver.solve(problem, trial);
    if (plain && plain->schedules.front().ii <= enough)
      return plain;
    llvm::consumeError(plain.takeError());
    stages = most;
  }
  return solver.solve(problem, options);
}

/// Of the processor, so that a busy machine does not make the solver seem slow.
static double getThreadSeconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

void LoopEffort::spend(function_ref<void()> work) {
  double start = getThreadSeconds();
  work();
  seconds += getThreadSeconds() - start;
}

namespace {
struct Solve : aref::impl::ArefSolvePassBase<Solve> {
  Solve() = default;
  explicit Solve(Solving &shared) : shared(&shared) {}

  void runOnOperation() override {
    const Target *target = requireTarget(getOperation());
    std::vector<LoopEffort> efforts;
    Solving alone{efforts, std::nullopt, {}};
    if (!target || failed(solveKernel(getOperation(), *target, shared ? *shared : alone)))
      signalPassFailure();
  }

  static LogicalResult solveKernel(func::FuncOp kernel, const Target &target, Solving &solving);

  Solving *shared = nullptr;
};
} // namespace

/// Once a loop has missed the cutoff, the later ones are of no use.
static std::optional<int64_t> getUseful(const Solving &solving, size_t index) {
  const std::optional<Cutoff> &cutoff = solving.cutoff;
  if (!cutoff || index < cutoff->index)
    return std::nullopt;
  if (index == cutoff->index)
    return cutoff->ii;
  bool met = llvm::any_of(solving.solved, [&](const SolvedLoop &loop) {
    return loop.index == cutoff->index && loop.solution.schedules.front().ii <= cutoff->ii;
  });
  return met ? std::nullopt : std::optional<int64_t>(0);
}

static LogicalResult solveLoop(scf::ForOp loop, const Target &target, LoopBudget budget,
                               size_t index, const llvm::json::Value &pins, unsigned &nextTurn,
                               Solving &solving) {
  scheduling::Solver &solver = solving.efforts[index].solver;
  LoopModel model(loop, target, budget);
  int64_t needed = scheduling::countRegistersInSequence(model.problem, model.computer);
  if (llvm::Error error = addPins(pins, model.problem))
    return emitError(loop.getLoc(), "the mapping does not fit this loop: ")
           << llvm::toString(std::move(error));
  MappingAttr mapping = getMapping(loop);
  bool fits = needed <= budget.registers;
  scheduling::SolverOptions options = {.workLimit = mapping.getWork().value_or(0),
                                       .count = mapping.getOptima().value_or(1),
                                       .seed = mapping.getSeed(),
                                       .explains = fits && !solving.cutoff,
                                       .useful = getUseful(solving, index)};
  std::optional<int64_t> stages = model.problem.roles[model.computer].stages;
  llvm::Expected<scheduling::Solution> solution = solveInFewStages(solver, model, options);
  // Program order would take these registers too, and the assembler has the last word on them.
  bool exceeds = !solution && !fits;
  if (exceeds) {
    llvm::consumeError(solution.takeError());
    model.problem.roles[model.computer].registers = needed;
    // The work is spent, which leaves what can be found without a search.
    options = {.workLimit = pins.getAsNull() ? 1 : options.workLimit,
               .seed = std::nullopt,
               .useful = options.useful};
    solution = solver.solve(model.problem, options);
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
                  (model.problem.roles[model.computer].stages != stages &&
                   solution->schedules.front().ii > solution->bound.ii);
  if (model.coarse)
    solution->bound = getUnitBound(model.problem);
  if (narrowed)
    solution->proven = solution->bound.ii;
  model.apply(solution->schedules.front(), nextTurn);
  solving.solved.push_back({loop, model.problem, *solution, model.getLocations(), index,
                            !pins.getAsNull(), narrowed, budget.cast.loads});
  return success();
}

LogicalResult Solve::solveKernel(func::FuncOp kernel, const Target &target, Solving &solving) {
  auto groups = kernel->getAttrOfType<IntegerAttr>(kGroupsAttr);
  if (!groups || contains<tile::GridOp, tile::DotOp, ParallelOp>(kernel))
    return kernel.emitError("scheduling needs a kernel that is split, and has no roles yet");
  MappingAttr mapping = getMapping(kernel);
  llvm::json::Array pins;
  if (StringAttr text = mapping.getLoops())
    pins = *cantFail(parseJSON(text)).getAsArray();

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

  // With dots out of their hands, two small roles can share the rest, and the hottest loop decides.
  Cast cast = Cast::choose(kernel, target);
  // But a scalar that is taken from a tile stays in its role.
  bool mayShare = cast.multiplies && groups.getInt() == 1 && !contains<tile::ItemOp>(kernel);
  cast.computers = mapping.getComputeRoles().value_or(mayShare ? 2 : 1);
  if (cast.computers > 1 && contains<tile::ItemOp>(kernel))
    return kernel.emitError("the mapping asks for several roles that compute, which a kernel with "
                            "scalars taken from tiles cannot have");
  if (cast.computers > 1 && !cast.multiplies)
    return kernel.emitError(
        "the mapping asks for several roles that compute, which needs dots that "
        "have a role of their own");
  if (int64_t all = cast.getFirstComputer() + cast.computers * groups.getInt();
      cast.computers > 1 && all > target.maxGroups)
    return kernel.emitError("the mapping's roles have ")
           << all << " warp groups, but a block of " << target.name << " has at most "
           << target.maxGroups;
  cast.write(kernel, groups.getInt());
  if (!isGridLoop(loops.front()) &&
      getRoom(kernel, loops.front(), target) < getPipelinedBytes(loops.front()))
    storeThroughSlots(kernel);
  unsigned nextTurn = 0;
  solving.efforts.resize(std::max(solving.efforts.size(), loops.size()));
  for (auto [index, loop] : llvm::enumerate(loops)) {
    int64_t registers = cast.getFirstComputer() ? getComputeRegisters(kernel, cast, target)
                                                : target.getEntryRegisters(groups.getInt());
    registers -= target.registers.reserve + mapping.getReserve().value_or(0);
    LoopBudget budget = {cast, groups.getInt(), registers, getRoom(kernel, loop, target),
                         getColumns(loop, target)};
    LogicalResult status = success();
    solving.efforts[index].spend([&] {
      status = solveLoop(loop, target, budget, index, index < pins.size() ? pins[index] : nullptr,
                         nextTurn, solving);
    });
    if (failed(status))
      return failure();
    if (index == 0 && cast.computers > 1) {
      unsigned last = cast.getFirstComputer();
      for (Operation &op : *loop.getBody())
        last = std::max(last, getPlace(&op).role.value_or(0));
      cast.computers = last + 1 - cast.getFirstComputer();
      cast.write(kernel, groups.getInt());
    }
  }
  return success();
}

std::unique_ptr<Pass> aref::createArefSolvePass(Solving &solving) {
  return std::make_unique<Solve>(solving);
}
