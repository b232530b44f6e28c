// Writes the rules of Problem.h as clauses. The closure of the constraints that involve no choice
// decides most atoms, and bounds the laps.

#include "Encoding.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace raddle::scheduling;
using llvm::ArrayRef;

/// The same laps, from the second run to the first. No two such runs start together.
static Ladder reverse(const Ladder &ladder) {
  Ladder result{-1 - ladder.high(), {}};
  for (Literal rung : llvm::reverse(ladder.rungs))
    result.rungs.push_back(!rung);
  return result;
}

static bool isAsynchronous(const Step &step) { return step.unit && step.busy > step.hold; }

Encoding::Encoding(const Problem &problem, int64_t ii, Engine &engine)
    : problem(problem), ii(ii), engine(engine), runs(problem), teams(problem), nodes(runs.nodes()) {
  for (const Role &role : problem.roles) {
    heads.push_back(nodes);
    nodes += role.stages ? role.groups : 0;
  }
  if (!teams.haveRoles())
    return;
  engine.reset(nodes);
  encodeRoles();
  std::vector<Edge> edges = getCertainEdges();
  if (!close(edges))
    return;
  for (const Edge &edge : edges)
    if (int64_t gap = edge.cycles + edge.periods * ii;
        edge.from != edge.to && gap == getLeast(edge.from, edge.to))
      engine.addClause(engine.makeAtom(edge.from, edge.to, gap));
  encodeStages();
  encodeOrders();
  encodeUnits();
  encodeDependences();
  encodeMemories();
  if (room >= 0)
    encodeRegisters();
  complete = room >= 0 ? Answer::Yes : Answer::Unknown;
}

void Encoding::addClause(ArrayRef<Literal> literals) {
  if (llvm::is_contained(literals, always))
    return;
  llvm::SmallVector<Literal> open(literals);
  llvm::erase(open, never);
  engine.addClause(open);
}

void Encoding::addAtMost(Literal condition, ArrayRef<Term> terms, int64_t limit) {
  for (const Term &term : terms)
    if (term.literal == always)
      limit -= term.weight;
  if (limit < 0)
    return addClause(!condition);
  std::vector<Term> open;
  int64_t total = 0;
  for (const Term &term : terms) {
    if (term.literal == always || term.literal == never || !term.weight)
      continue;
    open.push_back(term);
    total += term.weight;
  }
  if (total <= limit)
    return;
  if (condition == always)
    return engine.addAtMost(open, limit);
  open.push_back({condition, total - limit});
  engine.addAtMost(open, total);
}

Literal Encoding::makeAtom(const Edge &edge) {
  int64_t gap = edge.cycles + edge.periods * ii;
  if (getLeast(edge.from, edge.to) >= gap)
    return always;
  if (-getLeast(edge.to, edge.from) < gap)
    return never;
  auto [entry, isNew] = atoms.try_emplace({edge.from, edge.to, gap});
  if (isNew)
    entry->second = engine.makeAtom(edge.from, edge.to, gap);
  return entry->second;
}

void Encoding::require(Literal condition, unsigned from, unsigned to, bool joint, int64_t cycles,
                       int64_t periods) {
  if (condition == never)
    return;
  std::vector<Edge> edges;
  appendEdges(edges, runs, from, to, joint, cycles, periods);
  for (const Edge &edge : edges)
    addClause({!condition, makeAtom(edge)});
}

Literal Encoding::wantAll(ArrayRef<Literal> literals) {
  if (llvm::is_contained(literals, never))
    return never;
  llvm::SmallVector<Literal> open(literals);
  llvm::erase(open, always);
  if (open.size() <= 1)
    return open.empty() ? always : open[0];
  Literal all = engine.makeBoolean();
  for (Literal literal : open)
    addClause({!all, literal});
  return all;
}

void Encoding::encodeRoles() {
  std::vector<std::vector<Literal>> ofTeam;
  for (ArrayRef<unsigned> candidates : teams.roles) {
    std::vector<Literal> &own = ofTeam.emplace_back(problem.roles.size(), never);
    for (auto [index, role] : llvm::enumerate(candidates)) {
      own[role] = candidates.size() == 1 ? always : majorChoices.emplace_back(engine.makeBoolean());
      for (unsigned other : candidates.take_front(index))
        addClause({!own[role], !own[other]});
    }
    addClause(own);
  }
  for (unsigned step = 0; step < problem.steps.size(); ++step)
    roles.push_back(ofTeam[teams.ofStep[step]]);
}

