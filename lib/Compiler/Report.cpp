// A report as JSON and as text.

#include "raddle/Compiler/Report.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

#include <array>

using namespace llvm;
using namespace raddle;

template <typename Range, typename Function>
static json::Array toArray(const Range &range, Function convert) {
  json::Array array;
  for (const auto &element : range)
    array.push_back(convert(element));
  return array;
}

static json::Object at(const Report::Line &line, json::Object object) {
  object["file"] = json::fixUTF8(line.file);
  object["line"] = line.number;
  return object;
}

static json::Value stepToJSON(const Report::Step &step) {
  json::Object object{
      {"op", step.name}, {"role", step.role}, {"stage", step.stage}, {"order", step.order}};
  if (step.turn)
    object["turn"] = *step.turn;
  return at(step.line, std::move(object));
}

static json::Value runToJSON(const Report::Run &run) {
  return at(run.line, json::Object{{"step", run.step},
                                   {"unit", run.unit},
                                   {"role", run.role},
                                   {"group", run.group},
                                   {"stage", run.stage},
                                   {"start", run.start},
                                   {"busy", run.busy},
                                   {"hold", run.hold},
                                   {"latency", run.latency}});
}

static json::Value loopToJSON(const Report::Loop &loop) {
  static constexpr std::array kOrigins = {"unsolved", "solved", "work_limit",
                                          "pinned",   "seeded", "narrowed"};
  json::Object units;
  for (const Report::Unit &unit : loop.units)
    units[unit.name] = unit.busy;
  return at(
      loop.line,
      json::Object{{"ii", loop.ii},
                   {"lower_bound", loop.lowerBound},
                   {"limit", loop.limit},
                   {"optimal", loop.origin != Report::Origin::Unsolved && loop.ii == loop.proven},
                   {"gap", loop.ii - loop.proven},
                   {"origin", kOrigins[to_underlying(loop.origin)]},
                   {"solver_seconds", loop.solverSeconds},
                   {"units", std::move(units)},
                   {"steps", toArray(loop.steps, stepToJSON)},
                   {"timeline", toArray(loop.timeline, runToJSON)},
                   {"optima", toArray(loop.optima, [](const Mapping &m) { return m.toJSON(); })}});
}

static json::Value fallbackToJSON(const Report::Fallback &fallback) {
  return at(fallback.line, json::Object{{"reason", json::fixUTF8(fallback.reason)}});
}

static json::Value findingToJSON(const Report::Finding &finding) {
  return at(finding.line, json::Object{{"kind", finding.kind},
                                       {"message", json::fixUTF8(finding.message)},
                                       {"remedy", finding.remedy},
                                       {"size", finding.size},
                                       {"unit", finding.unit},
                                       {"basis", finding.isModelled ? "modelled" : "counted"}});
}

static json::Value roleToJSON(const Report::Role &role) {
  return json::Object{{"groups", role.groups}, {"registers", role.registers}};
}

static json::Value ringToJSON(const Report::Ring &ring) {
  return at(ring.line, json::Object{{"producer", ring.producer},
                                    {"consumers", ring.consumers},
                                    {"depth", ring.depth},
                                    {"bytes", ring.bytes},
                                    {"columns", ring.columns},
                                    {"multicast", ring.multicast},
                                    {"tiles", ring.tiles}});
}

json::Value Report::toJSON() const {
  return at(line, json::Object{{"kernel", json::fixUTF8(kernel)},
                               {"target", target},
                               {"mapping", mapping.toJSON()},
                               {"paired", paired},
                               {"threads", threads},
                               {"shared_bytes", sharedBytes},
                               {"registers", registers},
                               {"spill_bytes", spillBytes},
                               {"assembler_messages", assemblerMessages},
                               {"fallbacks", toArray(fallbacks, fallbackToJSON)},
                               {"findings", toArray(getFindings(), findingToJSON)},
                               {"roles", toArray(roles, roleToJSON)},
                               {"rings", toArray(rings, ringToJSON)},
                               {"loops", toArray(loops, loopToJSON)}});
}

std::string Report::Loop::describeLimit() const {
  if (limit == "recurrence")
    return "a chain of dependences from one iteration to the next";
  if (limit == "shared_memory")
    return "the bandwidth of shared memory";
  if (any_of(units, [&](const Unit &unit) { return unit.name == limit; }))
    return "the " + limit + " unit";
  return "what one warp group must issue";
}

