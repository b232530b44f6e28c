// Draws a loop's steady state: what each warp group and each unit does, over a few periods.

#include "Markup.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace raddle;
using namespace raddle::markup;
using Run = Report::Run;

// In pixels.
static constexpr int kWidth = 1000, kLeft = 132, kRight = 936, kMargin = 16;
static constexpr int kRow = 24, kThinRow = 16, kLaneGap = 10;
static constexpr double kLetter = 6.1;

static constexpr StringLiteral kStyle = R"(
.timeline{font:12px system-ui,-apple-system,"Segoe UI",Helvetica,Arial,sans-serif;fill:var(--ink)}
.timeline .paper{fill:var(--paper)}.timeline .lane{fill:var(--well)}.timeline .dim{fill:var(--dim)}
.timeline .head{font-size:10px;font-weight:600;letter-spacing:.08em;fill:var(--dim)}
.timeline .end{text-anchor:end}.timeline .mid{text-anchor:middle}.timeline .bold{font-weight:600}
.timeline path{fill:none;stroke:var(--rule)}
.timeline .period{stroke:var(--dim);stroke-dasharray:2 3}
.run rect{fill:var(--c)}
.run text{font:10px ui-monospace,Menlo,Consolas,"DejaVu Sans Mono",monospace;fill:var(--paper)}
.run.other rect{fill-opacity:.24}.run.other text{fill:var(--ink);fill-opacity:.8}
.run:hover rect{stroke:var(--ink)}
)";

namespace {
/// One iteration is drawn solid and the others pale, which shows how far they overlap.
class Timeline {
public:
  Timeline(const Report &report, const Report::Loop &loop) : report(report), loop(loop) {
    for (const Run &run : loop.timeline)
      if (run.busy)
        span = std::max(span, run.start + run.busy);
  }

  void draw(raw_ostream &file) {
    addHeading("WARP GROUPS");
    for (auto [index, role] : enumerate(report.roles))
      for (int64_t group = 0; group < role.groups; ++group)
        addGroup(index, group);
    y += kLaneGap;
    addHeading("UNITS");
    addText(kWidth - kMargin, y - 8, "head end", "BUSY");
    for (const Report::Unit &unit : loop.units)
      addUnit(unit);
    addAxis();
    addLegend();

    file << formatv("<svg xmlns='http://www.w3.org/2000/svg' class='timeline' role='img' "
                    "width='{0}' height='{1}' viewBox='0 0 {0} {1}' aria-label='The steady state "
                    "of {2}, in modelled cycles'>\n",
                    kWidth, y, escape(report.kernel))
         << "<style>" << kPalette << kStyle << "</style>\n"
         << formatv("<rect class='paper' width='{0}' height='{1}' rx='8'/>\n", kWidth, y) << behind
         << body << "</svg>\n";
  }

private:
  double getX(int64_t cycle) const {
    return kLeft + (kRight - kLeft) * static_cast<double>(cycle) / static_cast<double>(span);
  }

  void addText(double x, int baseline, StringRef classes, const Twine &text) {
    out << formatv("<text x='{0:F1}' y='{1}' class='{2}'>{3}</text>\n", x, baseline, classes, text);
  }

  void addHeading(StringRef text) {
    y += 20;
    addText(kMargin, y - 8, "head", text);
  }

  void addLane(const Twine &name, int height) {
    out << formatv("<rect class='lane' x='{0}' y='{1}' width='{2}' height='{3}'/>\n", kLeft, y,
                   kRight - kLeft, height);
    addText(kMargin, y + height / 2 + 4, "name", name);
  }

  /// Draws `run` for `cycles` in each iteration that is in view, with the first label that fits.
  void addRun(const Run &run, int64_t cycles, int top, int height, ArrayRef<std::string> labels) {
    std::string details = formatv("{0} at line {1}, group {2}, stage {3}: {4} cycles", run.step,
                                  escape(report.describe(run.line)), run.group, run.stage, cycles);
    for (int64_t lap = divideFloorSigned(-run.start - cycles, loop.ii) + 1;
         run.start + lap * loop.ii < span; ++lap) {
      int64_t start = run.start + lap * loop.ii;
      double left = getX(std::max<int64_t>(start, 0));
      double width = std::max(getX(std::min(start + cycles, span)) - left - 1, 1.5);
      out << formatv("<a href='#{0}' class='run {1}{2}'><title>{3} from {4}, iteration n{5}</title>"
                     "<rect x='{6:F1}' y='{7}' width='{8:F1}' height='{9}' rx='2'/>",
                     getAnchor(report, run.line), getColour(run), lap ? " other" : "", details,
                     start, lap ? (lap > 0 ? "+" : "") + itostr(lap) : "", left, top, width,
                     height);
      const auto *label = find_if(labels, [&](StringRef text) {
        return kLetter * static_cast<double>(text.size()) + 3 <= width;
      });
      if (label != labels.end())
        addText(left + width / 2, top + height / 2 + 3, "mid", escape(*label));
      out << "</a>\n";
    }
  }