Literal Encoding::shareRole(unsigned a, unsigned b) {
  if (teams.ofStep[a] == teams.ofStep[b])
    return always;
  auto [entry, isNew] = shared.try_emplace(std::minmax({teams.ofStep[a], teams.ofStep[b]}), never);
  Literal &same = entry->second;
  if (!isNew)
    return same;
  for (auto [first, second] : llvm::zip(roles[a], roles[b])) {
    if (first == always && second == always)
      return same = always;
    if (first != never && second != never && same == never)
      same = first == always ? second : second == always ? first : engine.makeBoolean();
  }
  if (same == never)
    return same;
  for (auto [first, second] : llvm::zip(roles[a], roles[b])) {
    addClause({!first, !second, same});
    addClause({!first, second, !same});
  }
  return same;
}

bool Encoding::hasStages(unsigned step) const {
  return llvm::any_of(teams.roles[teams.ofStep[step]],
                      [&](unsigned role) { return problem.roles[role].stages.has_value(); });
}

/// The most stages that the step's role can have, if all that it may have are limited.
std::optional<int64_t> Encoding::getMaxStages(unsigned step) const {
  int64_t most = 1;
  for (unsigned role : teams.roles[teams.ofStep[step]]) {
    if (!problem.roles[role].stages)
      return std::nullopt;
    most = std::max(most, *problem.roles[role].stages);
  }
  return most;
}

void Encoding::noteChoices(unsigned a, unsigned b, const Ladder &ladder) {
  bool major = isAsynchronous(problem.steps[a]) && isAsynchronous(problem.steps[b]);
  if (hasStages(a) && hasStages(b))
    llvm::append_range(major ? majorChoices : minorChoices, ladder.rungs);
}

// A role with stages, or a step of one without, can move by whole periods and leave every order as
// it is. So in some schedule each is at most a period later than the others force it to be.
int64_t Encoding::getHorizon() const {
  int64_t horizon = getCeiling(problem) + ii, pinned = 0;
  for (const Role &role : problem.roles)
    horizon += role.stages ? (*role.stages + 2) * ii : 0;
  for (const Step &step : problem.steps) {
    if (llvm::any_of(step.roles, [&](unsigned role) { return !problem.roles[role].stages; }))
      horizon += 2 * ii;
    for (int64_t start : step.pins.starts)
      pinned = std::max(pinned, start);
  }
  for (const Value &value : problem.values)
    for (const Value::Use &use : value.uses)
      horizon += std::max<int64_t>(use.distance - 1, 0) * ii;
  return horizon + pinned;
}

int64_t Encoding::getMaxDepth(const Value &value) const {
  int64_t spare = value.inTensorMemory ? problem.tensorBytes : problem.sharedBytes;
  for (const Value &ring : problem.values)
    if (ring.inTensorMemory == value.inTensorMemory)
      spare -= ring.bytes * ring.depth.value_or(1);
  return value.depth.value_or(1 + std::max<int64_t>(spare, 0) / value.bytes);
}

std::vector<Edge> Encoding::getCertainEdges() {
  std::vector<Edge> edges = getFixedEdges(problem, runs);
  int64_t horizon = getHorizon();
  for (unsigned node = 1; node < nodes; ++node) {
    edges.push_back({0, node, 0, node < runs.nodes() ? 0 : -1});
    edges.push_back({node, 0, -horizon, 0});
  }
  for (auto [index, step] : llvm::enumerate(problem.steps)) {
    unsigned first = runs.first(index), last = runs.last(index);
    edges.push_back({first, first, step.hold, -1});
    if (step.unit) {
      for (unsigned run = first; run < last; ++run)
        edges.push_back({run, run + 1, step.busy, 0});
      edges.push_back({last, first, step.busy, -1});
    }
    for (unsigned role : step.roles) {
      std::optional<int64_t> count = problem.roles[role].stages;
      if (inRole(index, role) != always || !count)
        continue;
      for (unsigned group = 0; group < runs.groups(index); ++group) {
        edges.push_back({getHead(role, group), first + group, 0, step.pins.stage.value_or(0)});
        edges.push_back({first + group, getHead(role, group), step.hold,
                         -1 - step.pins.stage.value_or(*count - 1)});
      }
    }
    // Without a fixed role there is no head to tie a team's steps together.
    if (std::optional<int64_t> count = getMaxStages(index);
        count && teams.roles[teams.ofStep[index]].size() > 1)
      for (unsigned other = 0; other < problem.steps.size(); ++other)
        if (teams.ofStep[other] == teams.ofStep[index])
          appendEdges(edges, runs, index, other, false, step.hold, -*count);
  }
  for (const Dependence &dependence : problem.dependences) {
    unsigned from = dependence.from, to = dependence.to;
    Literal same = shareRole(from, to);
    appendEdges(edges, runs, from, to, dependence.joint || same == never,
                dependence.latency + (same == never ? dependence.crossing.value_or(0) : 0),
                -dependence.distance);
    if (same == always && from != to)
      appendEdges(edges, runs, from, to, false, problem.steps[from].hold, -dependence.distance);
    if (dependence.sameStage && getMaxStages(from))
      appendEdges(edges, runs, to, from, false, problem.steps[to].hold, -1);
  }
  for (const Value &value : problem.values) {
    for (const Value::Use &use : value.uses) {
      Literal same = shareRole(use.step, value.producer);
      if (value.bytes)
        appendEdges(edges, runs, use.step, value.producer, true, use.duration,
                    use.distance - std::min(getMaxDepth(value), horizon / ii * 2 + use.distance));
      else
        appendEdges(edges, runs, use.step, value.producer, same == never, 0, use.distance - 1);
    }
  }
  return edges;
}

