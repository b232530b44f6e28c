// Reads and writes problems and schedules: a line for each thing, as words and `key=value` fields.

#include "raddle/Scheduling/Text.h"

#include "Failure.h"
#include "raddle/Scheduling/Checker.h"
#include "raddle/Scheduling/Solver.h"
#include "raddle/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

using namespace raddle::scheduling;
using llvm::Error;
using llvm::Expected;
using llvm::StringRef;

namespace {

using Names = std::vector<std::string>;

/// The names of a problem's parts, as the text has them.
struct Symbols {
  Symbols() = default;
  explicit Symbols(const Problem &problem) {
    for (const std::string &unit : problem.units)
      add(units, unit);
    for (const Role &role : problem.roles)
      add(roles, role.name);
    for (const Step &step : problem.steps)
      add(steps, step.name);
    for (const Value &value : problem.values)
      add(values, value.name);
  }

  static void add(Names &names, std::string name) {
    llvm::replace_copy_if(
        name, name.begin(), [](char c) { return llvm::isSpace(c) || StringRef("#=,").contains(c); },
        '_');
    std::string unique = name;
    for (unsigned copy = 2; unique.empty() || llvm::is_contained(names, unique); ++copy)
      unique = name + "." + std::to_string(copy);
    names.push_back(unique);
  }

  Names units, roles, steps, values;
};

/// The words of one line, which are removed as they are read. Keeps the first complaint.
class Line {
public:
  explicit Line(StringRef text) { llvm::SplitString(text.split('#').first, words); }

  template <typename... Args>
  void complain(const char *format, const Args &...args) {
    if (complaint.empty())
      complaint = llvm::formatv(format, args...);
  }

  StringRef word(const char *what) {
    if (words.empty() || words[0].contains('=')) {
      complain("expected {0}", what);
      return "";
    }
    StringRef first = words[0];
    words.erase(words.begin());
    return first;
  }

  std::string define(Names &names) {
    StringRef name = word("a name");
    if (llvm::is_contained(names, name))
      complain("'{0}' is defined twice", name);
    return names.emplace_back(name);
  }

  unsigned find(const Names &names, StringRef name, const char *kind) {
    auto found = llvm::find(names, name);
    if (found == names.end())
      complain("there is no {0} '{1}'", kind, name);
    return found - names.begin();
  }

  unsigned refer(const Names &names, const char *kind) { return find(names, word("a name"), kind); }

  bool flag(StringRef name) {
    size_t before = words.size();
    llvm::erase(words, name);
    return words.size() != before;
  }

  std::optional<StringRef> field(StringRef key) {
    for (auto word = words.begin(); word != words.end(); ++word) {
      if (StringRef value = *word; value.consume_front(key) && value.consume_front("=")) {
        words.erase(word);
        return value;
      }
    }
    return std::nullopt;
  }

  int64_t toNumber(StringRef text) {
    int64_t value = 0;
    if (text.getAsInteger(10, value))
      complain("'{0}' is not a number", text);
    return value;
  }

  std::optional<int64_t> number(StringRef key) {
    std::optional<StringRef> text = field(key);
    return text ? std::optional(toNumber(*text)) : std::nullopt;
  }

  std::vector<int64_t> numbers(StringRef key) {
    std::vector<int64_t> values;
    if (std::optional<StringRef> text = field(key))
      for (StringRef part : llvm::split(*text, ','))
        values.push_back(toNumber(part));
    return values;
  }