std::string Report::Loop::describeGap() const {
  if (origin == Origin::Unsolved)
    return "not solved: its order is the program's, or is written in the source";
  if (ii == lowerBound)
    return "optimal in the model: it meets the bound";
  if (ii == proven)
    return "optimal in the model: the solver proved that no schedule is nearer the bound";
  return formatv("at most {0} cycles ({1:P1}) above the optimum, because {2}", ii - proven,
                 static_cast<double>(ii - proven) / static_cast<double>(proven),
                 origin == Origin::Pinned   ? "the mapping pins the schedule"
                 : origin == Origin::Seeded ? "the mapping's seed picked the schedule"
                 : origin == Origin::Narrowed
                     ? "the solver was given merged steps or fewer registers"
                     : "the solver reached its work limit");
}

std::vector<ArrayRef<Report::Run>> Report::Loop::getRunsByStep() const {
  std::vector<ArrayRef<Run>> result;
  for (ArrayRef<Run> rest = timeline; !rest.empty(); rest = rest.drop_front(result.back().size()))
    result.push_back(rest.take_while([&](const Run &run) { return run.step == rest[0].step; }));
  return result;
}

std::string Report::describe(const Line &place) const {
  if (place.file == line.file || !place.number)
    return utostr(place.number);
  return formatv("{0}:{1}", sys::path::filename(place.file), place.number);
}

std::string Report::describeGrid() const {
  return formatv("{0}, clusters of {1}{2}",
                 mapping.persistent.value_or(false) ? "persistent" : "a block for each tile",
                 mapping.cluster.value_or(1), paired ? " that multiply as one" : "");
}

static void explainLoop(const Report &report, const Report::Loop &loop, raw_ostream &out) {
  out << formatv("\nloop at line {0}: {1} cycles an iteration, lower bound {2} (modelled)\n",
                 report.describe(loop.line), loop.ii, loop.lowerBound)
      << "  " << loop.describeGap() << "\n  limit: " << loop.describeLimit() << "\n  busy: ";
  interleaveComma(loop.units, out, [&](const Report::Unit &unit) {
    out << formatv("{0} {1}%", unit.name, divideNearest(100 * unit.busy, loop.ii));
  });
  out << '\n';

  if (loop.timeline.empty()) {
    out << "  role  stage  line  op\n";
    for (const Report::Step &step : loop.steps)
      out << formatv("  {0,4}  {1,5}  {2,4}  {3}{4}\n", step.role, step.stage,
                     report.describe(step.line), step.name,
                     step.turn ? ", in turn " + utostr(*step.turn) : "");
    return;
  }
  out << "  role  stage  line  step          unit            cycles  start in each group\n";
  for (ArrayRef<Report::Run> runs : loop.getRunsByStep()) {
    const Report::Run &run = runs.front();
    out << formatv("  {0,4}  {1,5}  {2,4}  {3,-12}  {4,-14}  {5,6} ", run.role, run.stage,
                   report.describe(run.line), run.step, run.unit, run.busy ? itostr(run.busy) : "");
    for (const Report::Run &each : runs)
      out << formatv("{0,6}", each.start);
    out << '\n';
  }
  for (const Report::Step &step : loop.steps)
    if (step.turn)
      out << formatv("  the groups rotate through the {0} at line {1}, in turn {2}\n", step.name,
                     report.describe(step.line), *step.turn);
}

std::string Report::toText() const {
  std::string text;
  raw_string_ostream out(text);
  out << formatv("{0} on {1}: {2} threads, {3} of {4} bytes of shared memory", kernel, target,
                 threads, sharedBytes, sharedLimit);
  if (registers)
    out << formatv(", {0} registers at entry, {1} bytes spilled", registers, spillBytes);
  out << "\ngrid: " << describeGrid() << "\n\n";

  for (auto [index, role] : enumerate(roles))
    out << formatv("role {0}: {1} warp group{2}, {3} registers{4}\n", index, role.groups,
                   role.groups == 1 ? "" : "s", role.registers,
                   role.loads        ? ", only loads"
                   : role.multiplies ? ", only starts dots"
                                     : "");
  for (const Ring &ring : rings)
    out << formatv("ring at line {0}: role {1} -> {2}, {3} x {4} {5}{6}{7}\n", describe(ring.line),
                   ring.producer, make_range(ring.consumers.begin(), ring.consumers.end()),
                   ring.depth, (ring.bytes + ring.columns) / ring.depth,
                   ring.columns ? "columns of tensor memory" : "bytes",
                   ring.multicast ? ", multicast" : "",
                   ring.tiles.empty() ? "" : " (" + join(ring.tiles, ", ") + ")");
  for (const Loop &loop : loops)
    explainLoop(*this, loop, out);

  out << (fallbacks.empty() ? "\nno fallbacks\n" : "\n");
  for (const Fallback &fallback : fallbacks)
    out << formatv("fallback at line {0}: {1}\n", describe(fallback.line), fallback.reason);
  return text;
}