bool Encoding::close(ArrayRef<Edge> edges) {
  if (!findTimes(nodes, edges, ii))
    return false;
  least.assign(size_t(nodes) * nodes, INT64_MIN / 4);
  for (unsigned node = 0; node < nodes; ++node)
    getLeast(node, node) = 0;
  for (const Edge &edge : edges)
    getLeast(edge.from, edge.to) =
        std::max(getLeast(edge.from, edge.to), edge.cycles + edge.periods * ii);
  for (unsigned via = 0; via < nodes; ++via)
    for (unsigned from = 0; from < nodes; ++from)
      for (unsigned to = 0; to < nodes; ++to)
        getLeast(from, to) = std::max(getLeast(from, to), getLeast(from, via) + getLeast(via, to));
  return true;
}

/// Under the condition, the two runs of each pair do not overlap, and all pairs have the same laps,
/// from `low` to `high`.
Ladder Encoding::separate(Literal condition, Pairs pairs, int64_t firstCycles, int64_t secondCycles,
                          int64_t low, int64_t high) {
  for (auto [a, b] : pairs) {
    low = std::max(low, llvm::divideCeilSigned(getLeast(a, b) + secondCycles, ii) - 1);
    high = std::min(high, llvm::divideFloorSigned(-getLeast(b, a) - firstCycles, ii));
  }
  Ladder ladder{low, {}};
  if (low > high) {
    addClause(!condition);
    return ladder;
  }
  room -= 2 * (high - low) * pairs.size();
  if (room < 0)
    return ladder;
  for (int64_t lap = low; lap < high; ++lap) {
    ladder.rungs.push_back(engine.makeBoolean());
    addClause({!ladder.rungs.back(), ladder.atLeast(lap)});
  }
  for (int64_t lap = low; lap <= high; ++lap) {
    for (auto [a, b] : pairs) {
      addClause({!condition, !ladder.atLeast(lap), makeAtom({a, b, firstCycles, lap})});
      addClause({!condition, ladder.atLeast(lap + 1), makeAtom({b, a, secondCycles, -lap - 1})});
    }
  }
  // Without the condition there is no choice, which would count as another schedule.
  addClause({condition, !ladder.atLeast(low + 1)});
  return ladder;
}

void Encoding::encodeStages() {
  stages.assign(problem.steps.size(), std::vector<Ladder>(problem.roles.size()));
  for (auto [role, limits] : llvm::enumerate(problem.roles)) {
    std::vector<Literal> firsts{wantUnused(role)};
    for (auto [index, step] : llvm::enumerate(problem.steps)) {
      Literal here = inRole(index, role);
      if (here == never)
        continue;
      Ladder &stage = stages[index][role];
      if (limits.stages) {
        std::vector<std::pair<unsigned, unsigned>> pairs;
        for (unsigned group = 0; group < limits.groups; ++group)
          pairs.emplace_back(getHead(role, group), runs.get(index, group));
        stage = separate(here, pairs, 0, step.hold, 0, *limits.stages - 1);
        llvm::append_range(minorChoices, stage.rungs);
      }
      addClause({!here, stage.atLeast(step.pins.stage.value_or(0))});

      if (step.pins.stage)
        addClause({!here, !stage.atLeast(*step.pins.stage + 1)});
      firsts.push_back(wantAll({here, !stage.atLeast(1)}));
    }
    addClause(firsts);
  }
}

