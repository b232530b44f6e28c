// Reads schedules, roles and rings out of the IR, and models the cycles of loops.

#include "Describe.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/Transforms/Costs.h"
#include "raddle/Dialect/Aref/Transforms/Schedule.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

Report::Line raddle::getLine(Location loc) {
  auto place = loc->findInstanceOf<FileLineColRange>();
  return place ? Report::Line{place.getFilename().str(), place.getStartLine()} : Report::Line();
}

/// Without a solution, the period comes from the units' rates alone.
static Report::Loop describeLoop(scf::ForOp loop, const Target &target, int64_t groups) {
  Report::Loop result;
  result.line = getLine(loop.getLoc());
  aref::Cost cost;
  for (Operation &op : *loop.getBody())
    cost += aref::getCost(&op, target, groups);
  bool overlaps = true;
  loop.getBody()->walk([&](Operation *op) {
    if (auto wait = dyn_cast<WaitOp>(op))
      overlaps &= aref::getTime(wait).stage > aref::getTime(wait.getFuture().getDefiningOp()).stage;

    aref::Place place = aref::getPlace(op);
    if (!place.role || isa<tile::BroadcastOp, tile::TransposeOp, OpenOp, CloseOp>(op))
      return;
    aref::Time time = aref::getTime(loop.getBody()->findAncestorOpInBlock(*op));
    result.steps.push_back({getLine(op->getLoc()), *place.role, static_cast<unsigned>(time.stage),
                            static_cast<unsigned>(time.order), place.turn,
                            op->getName().stripDialect().str()});
  });
  llvm::stable_sort(result.steps, [](const auto &a, const auto &b) { return a.order < b.order; });

  // The units work side by side if dots stay in flight, or if groups take turns.
  overlaps |= !aref::getSections(*loop.getBody()).empty();
  result.proven = result.lowerBound = groups * cost.getBusy();
  result.limit = aref::kUnitNames[llvm::to_underlying(cost.getUnit())];
  for (auto [name, cycles] : llvm::zip(aref::kUnitNames, cost.cycles))
    if (cycles)
      result.units.push_back({name.str(), groups * cycles});
  result.ii = overlaps ? result.lowerBound : groups * llvm::sum_of(cost.cycles, int64_t{0});
  return result;
}

static void addTimeline(const aref::SolvedLoop &solved, Report::Loop &loop) {
  const scheduling::Problem &problem = solved.problem;
  const scheduling::Schedule &schedule = solved.solution.schedules.front();
  std::vector<int64_t> latencies(problem.steps.size()), busy(problem.units.size());
  for (const scheduling::Dependence &dependence : problem.dependences)
    latencies[dependence.from] = std::max(latencies[dependence.from], dependence.latency);
  int64_t origin = INT64_MAX;
  for (const scheduling::Schedule::Place &place : schedule.places)
    if (problem.roles[place.role].stages)
      origin = std::min(origin, place.starts.front());

  // With one role, streams start by a rule, and the model's times for them mean nothing.
  unsigned first = !solved.hasLoader;
  for (unsigned role = first; role < problem.roles.size(); ++role)
    for (unsigned index : scheduling::getOrder(schedule, role)) {
      const scheduling::Step &step = problem.steps[index];
      const scheduling::Schedule::Place &place = schedule.places[index];
      for (auto [group, start] : llvm::enumerate(place.starts)) {
        loop.timeline.push_back({step.name, step.unit ? problem.units[*step.unit] : "",
                                 getLine(solved.locations[index]), role - first,
                                 static_cast<int64_t>(group), place.stage, start - origin,
                                 step.busy, step.hold, latencies[index]});
        if (step.unit)
          busy[*step.unit] += step.busy;
      }
    }
  loop.units.clear();
  for (auto [name, cycles] : llvm::zip(problem.units, busy))
    if (cycles)
      loop.units.push_back({name, cycles});
}

static void addSolution(const aref::SolvedLoop &solved, bool seeded, Report::Loop &loop) {
  loop.ii = solved.solution.schedules.front().ii;
  loop.lowerBound = solved.solution.bound.ii;
  loop.limit = solved.solution.bound.limit;
  // What is proved under pins says nothing of the schedules without them.
  bool pinned = solved.pinned;
  loop.proven = pinned ? loop.lowerBound : solved.solution.proven;
  loop.origin = pinned                                     ? Report::Origin::Pinned
                : seeded                                   ? Report::Origin::Seeded
                : solved.narrowed && loop.ii > loop.proven ? Report::Origin::Narrowed
                : loop.ii > loop.proven                    ? Report::Origin::WorkLimit
                                                           : Report::Origin::Solved;
  addTimeline(solved, loop);
}

