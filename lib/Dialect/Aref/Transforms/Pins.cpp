// Reads and writes the entries of a mapping's `loops`.

#include "Pins.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace raddle;

json::Value aref::getPins(const scheduling::Problem &problem,
                          const scheduling::Schedule &schedule) {
  json::Object steps;
  for (auto [step, place] : zip(problem.steps, schedule.places)) {
    // A load has no stage, but its start sets the least depth of its ring.
    json::Object pins{{"starts", place.starts}};
    if (problem.roles[place.role].stages)
      pins["stage"] = place.stage;
    if (step.roles.size() > 1)
      pins["role"] = problem.roles[place.role].name;
    steps[step.name] = std::move(pins);
  }
  return json::Object{{"ii", schedule.ii}, {"steps", std::move(steps)}};
}

/// Checks that `value` is an object with no other keys than `known`.
static Expected<const json::Object *> asObject(const json::Value &value, const Twine &what,
                                               ArrayRef<StringRef> known) {
  const json::Object *object = value.getAsObject();
  if (!object)
    return createStringError(formatv("{0} must be an object, not {1}", what, value));
  for (const json::Object::value_type *entry : json::sortedElements(*object))
    if (!is_contained(known, StringRef(entry->first)))
      return createStringError(formatv("{0} has no '{1}'; it has: {2}", what,
                                       StringRef(entry->first), join(known, ", ")));
  return object;
}

template <typename T>
static Error read(const json::Object &object, StringRef key, StringRef kind, T &result) {
  json::Path::Root root;
  const json::Value *value = object.get(key);
  if (!value || json::fromJSON(*value, result, root))
    return Error::success();
  return createStringError(formatv("'{0}' must be {1}, not {2}", key, kind, *value));
}

Error aref::addPins(const json::Value &entry, scheduling::Problem &problem) {
  if (entry.getAsNull())
    return Error::success();
  Expected<const json::Object *> loop = asObject(entry, "an entry of 'loops'", {"ii", "steps"});
  if (!loop)
    return loop.takeError();
  if (Error error = read(**loop, "ii", "an integer", problem.ii))
    return error;
  if (!(*loop)->get("steps"))
    return Error::success();

  auto names = map_to_vector(problem.steps, [](auto &step) { return StringRef(step.name); });
  Expected<const json::Object *> steps = asObject(*(*loop)->get("steps"), "'steps'", names);
  if (!steps)
    return steps.takeError();
  for (scheduling::Step &step : problem.steps) {
    const json::Value *value = (*steps)->get(step.name);
    if (!value)
      continue;
    Expected<const json::Object *> pins =
        asObject(*value, "step " + step.name, {"role", "stage", "starts"});
    if (!pins)
      return pins.takeError();
    std::optional<std::string> role;
    if (Error error = read(**pins, "role", "a string", role))
      return error;
    auto choices =
        map_to_vector(step.roles, [&](unsigned each) { return problem.roles[each].name; });
    if (role && !is_contained(choices, *role))
      return createStringError(formatv("step {0} cannot have the role '{1}'; it can have: {2}",
                                       step.name, *role, join(choices, ", ")));
    if (role)
      step.pins.role = step.roles[find(choices, *role) - choices.begin()];
    if (Error error = read(**pins, "stage", "an integer", step.pins.stage))
      return error;
    std::optional<int64_t> stages = problem.roles[step.roles.front()].stages;
    if (step.pins.stage && !stages)
      return createStringError(
          formatv("step {0} has no stage; it runs as far ahead as its ring lets it", step.name));
    if (step.pins.stage && (*step.pins.stage < 0 || *step.pins.stage >= *stages))
      return createStringError(formatv("the stage of step {0} must be from 0 to {1}, not {2}",
                                       step.name, *stages - 1, *step.pins.stage));
    if (Error error = read(**pins, "starts", "a list of integers", step.pins.starts))
      return error;
  }
  return Error::success();
}