void Encoding::encodeOrders() {
  for (unsigned b = 0; b < problem.steps.size(); ++b) {
    for (unsigned a = 0; a < b; ++a) {
      Literal same = shareRole(a, b);
      if (same == never)
        continue;
      std::vector<std::pair<unsigned, unsigned>> pairs;
      for (unsigned group = 0; group < runs.groups(a); ++group)
        pairs.emplace_back(runs.get(a, group), runs.get(b, group));
      const Step &first = problem.steps[a], &second = problem.steps[b];
      bool oneUnit = first.unit && first.unit == second.unit && first.busy && second.busy;
      int64_t reach = getMaxStages(a).value_or(INT64_MAX);
      const Ladder &ladder = laps[{a, b}] =
          separate(same, pairs, std::max(first.hold, oneUnit ? first.busy : 0),
                   std::max(second.hold, oneUnit ? second.busy : 0), -reach, reach - 1);
      noteChoices(a, b, ladder);
    }
  }
}

Ladder Encoding::getLaps(unsigned from, unsigned to) const {
  if (from == to)
    return {};
  const Ladder &ladder = laps.at(std::minmax(from, to));
  return from < to ? ladder : reverse(ladder);
}

// Rotation keeps one step's runs apart, and a role's order those of one group.
void Encoding::encodeUnits() {
  for (auto [b, second] : llvm::enumerate(problem.steps)) {
    for (auto [a, first] : llvm::enumerate(ArrayRef(problem.steps).take_front(b))) {
      if (!first.unit || first.unit != second.unit || !first.busy || !second.busy)
        continue;
      for (unsigned g = 0; g < runs.groups(a); ++g) {
        for (unsigned h = 0; h < runs.groups(b); ++h) {
          Literal needed = g == h ? !shareRole(a, b) : always;
          if (needed == never)
            continue;
          Ladder ladder =
              separate(needed, std::pair(runs.get(a, g), runs.get(b, h)), first.busy, second.busy);
          noteChoices(a, b, ladder);
        }
      }
    }
  }
}

void Encoding::encodeDependences() {
  for (const Dependence &dependence : problem.dependences) {
    unsigned from = dependence.from, to = dependence.to;
    Literal same = shareRole(from, to);
    if (dependence.crossing)
      require(!same, from, to, true, dependence.latency + *dependence.crossing,
              -dependence.distance);
    if (!dependence.sameStage)
      continue;
    for (auto [role, limits] : llvm::enumerate(problem.roles)) {
      for (int64_t stage = 1; stage < limits.stages.value_or(1); ++stage) {
        Literal a = stages[from][role].atLeast(stage), b = stages[to][role].atLeast(stage);
        addClause({!inRole(from, role), !a, b});
        addClause({!inRole(from, role), a, !b});
      }
    }
  }
}

void Encoding::encodeRegisters() {
  std::vector<bool> produces(problem.steps.size());
  for (const Value &value : problem.values) {
    if (value.registers)
      produces[value.producer] = true;
    if (!value.bytes)
      for (const Value::Use &use : value.uses)
        require(!shareRole(use.step, value.producer), use.step, value.producer, true, 0,
                use.distance - 1);
  }

  pressures.resize(problem.roles.size());
  for (auto [role, limits] : llvm::enumerate(problem.roles)) {
    std::vector<Term> resident;
    for (auto [index, step] : llvm::enumerate(problem.steps))
      resident.push_back({inRole(index, role), step.resident});
    pressures[role].push_back(resident);
    for (unsigned step = 0; step < problem.steps.size(); ++step) {
      Literal here = inRole(step, role);
      if (here == never || !produces[step])
        continue;
      std::vector<Term> &terms = pressures[role].emplace_back(resident);
      for (const Value &value : problem.values) {
        Literal made = inRole(value.producer, role);
        if (made == never || !value.registers)
          continue;
        if (value.producer == step) {
          terms.push_back({here, value.registers});
          continue;
        }
        // It is live if some iteration has made it and that iteration's use has not yet started.
        Literal live = engine.makeBoolean();
        terms.push_back({live, value.registers});
        Ladder sinceMade = getLaps(value.producer, step);
        for (const Value::Use &use : value.uses) {
          Literal used = inRole(use.step, role);
          if (used == never)
            continue;
          Ladder sinceUsed = getLaps(use.step, step);
          for (int64_t lap = sinceMade.low; lap <= sinceMade.high(); ++lap)
            addClause({!here, !made, !used, !sinceMade.atLeast(lap),
                       sinceUsed.atLeast(lap + use.distance), live});
        }
      }
    }
    for (ArrayRef<Term> terms : pressures[role])
      addAtMost(always, terms, limits.registers);
  }
}

