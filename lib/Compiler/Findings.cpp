// What a report says is slow whatever the shapes, and what to do about it.

#include "raddle/Compiler/Report.h"

#include "llvm/Support/FormatVariadic.h"

#include <array>

using namespace llvm;
using namespace raddle;

/// A loop whose matrix unit is busy for this share of its period has little to gain.
static constexpr double kBusyEnough = 0.85;

namespace {
struct Remedy {
  /// Part of the remark that it is for.
  StringLiteral phrase, kind, text;
};
} // namespace

static constexpr auto kRemedies = std::to_array<Remedy>(
    {{"not aligned", "copy_path",
      "pass an array whose address and strides are multiples of 16 bytes, by padding its rows"},
     {"padding value", "copy_path", "pad the load with zero, and mask with `where` if need be"},
     {"not by TMA", "copy_path", "remove the cause, or move this access out of the hottest loop"},
     {"an element at a time", "copy_path", "pass an aligned array whose rows have unit stride"},
     {"transposed on the chip", "copy_path", "store the operand with K contiguous"},
     {"ptxas before", "serialized_dot", "install a newer ptxas"},
     {"ptxas says", "serialized_dot", "use a smaller tile, so that the sum stays in its registers"},
     {"under a condition", "serialized_dot", "bound the loop, in place of the condition"},
     {"this dot does not overlap", "serialized_dot", "give the dot's operands more stages"},
     {"spills", "spill", "use a smaller tile or more warp groups"},
     {"", "fallback", "remove the cause, if this code is hot"}});

static Report::Finding advise(const Report &report, const Report::Fallback &fallback) {
  const Remedy *remedy = find_if(kRemedies, [&](const Remedy &each) {
    return StringRef(fallback.reason).contains(each.phrase);
  });
  Report::Finding finding{fallback.line, remedy->kind.str(), fallback.reason, remedy->text.str()};
  if (finding.kind == "spill") {
    finding.size = report.spillBytes;
    finding.unit = "bytes a thread";
  }
  return finding;
}

static std::optional<Report::Finding> advise(const Report::Loop &loop) {
  const auto matrix = find_if(loop.units, [](const auto &unit) { return unit.name == "matrix"; });
  int64_t busy = matrix == loop.units.end() ? 0 : matrix->busy;
  if (static_cast<double>(busy) >= kBusyEnough * static_cast<double>(loop.ii))
    return std::nullopt;
  // The longest step that is not the matrix unit's, on the limiting unit if there is one.
  Report::Line line = loop.line;
  std::pair<bool, int64_t> most;
  for (const Report::Run &run : loop.timeline) {
    if (std::pair own(run.unit == loop.limit, run.busy); run.unit != "matrix" && own > most) {
      most = own;
      line = run.line;
    }
  }
  StringRef remedy =
      "try other tiles, as rd.tune does, and move any work on the dot's result out of the loop";
  if (loop.limit == "transcendental")
    remedy = "compute fewer exponentials in the loop, or a share of them by a polynomial";
  else if (loop.limit == "shared_memory")
    remedy = "use a larger tile, and keep transposes and changes of layout out of the loop";
  else if (loop.limit == "recurrence")
    remedy = "shorten the chain, or give each iteration more work that does not depend on the last";
  return Report::Finding{
      line,
      "period",
      formatv("the matrix unit works for {0} of the loop's {1} cycles, whose bound is set by {2}",
              busy, loop.ii, loop.describeLimit()),
      remedy.str(),
      loop.ii - busy,
      "idle cycles an iteration",
      /*isModelled=*/true};
}

std::vector<Report::Finding> Report::getFindings() const {
  std::vector<Finding> findings;
  for (const Fallback &fallback : fallbacks)
    findings.push_back(advise(*this, fallback));
  for (const Loop &loop : loops)
    if (std::optional<Finding> finding = advise(loop))
      findings.push_back(*finding);
  return findings;
}
