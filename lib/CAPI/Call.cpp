// Holds results, reports failures and reads options.

#include "Call.h"

#include "raddle/Runtime/Arguments.h"
#include "raddle/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

using namespace raddle;
using namespace raddle::capi;

RaddleDiagnostic RaddleResult::keep(Message message) {
  const Message &kept = messages.emplace_back(std::move(message));
  return {kept.severity,     kept.line, kept.column, kept.file.c_str(),
          kept.text.c_str(), nullptr,   0,           nullptr};
}

void RaddleResult::addDiagnostic(Message message, llvm::ArrayRef<Message> notes) {
  std::vector<RaddleDiagnostic> &kept = noteLists.emplace_back();
  for (const Message &note : notes)
    kept.push_back(keep(note));
  RaddleDiagnostic &diagnostic = diagnostics.emplace_back(keep(std::move(message)));
  diagnostic.notes = kept.data();
  diagnostic.noteCount = kept.size();
}

void RaddleResult::addArtifact(std::string name, std::string bytes) {
  if (!bytes.empty())
    artifacts.emplace_back(std::move(name), std::move(bytes));
}

Outcome::Outcome(const bundle::Error &error)
    : status(runtime::getStatus(error)), message(error.message) {}

RaddleStatus capi::guard(std::initializer_list<const void *> required,
                         llvm::function_ref<Outcome()> body) noexcept {
  try {
    Outcome outcome =
        llvm::is_contained(required, nullptr) ? makeError("a required pointer is null") : body();
    if (!outcome.message.empty())
      raddleSetLastError(outcome.message.c_str());
    return outcome.status;
  } catch (const std::exception &) {
    // Only allocation throws here.
    raddleSetLastError("out of memory");
    return RaddleOutOfHostMemory;
  }
}

static std::string describeFirstError(const RaddleResult &result) {
  for (const RaddleDiagnostic &each : result.diagnostics)
    if (each.severity == RaddleSeverityError)
      return each.line
                 ? bundle::concat(each.file, ':', each.line, ':', each.column, ": ", each.message)
                 : each.message;
  return "the call failed, and gave no reason";
}

RaddleStatus capi::guard(std::initializer_list<const void *> required, RaddleResult **result,
                         llvm::function_ref<Outcome(RaddleResult &)> body) noexcept {
  if (!result)
    return guard({result}, {});
  *result = nullptr;
  return guard(required, [&] {
    *result = new RaddleResult;
    Outcome outcome = body(**result);
    if (!outcome.message.empty())
      (*result)->addDiagnostic({RaddleSeverityError, outcome.message});
    else if (outcome.status != RaddleSuccess)
      outcome.message = describeFirstError(**result);
    return outcome;
  });
}

Status capi::readOptions(const char *text, llvm::ArrayRef<llvm::StringRef> keys,
                         llvm::function_ref<bool(llvm::json::ObjectMapper &)> read) {
  llvm::Expected<llvm::json::Value> value = parseJSON(text ? text : "{}");
  if (!value)
    return makeError("the options are not valid JSON: ", toString(value.takeError()));
  llvm::json::Path::Root root("options");
  llvm::json::ObjectMapper mapper(*value, root);
  if (!mapper || !read(mapper))
    return makeError(toString(root.getError()));
  for (const auto *entry : llvm::json::sortedElements(*value->getAsObject()))
    if (!llvm::is_contained(keys, llvm::StringRef(entry->first)))
      return makeError("unknown option '", entry->first.str(),
                       "'; the options are: ", llvm::join(keys, ", "));
  return {};
}

const RaddleDiagnostic *raddleResultGetDiagnostics(const RaddleResult *result, size_t *count) {
  if (count)
    *count = result ? result->diagnostics.size() : 0;
  return result ? result->diagnostics.data() : nullptr;
}

RaddleBytes raddleResultGetArtifact(const RaddleResult *result, const char *name) {
  if (result && name)
    for (const auto &[key, bytes] : result->artifacts)
      if (key == name)
        return {bytes.c_str(), bytes.size()};
  return {nullptr, 0};
}

const char *raddleResultGetArtifactName(const RaddleResult *result, size_t index) {
  return result && index < result->artifacts.size() ? result->artifacts[index].first.c_str()
                                                    : nullptr;
}

void raddleResultDestroy(RaddleResult *result) { delete result; }