  llvm::SmallVector<StringRef> words;
  std::string complaint;
};

/// Calls `read` with each line that is not blank and its first word, until it returns false.
Error readLines(StringRef text, llvm::function_ref<bool(StringRef, Line &)> read) {
  unsigned number = 0;
  for (StringRef source : llvm::split(raddle::dropByteOrderMark(text), '\n')) {
    ++number;
    Line line(source);
    if (line.words.empty())
      continue;
    if (!read(line.word("a keyword"), line))
      break;
    if (!line.words.empty())
      line.complain("unexpected '{0}'", line.words[0]);
    if (!line.complaint.empty())
      return fail("line {0}: {1}", number, line.complaint);
  }
  return Error::success();
}

Step readStep(Line &line, Symbols &symbols) {
  Step step;
  step.name = line.define(symbols.steps);
  std::optional<StringRef> roles = line.field("roles");
  if (!roles)
    line.complain("expected roles=");
  for (StringRef role : llvm::split(roles.value_or(""), ','))
    step.roles.push_back(line.find(symbols.roles, role, "role"));
  if (std::optional<StringRef> unit = line.field("unit"))
    step.unit = line.find(symbols.units, *unit, "unit");
  step.busy = line.number("busy").value_or(0);
  step.hold = line.number("hold").value_or(std::max<int64_t>(step.busy, 1));
  step.resident = line.number("resident").value_or(0);
  step.late = line.flag("late");
  if (std::optional<StringRef> role = line.field("role"))
    step.pins.role = line.find(symbols.roles, *role, "role");
  step.pins.stage = line.number("stage");
  step.pins.starts = line.numbers("starts");
  return step;
}

Dependence readDependence(Line &line, const Symbols &symbols) {
  Dependence dependence;
  dependence.from = line.refer(symbols.steps, "step");
  dependence.to = line.refer(symbols.steps, "step");
  dependence.latency = line.number("latency").value_or(0);
  dependence.distance = line.number("distance").value_or(0);
  dependence.joint = line.flag("joint");
  dependence.sameStage = line.flag("same-stage");
  dependence.crossing = line.number("crossing");
  dependence.crossingBytes = line.number("crossing-bytes").value_or(0);
  dependence.wantsSlack = line.flag("slack");
  return dependence;
}

/// Builds the text, and leaves out the fields that have their defaults.
struct Writer {
  Writer &line(const llvm::Twine &words) {
    text += (text.empty() ? "" : "\n") + words.str();
    return *this;
  }
  Writer &field(StringRef key, StringRef value) {
    text += (" " + key + "=" + value).str();
    return *this;
  }
  Writer &number(StringRef key, std::optional<int64_t> value,
                 std::optional<int64_t> usual = std::nullopt) {
    return value && value != usual ? field(key, std::to_string(*value)) : *this;
  }
  Writer &numbers(StringRef key, llvm::ArrayRef<int64_t> values) {
    return values.empty()
               ? *this
               : field(key, llvm::formatv("{0:$[,]}", llvm::iterator_range(values)).str());
  }
  Writer &flag(StringRef name, bool set) {
    text += set ? (" " + name).str() : "";
    return *this;
  }

  std::string text;
};

} // namespace

Expected<Problem> raddle::scheduling::parseProblem(StringRef text) {
  Problem problem;
  Symbols symbols;
  Error error = readLines(text, [&](StringRef keyword, Line &line) {
    if (keyword == "loop") {
      problem.sharedBytes = line.number("shared").value_or(problem.sharedBytes);
      problem.tensorBytes = line.number("tensor").value_or(problem.tensorBytes);
      if (std::optional<int64_t> ii = line.number("ii"))
        problem.ii = ii;
    } else if (keyword == "unit") {
      problem.units.push_back(line.define(symbols.units));
    } else if (keyword == "role") {
      problem.roles.push_back({line.define(symbols.roles), line.number("groups").value_or(1),
                               line.number("registers").value_or(0), line.number("stages")});
    } else if (keyword == "step") {
      problem.steps.push_back(readStep(line, symbols));
    } else if (keyword == "dep") {
      problem.dependences.push_back(readDependence(line, symbols));
    } else if (keyword == "value") {
      problem.values.push_back({line.define(symbols.values),
                                line.refer(symbols.steps, "step"),
                                {},
                                line.number("registers").value_or(0),
                                line.number("bytes").value_or(0),
                                line.number("depth"),
                                line.flag("tensor")});
    } else if (keyword == "use") {
      unsigned value = line.refer(symbols.values, "value");
      Value::Use use{line.refer(symbols.steps, "step"), line.number("distance").value_or(0),
                     line.number("duration").value_or(0)};
      if (value < problem.values.size())
        problem.values[value].uses.push_back(use);
    } else {
      line.complain("expected loop, unit, role, step, dep, value or use, not '{0}'", keyword);
    }
    return true;
  });
  if (error)
    return error;
  if (Error invalid = validate(problem))
    return invalid;
  return problem;
}