void Encoding::encodeMemories() {
  std::vector<Term> shared, tensor;
  for (const Dependence &dependence : problem.dependences)
    shared.push_back({!shareRole(dependence.from, dependence.to), dependence.crossingBytes});
  for (const Value &value : problem.values) {
    std::vector<Term> &terms = value.inTensorMemory ? tensor : shared;
    Ladder &depth = depths.emplace_back();
    if (!value.bytes)
      continue;
    depth.low = value.depth.value_or(1);
    terms.push_back({always, value.bytes * depth.low});
    for (int64_t slots = depth.low, most = getMaxDepth(value); slots < most && --room >= 0;
         ++slots) {
      std::vector<Literal> fits;
      for (const Value::Use &use : value.uses)
        fits.push_back(makeAtom(
            {runs.last(use.step), runs.first(value.producer), use.duration, use.distance - slots}));
      if (llvm::count(fits, always) == std::ssize(fits))
        break;
      Literal more = engine.makeBoolean();
      for (Literal fit : fits)
        addClause({more, fit});
      addClause({!more, depth.atLeast(slots)});
      depth.rungs.push_back(more);
      terms.push_back({more, value.bytes});
    }
  }
  addAtMost(always, shared, problem.sharedBytes);
  if (!tensor.empty())
    addAtMost(always, tensor, problem.tensorBytes);
}

Literal Encoding::wantSlack(const Dependence &dependence, int64_t cycles) {
  Literal want = engine.makeBoolean();
  int64_t latency = dependence.latency + cycles;
  require(want, dependence.from, dependence.to, dependence.joint, latency, -dependence.distance);
  Literal same = shareRole(dependence.from, dependence.to);
  if (same != always)
    addClause({!want, same,
               makeAtom({runs.last(dependence.from), runs.first(dependence.to),
                         latency + dependence.crossing.value_or(0), -dependence.distance})});
  return want;
}

Literal Encoding::wantUnused(unsigned role) {
  std::vector<Literal> elsewhere;
  for (ArrayRef<Literal> own : roles)
    elsewhere.push_back(!own[role]);
  return wantAll(elsewhere);
}

Literal Encoding::wantStageBelow(unsigned step, int64_t stage) {
  Literal want = engine.makeBoolean();
  for (auto [here, ladder] : llvm::zip(roles[step], stages[step]))
    addClause({!want, !here, !ladder.atLeast(stage)});
  return want;
}

Literal Encoding::wantRegisters(unsigned role, int64_t limit) {
  Literal want = engine.makeBoolean();
  for (ArrayRef<Term> terms : pressures[role])
    addAtMost(want, terms, limit);
  return want;
}

Literal Encoding::wantBetween(std::optional<unsigned> first, unsigned other, unsigned step) {
  Literal same = shareRole(other, step);
  if (same == never || (first && shareRole(other, *first) == never))
    return never;
  Literal want = engine.makeBoolean();
  addClause({!want, same});
  Ladder toStep = getLaps(other, step);
  for (unsigned role : problem.steps[step].roles) {
    Ladder toFirst = first ? getLaps(other, *first) : reverse(stages[other][role]);
    for (int64_t lap = toFirst.low; lap <= toFirst.high(); ++lap) {
      if (first) {
        addClause({!want, !toFirst.atLeast(lap), toStep.atLeast(lap + 1)});
        continue;
      }
      const Ladder &stage = stages[step][role];
      for (int64_t own = stage.low; own <= stage.high(); ++own)
        addClause({!want, !inRole(step, role), !toFirst.atLeast(lap), !stage.atLeast(own),
                   toStep.atLeast(lap + own + 1)});
    }
  }
  return want;
}

Schedule Encoding::read() const {
  Schedule schedule;
  schedule.ii = ii;
  int64_t zero = engine.getInteger(0);
  for (auto [index, step] : llvm::enumerate(problem.steps)) {
    Schedule::Place &place = schedule.places.emplace_back();
    for (unsigned role : step.roles)
      if (engine.getValue(inRole(index, role)))
        place.role = role;
    const Ladder &stage = stages[index][place.role];
    for (place.stage = stage.low; engine.getValue(stage.atLeast(place.stage + 1));)
      ++place.stage;
    for (unsigned group = 0; group < runs.groups(index); ++group)
      place.starts.push_back(engine.getInteger(runs.get(index, group)) - zero);
  }
  fitRings(problem, schedule);
  return schedule;
}