/// The mapping's `loops` that pin the schedules taken, but for schedule `which` of `varied`.
static std::string pinLoops(ArrayRef<aref::SolvedLoop> solved, const aref::SolvedLoop *varied,
                            size_t which) {
  std::vector<llvm::json::Value> loops(solved.back().index + 1, nullptr);
  for (const aref::SolvedLoop &loop : solved)
    loops[loop.index] =
        aref::getPins(loop.problem, loop.solution.schedules[&loop == varied ? which : 0]);
  return llvm::formatv("{0}", llvm::json::Value(loops));
}

std::vector<size_t> raddle::describeLoops(func::FuncOp kernel, const Target &target,
                                          ArrayRef<aref::SolvedLoop> solved, Report &report) {
  // These only steer the search, whose outcome the mapping pins.
  Mapping &mapping = report.mapping;
  bool lists = std::exchange(mapping.optima, std::nullopt).has_value();
  bool seeded = std::exchange(mapping.seed, std::nullopt).has_value();
  std::optional<unsigned> work = std::exchange(mapping.work, std::nullopt);
  mapping.loops = solved.empty() ? std::nullopt : std::optional(pinLoops(solved, nullptr, 0));

  SetVector<Operation *> loops;
  kernel.walk([&](Operation *op) {
    if (auto loop = op->getParentOfType<scf::ForOp>(); loop && isMatrixDot(op))
      loops.insert(loop);
  });
  std::vector<size_t> places(solved.size());
  for (Operation *loop : loops) {
    Report::Loop &described = report.loops.emplace_back(
        describeLoop(cast<scf::ForOp>(loop), target, mapping.groups.value_or(1)));
    const auto *found =
        llvm::find_if(solved, [&](const auto &entry) { return entry.loop == loop; });
    if (found == solved.end()) {
      // With more work, the solver might schedule this loop.
      mapping.work = work;
      continue;
    }
    places[found - solved.begin()] = report.loops.size() - 1;
    addSolution(*found, seeded, described);
    for (size_t which = 0; lists && which < found->solution.schedules.size(); ++which)
      described.optima.emplace_back(mapping).loops = pinLoops(solved, found, which);
  }
  return places;
}

void raddle::describeSource(func::FuncOp kernel, Report &report) {
  report.kernel = kernel.getName();
  report.line = getLine(kernel.getLoc());
  kernel.walk([&](Operation *op) {
    op->getLoc()->walk([&](Location part) {
      if (auto place = dyn_cast<FileLineColRange>(part); place && place.getStartLine())
        report.lines.insert(getLine(place));
      return WalkResult::advance();
    });
  });
}

/// Whether `role` has fetches, and neither has a dot nor reads a ring.
static bool onlyLoads(func::FuncOp kernel, unsigned role) {
  bool fetches = false, works = false;
  kernel.walk([&](aref::ParallelOp parallel) {
    parallel.getBodies()[role].walk([&](Operation *op) {
      fetches |= isa<FetchOp>(op);
      works |= isa<MmaOp, aref::GetOp>(op);
    });
  });
  return fetches && !works;
}

static std::vector<std::string> describeTiles(aref::RingType ring) {
  std::vector<std::string> tiles;
  for (Type type : ring.getPayload()) {
    llvm::raw_string_ostream out(tiles.emplace_back());
    if (auto tile = dyn_cast<ShapedType>(type))
      for (int64_t extent : tile.getShape())
        out << extent << 'x';
    out << getElementTypeOrSelf(type);
  }
  return tiles;
}

void raddle::describeRoles(func::FuncOp kernel, const Target &target, Report &report) {
  report.sharedLimit = target.sharedBytes;
  report.registerLimit = target.registers.perProcessor;
  SmallVector<aref::RoleAttr> roles = aref::getRoles(kernel);
  int64_t groups = 0;
  for (aref::RoleAttr role : roles)
    groups += role.getGroups();
  auto parallel = *kernel.getOps<aref::ParallelOp>().begin();
  for (auto [index, role] : llvm::enumerate(roles))
    report.roles.push_back({role.getGroups(),
                            role.getRegisters().value_or(target.getEntryRegisters(groups)),
                            roles.size() > 1 && onlyLoads(kernel, index),
                            aref::onlyMultiplies(parallel.getBodies()[index])});

  for (aref::CreateOp ring : kernel.getOps<aref::CreateOp>()) {
    int64_t depth = ring.getDepthAttr().getInt();
    report.rings.push_back(
        {getLine(ring.getLoc()), ring.getProducerAttr().getInt(), ring.getConsumers().vec(), depth,
         depth * aref::getSlotBytes(ring.getType()), ring.getMulticast(),
         describeTiles(ring.getType()), depth * aref::getSlotColumns(ring.getType(), target)});
  }

  if (auto chosen = kernel->getAttrOfType<IntegerAttr>(kGroupsAttr))
    report.mapping.groups = chosen.getInt();
  report.mapping.cluster = getClusterSize(kernel);
  report.paired = isPaired(kernel);
  report.mapping.specialize = roles.size() > 1;
  kernel.walk([&](GridStrideOp share) { report.mapping.persistent = share.getPersistent(); });
}