  /// A group has a row for what holds it, under a thin one for each thing that it only starts.
  void addGroup(unsigned role, int64_t group) {
    auto runs = make_filter_range(
        loop.timeline, [&](const Run &run) { return run.role == role && run.group == group; });
    if (runs.begin() == runs.end())
      return;
    bool loads = report.roles[role].loads;
    auto getRow = [&](const Run &run) { return loads ? run.step : run.unit; };
    auto isStarted = [&](const Run &run) { return loads || run.busy > run.hold; };
    SmallVector<std::string> rows;
    for (const Run &run : runs)
      if (isStarted(run) && !is_contained(rows, getRow(run)))
        rows.push_back(getRow(run));
    int thin = static_cast<int>(rows.size()) * (kThinRow + 1);
    int height = loads ? thin - 1 : thin + kRow;
    std::string name = report.roles[role].multiplies ? "dots" : "group " + std::to_string(group);
    addLane(loads ? "loads" : name, height);

    for (const Run &run : runs) {
      std::string labels[] = {run.step + ", line " + report.describe(run.line), run.step,
                              StringRef(run.step).split('.').first.str()};
      if (isStarted(run)) {
        int row = static_cast<int>(find(rows, getRow(run)) - rows.begin());
        addRun(run, loads ? std::max(run.latency, run.hold) : run.busy, y + row * (kThinRow + 1),
               kThinRow, labels);
      }
      if (!loads)
        addRun(run, run.hold, y + thin, kRow, labels);
    }
    y += height + kLaneGap;
  }

  void addUnit(const Report::Unit &unit) {
    addLane(spell(unit.name), kRow);
    for (const Run &run : loop.timeline)
      if (run.unit == unit.name) {
        std::string group = "g" + itostr(run.group);
        addRun(run, run.busy, y, kRow, {group + " " + run.step, group});
      }
    addText(kWidth - kMargin, y + kRow / 2 + 4, unit.name == loop.limit ? "end bold" : "end dim",
            Twine(divideNearest(100 * unit.busy, loop.ii)) + "%");
    y += kRow + kLaneGap / 2;
  }

  void addAxis() {
    out << formatv("<path d='M{0} {1}.5H{2}'/>\n", kLeft, y, kRight);
    int64_t parts = span <= 4 * loop.ii ? 4 : 1;
    for (int64_t tick = 0, cycle = 0; (cycle = tick * loop.ii / parts) <= span; ++tick) {
      bool period = tick % parts == 0;
      if (period)
        behind += formatv("<path class='period' d='M{0:F1} {1}V{2}'/>\n", getX(cycle) - 0.5,
                          kMargin + 8, y + 5);
      else
        out << formatv("<path d='M{0:F1} {1}v5'/>\n", getX(cycle) - 0.5, y);
      addText(getX(cycle), y + 19, period ? "mid bold" : "mid dim", Twine(cycle));
    }
    addText(kMargin, y + 19, "dim", "modelled cycles");
    y += 36;
  }

  void addLegend() {
    int x = kLeft;
    for (auto [classes, text] :
         {std::pair("", "one iteration"), std::pair(" other", "those before and after")}) {
      out << formatv("<g class='run none{0}'><rect x='{1}' y='{2}' width='18' height='11' "
                     "rx='2'/></g>\n",
                     classes, x, y);
      addText(x + 24, y + 10, "dim", text);
      x += 120;
    }
    addText(kRight, y + 10, "dim end", "a thin bar is in flight while its group goes on");
    y += 12 + kMargin;
  }

  const Report &report;
  const Report::Loop &loop;
  /// The cycles in view: two periods, or all the work of one iteration.
  int64_t span = 2 * loop.ii;
  /// Where the next thing goes.
  int y = kMargin - 4;
  std::string behind, body;
  raw_string_ostream out{body};
};
} // namespace

void markup::drawTimeline(const Report &report, const Report::Loop &loop, raw_ostream &out) {
  Timeline(report, loop).draw(out);
}
