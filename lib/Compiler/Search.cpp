// Chooses among a few compiles of one variant.

#include "Variant.h"

#include "raddle/Dialect/Aref/Transforms/Schedule.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace raddle;

/// A period within this share of another is no reason to prefer it: the model is not that exact.
static constexpr double kMargin = 0.05;
/// A spill in a loop costs more than a period that is longer by this share.
static constexpr double kPriceOfSpill = 0.25;
/// What a thread keeps back from the solver, beyond its reserve, after a spill.
static constexpr unsigned kRegistersAfterSpill = 32;
/// What each thread that computes gives up, in case it is the loader that spills.
static constexpr unsigned kRegistersForLoader = 16;
/// A spill of up to this many bytes may be down to the order of the ops, so this many more
/// schedules of the same period are tried.
static constexpr int64_t kNearMissBytes = 128;
static constexpr unsigned kOtherOptima = 3;
/// A message of the assembler's says that it has serialized the dots.
static constexpr int64_t kHarmOfMessage = 2 * kNearMissBytes;
/// No schedule saves this much, so the user hears of it without waiting.
static constexpr int64_t kHopelessBytes = 1024;

static double getPeriod(const Attempt &attempt) {
  return static_cast<double>(attempt.getHottest()->solution.schedules.front().ii);
}

/// Whether the mapping asks for some schedule in particular, which only its own problem has.
static bool isParticular(const Mapping &mapping) {
  return mapping.loops.value_or("[]") != "[]" || mapping.seed;
}

/// Schedules `other`, and says whether it is solved with a period of at most `longest`, and gives
/// the same bits as `best`.
static bool canReplace(Attempt &other, const Attempt &best, double longest) {
  size_t index = best.getHottest()->index;
  return succeeded(other.schedule({{index, static_cast<int64_t>(longest)}})) &&
         other.getHottest() && other.getHottest()->index == index && getPeriod(other) <= longest &&
         other.sums == best.sums;
}

/// In bytes of spills.
static int64_t getHarm(const Attempt &attempt) {
  const Report &report = attempt.result.report;
  return report.spillBytes + kHarmOfMessage * std::ssize(report.assemblerMessages);
}

static bool isSameSchedule(const Attempt &a, const Attempt &b) {
  auto describe = [](const Attempt &attempt) {
    const aref::SolvedLoop &loop = *attempt.getHottest();
    return std::tuple(aref::getPins(loop.problem, loop.solution.schedules.front()),
                      attempt.mapping.registers, attempt.mapping.registerOperands,
                      attempt.mapping.cluster);
  };
  return describe(a) == describe(b);
}

/// Where the first schedule misses its bound, solves for other numbers of groups and of roles, and
/// with the operands of dots in shared memory.
static AttemptPtr findBestProblem(const VariantRequest &request, AttemptPtr best) {
  const Mapping asked = best->mapping;
  std::vector<Mapping> candidates;
  if (best->hasRegisterOperand && !asked.registerOperands)
    candidates.emplace_back(asked).registerOperands = false;
  // The roles that compute are those with registers for tiles.
  auto computers = llvm::count_if(best->getHottest()->problem.roles,
                                  [](const scheduling::Role &role) { return role.registers > 0; });
  if (computers > 1 && !asked.computeRoles && !asked.registers)
    candidates.emplace_back(asked).computeRoles = 3;
  for (unsigned groups : {2, 3, 1})
    if (!asked.groups && !asked.registers && groups != best->result.report.mapping.groups)
      candidates.emplace_back(asked).groups = groups;

  for (const Mapping &candidate : candidates) {
    if (getPeriod(*best) <=
        (1 + kMargin) * static_cast<double>(best->getHottest()->solution.bound.ii))
      break;
    auto other = std::make_unique<Attempt>(request, candidate);
    bool better = canReplace(*other, *best, getPeriod(*best) / (1 + kMargin));
    if (other->refuted)
      return other;
    // A role more leaves each fewer registers, and only an exact problem is held to those.
    if (better && (candidate.computeRoles == asked.computeRoles || !other->getHottest()->narrowed))
      best = std::move(other);
  }
  return best;
}

/// Mappings that pin the hottest loop to the optimal schedules after the preferred one.
static std::vector<Mapping> listOtherOptima(const VariantRequest &request, const Mapping &mapping,
                                            const aref::SolvedLoop &loop) {
  std::vector<Mapping> pinned;
  aref::LoopEffort &effort = (*request.efforts)[loop.index];
  effort.spend([&] {
    if (auto listed = llvm::expectedToOptional(
            effort.solver.solve(loop.problem, {.workLimit = mapping.work.value_or(0),
                                               .count = 1 + kOtherOptima,
                                               .seed = std::nullopt,
                                               .explains = false,
                                               .renews = false})))
      for (const scheduling::Schedule &schedule : llvm::drop_begin(listed->schedules))
        pinned.emplace_back(mapping).loops =
            llvm::formatv("[{0}]", aref::getPins(loop.problem, schedule));
  });
  return pinned;
}