Expected<Schedule> raddle::scheduling::parseSchedule(const Problem &problem, StringRef text) {
  Symbols symbols(problem);
  Schedule schedule;
  schedule.places.resize(problem.steps.size());
  schedule.depths.resize(problem.values.size());
  bool begun = false;
  Error error = readLines(text, [&](StringRef keyword, Line &line) {
    if (keyword == "schedule") {
      if (std::exchange(begun, true))
        return false;
      schedule.ii = line.number("ii").value_or(0);
    } else if (keyword == "place") {
      unsigned step = line.refer(symbols.steps, "step");
      Schedule::Place place{line.find(symbols.roles, line.field("role").value_or(""), "role"),
                            line.number("stage").value_or(0), line.numbers("starts")};
      if (step < schedule.places.size() &&
          !std::exchange(schedule.places[step], place).starts.empty())
        line.complain("'{0}' is placed twice", symbols.steps[step]);
    } else if (keyword == "ring") {
      unsigned value = line.refer(symbols.values, "value");
      if (value < schedule.depths.size())
        schedule.depths[value] = line.number("depth").value_or(0);
    } else {
      line.complain("expected schedule, place or ring, not '{0}'", keyword);
    }
    return true;
  });
  if (error)
    return error;
  for (auto [name, place] : llvm::zip(symbols.steps, schedule.places))
    if (place.starts.empty())
      return fail("step '{0}' has no starts", name);
  return schedule;
}

std::string raddle::scheduling::printProblem(const Problem &problem) {
  Symbols symbols(problem);
  Writer out;
  out.line("loop")
      .number("shared", problem.sharedBytes)
      .number("tensor", problem.tensorBytes, 0)
      .number("ii", problem.ii);
  for (const std::string &name : symbols.units)
    out.line("unit " + name);
  for (auto [name, role] : llvm::zip(symbols.roles, problem.roles))
    out.line("role " + name)
        .number("groups", role.groups, 1)
        .number("registers", role.registers, 0)
        .number("stages", role.stages);
  for (auto [name, step] : llvm::zip(symbols.steps, problem.steps)) {
    Names roles;
    for (unsigned role : step.roles)
      roles.push_back(symbols.roles[role]);
    out.line("step " + name).field("roles", llvm::join(roles, ","));
    if (step.unit)
      out.field("unit", symbols.units[*step.unit]);
    out.number("busy", step.busy, 0)
        .number("hold", step.hold, std::max<int64_t>(step.busy, 1))
        .number("resident", step.resident, 0)
        .flag("late", step.late);
    if (step.pins.role)
      out.field("role", symbols.roles[*step.pins.role]);
    out.number("stage", step.pins.stage).numbers("starts", step.pins.starts);
  }
  for (const Dependence &dependence : problem.dependences)
    out.line("dep " + symbols.steps[dependence.from] + " " + symbols.steps[dependence.to])
        .number("latency", dependence.latency, 0)
        .number("distance", dependence.distance, 0)
        .flag("joint", dependence.joint)
        .flag("same-stage", dependence.sameStage)
        .number("crossing", dependence.crossing)
        .number("crossing-bytes", dependence.crossingBytes, 0)
        .flag("slack", dependence.wantsSlack);
  for (auto [name, value] : llvm::zip(symbols.values, problem.values)) {
    out.line("value " + name + " " + symbols.steps[value.producer])
        .number("registers", value.registers, 0)
        .number("bytes", value.bytes, 0)
        .number("depth", value.depth)
        .flag("tensor", value.inTensorMemory);
    for (const Value::Use &use : value.uses)
      out.line("use " + name + " " + symbols.steps[use.step])
          .number("distance", use.distance, 0)
          .number("duration", use.duration, 0);
  }
  return out.text + "\n";
}

std::string raddle::scheduling::printSchedule(const Problem &problem, const Schedule &schedule) {
  Symbols symbols(problem);
  Writer out;
  out.line("schedule").number("ii", schedule.ii);
  for (auto [role, name] : llvm::enumerate(symbols.roles))
    for (unsigned step : getOrder(schedule, role))
      out.line("place " + symbols.steps[step])
          .field("role", name)
          .number("stage", schedule.places[step].stage)
          .numbers("starts", schedule.places[step].starts);
  for (auto [name, depth] : llvm::zip(symbols.values, schedule.depths))
    if (depth)
      out.line("ring " + name).number("depth", depth);
  return out.text + "\n";
}