/// Gives the role that computes all the registers there are, then the loader more, then tries other
/// optimal schedules, then no clusters, and then gives the solver fewer registers.
static AttemptPtr avoidSpills(const VariantRequest &request, AttemptPtr best) {
  const Target &target = request.target;
  const RegisterFile &file = target.registers;
  const Mapping asked = best->mapping;
  Mapping mapping = asked;
  size_t roles = best->result.report.roles.size();
  double longest = (1 + kPriceOfSpill) * getPeriod(*best);
  auto consider = [&](const Mapping &candidate) {
    if (!getHarm(*best) || best->refuted)
      return;
    auto other = std::make_unique<Attempt>(request, candidate);
    bool better = canReplace(*other, *best, longest) && !isSameSchedule(*other, *best) &&
                  succeeded(other->prove()) && succeeded(other->finish()) &&
                  getHarm(*other) < getHarm(*best);
    if (better || other->refuted)
      best = std::move(other);
  };

  Report::Role computer = best->result.report.roles.back();
  int64_t computing = 0, lean = 0, kept = 0;
  for (Report::Role role : best->result.report.roles) {
    bool isLean = role.registers < computer.registers;
    (isLean ? lean : computing) += role.groups;
    kept += isLean * role.groups * (role.multiplies ? file.dotBudget : file.reserve);
  }
  int64_t pool = target.getEntryRegisters(computing + lean) * (computing + lean);
  int64_t most = (pool - kept) / computing / file.step * file.step;
  if (lean && !mapping.registers && !best->threadsFetch && computer.registers < most &&
      most <= file.perThread) {
    mapping.registers = most;
    consider(mapping);
  }
  // The assembler does not say which role spills.
  if (Mapping lighter = asked; roles > 1 && !asked.registers &&
                               computer.registers < file.perThread / file.step * file.step) {
    lighter.registers = computer.registers - kRegistersForLoader;
    consider(lighter);
  }
  if (isParticular(mapping))
    return best;
  if (int64_t harm = getHarm(*best);
      harm && harm <= kNearMissBytes && !best->refuted && !best->getHottest()->narrowed) {
    std::vector<Report::Loop> searched = best->result.report.loops;
    llvm::for_each(listOtherOptima(request, mapping, *best->getHottest()), consider);
    // These pins are not the user's, so what the search proved and listed still holds.
    for (auto [loop, first] : llvm::zip(best->result.report.loops, searched))
      if (loop.origin == Report::Origin::Pinned && loop.ii == first.ii) {
        loop.origin = first.origin;
        loop.proven = first.proven;
        loop.optima = first.optima;
      }
  }
  if (Mapping alone = mapping; best->plan.clusterSize > 1 && !std::exchange(alone.cluster, 1))
    consider(alone);
  if (Mapping fewer = mapping; !std::exchange(fewer.reserve, kRegistersAfterSpill))
    consider(fewer);
  if (!mapping.registerOperands && (best->hasRegisterOperand || target.matrix.perWarp)) {
    mapping.registerOperands = false;
    consider(mapping);
  }
  return best;
}

/// The next simpler mapping after an attempt that failed, with the reason, if there is one.
static AttemptPtr retreat(const VariantRequest &request, const Mapping &asked,
                          const Attempt &failed) {
  Mapping mapping = failed.mapping;
  std::string what;
  if (failed.refuted)
    return nullptr;
  if (failed.getHottest() && !isParticular(mapping) && !mapping.solve) {
    mapping.solve = false;
    what = " runs in program order, because its solved schedule could not be built: ";
  } else if (failed.unproved && !aref::isScheduled(request.source) && !mapping.specialize &&
             !isParticular(mapping)) {
    mapping.specialize = false;
    what = " runs as one role, because the protocol of its roles was not proved: ";
  } else if (request.target.hasTensorMemory() && !mapping.registerOperands &&
             !isParticular(mapping) &&
             StringRef(failed.getError().str()).contains("shared memory")) {
    // Operands of one type take turns in a ring, which the estimate of their room leaves out.
    mapping.registerOperands = true;
    mapping.solve = asked.solve;
    return std::make_unique<Attempt>(request, mapping);
  } else {
    return nullptr;
  }
  auto next = std::make_unique<Attempt>(request, mapping);
  next->addRemark(failed.getError().getLocation(),
                  (request.general ? "the general variant" : "the kernel") + what +
                      failed.getError().str());
  return next;
}

AttemptPtr raddle::compileVariant(const VariantRequest &request, const Mapping &mapping) {
  auto attempt = std::make_unique<Attempt>(request, mapping);
  LogicalResult status = attempt->schedule();
  // The general variant is slow whatever is chosen, and is not worth a search.
  auto searches = [&] { return succeeded(status) && attempt->getHottest() && !request.general; };
  if (searches() && request.target.hasRoles() && !isParticular(attempt->mapping))
    attempt = findBestProblem(request, std::move(attempt));

  while (failed(status) || attempt->refuted || failed(attempt->prove()) ||
         failed(attempt->finish())) {
    AttemptPtr simpler = retreat(request, mapping, *attempt);
    if (!simpler) {
      attempt->publish();
      return nullptr;
    }
    attempt = std::move(simpler);
    status = attempt->schedule();
  }
  if (searches() && getHarm(*attempt) && getHarm(*attempt) <= kHopelessBytes)
    attempt = avoidSpills(request, std::move(attempt));
  attempt->publish();
  return attempt->refuted ? nullptr : std::move(attempt);
}
