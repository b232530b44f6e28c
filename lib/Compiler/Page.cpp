// A report as one HTML page, with no script and no other file.

#include "Markup.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

using namespace llvm;
using namespace raddle;
using namespace raddle::markup;
using Line = Report::Line;

/// The listing leaves out a longer run of lines that gave no code.
static constexpr unsigned kLongestGap = 12;

static constexpr StringLiteral kStyle = R"(
*{box-sizing:border-box}
body{max-width:1064px;margin:0 auto;padding:40px 32px 64px;background:var(--paper);color:var(--ink);
font:14px/1.5 system-ui,-apple-system,"Segoe UI",Helvetica,Arial,sans-serif}
h1{margin:0;font-size:26px;font-weight:600}h2{margin:44px 0 8px;font-size:17px;font-weight:600}
h1 small,h2 small{margin-left:8px;font-size:14px;font-weight:400;color:var(--dim)}
p{margin:4px 0 12px}a{color:inherit;text-decoration-color:var(--dim)}.dim{color:var(--dim)}
code,pre,.listing{font:12px/20px ui-monospace,Menlo,Consolas,"DejaVu Sans Mono",monospace}
pre{margin:0;padding:12px 16px;border-radius:8px;background:var(--well);white-space:pre-wrap}
summary{margin:12px 0 8px;color:var(--dim);cursor:pointer}
dl{display:flex;flex-wrap:wrap;gap:16px 48px;margin:24px 0 0;padding:16px 0;
border-block:1px solid var(--rule)}
dt,dd{margin:0;font-size:12px;color:var(--dim)}
dd b{display:block;font-size:22px;font-weight:600;color:var(--ink)}dd.bad b{color:var(--red)}
.frame{overflow-x:auto;border:1px solid var(--rule);border-radius:8px}
.timeline{display:block;width:100%;min-width:760px;height:auto}
table{width:100%;border-collapse:collapse;font-variant-numeric:tabular-nums}
th{font-size:12px;font-weight:400;color:var(--dim)}
th,td{padding:5px 20px 5px 0;border-bottom:1px solid var(--rule);text-align:left}
.n{text-align:right}
i{display:inline-block;width:9px;height:9px;margin-right:8px;border-radius:2px;background:var(--c)}
.bar{display:flex;height:14px;margin:12px 0 8px;overflow:hidden;border-radius:4px;background:var(--well)}
.bar span{flex:none;min-width:4px;border-right:2px solid var(--paper);background:var(--c)}
.c0{--c:var(--blue)}.c1{--c:var(--green)}.c2{--c:var(--amber)}.c3{--c:var(--violet)}
.listing{margin:8px 0}.listing td{padding:0 12px 0 0;border:0;vertical-align:top;white-space:pre}
.listing .n{width:1%;padding:0 16px;color:var(--dim);user-select:none}
.listing tr{scroll-margin:30vh}.listing tr:hover,.listing tr:target{background:var(--well)}
.listing tr:target .n{box-shadow:inset 3px 0 var(--blue);color:var(--ink)}
.listing .tags{width:280px;min-width:160px;font-size:11px;white-space:normal}
.tags span{color:var(--c)}
.listing .fallback{max-width:720px;margin:3px 0 6px}
.fallback{padding:5px 12px;border-left:3px solid var(--red);border-radius:0 4px 4px 0;
background:var(--well);font:13px/1.5 system-ui,sans-serif;white-space:normal}
)";

static std::string formatKiB(int64_t bytes) {
  return bytes % 1024 ? formatv("{0:F1}", static_cast<double>(bytes) / 1024).str()
                      : itostr(bytes / 1024);
}

namespace {
class Page {
public:
  Page(const Report &report, raw_ostream &out) : report(report), out(out) {}

  void write(function_ref<std::string(StringRef)> read) {
    out << "<!DOCTYPE html>\n<html lang='en'>\n<head>\n<meta charset='utf-8'/>\n"
        << "<meta name='viewport' content='width=device-width,initial-scale=1'/>\n"
        << formatv("<title>{0} on {1}</title>\n", escape(report.kernel), report.target) << "<style>"
        << kPalette << kStyle << "</style>\n</head>\n<body>\n";
    addSummary();
    for (const Report::Loop &loop : report.loops)
      addLoop(loop);
    std::set<std::string> files = {report.line.file};
    addSource(report.line.file, read(report.line.file));
    for (const Line &line : report.lines)
      if (files.insert(line.file).second)
        addSource(line.file, read(line.file));
    addRoles();
    addRings();
    out << "<h2>Mapping</h2>\n<details><summary>The choices made, which give the same code "
           "again</summary>\n<pre>"
        << escape(report.mapping.toText()) << "</pre></details>\n</body>\n</html>\n";
  }

private:
  std::string link(const Line &line) const {
    return formatv("<a href='#{0}'>{1}</a>", getAnchor(report, line),
                   escape(report.describe(line)));
  }

  void addFigure(StringRef name, const Twine &value, const Twine &note, bool bad = false) {
    out << formatv("<div><dt>{0}</dt><dd{1}><b>{2}</b>{3}</dd></div>\n", name,
                   bad ? " class='bad'" : "", value, note);
  }

  /// A cell whose heading starts with '#' holds a number.
  void addTable(ArrayRef<StringRef> headings, ArrayRef<std::vector<std::string>> rows) {
    auto getClass = [](StringRef heading) { return heading.starts_with("#") ? " class='n'" : ""; };
    out << "<table>\n<tr>";
    for (StringRef heading : headings)
      out << "<th" << getClass(heading) << '>' << heading.ltrim('#') << "</th>";
    out << "</tr>\n";
    for (const std::vector<std::string> &row : rows) {
      out << "<tr>";
      for (auto [heading, cell] : zip_equal(headings, row))
        out << "<td" << getClass(heading) << '>' << cell << "</td>";
      out << "</tr>\n";
    }
    out << "</table>\n";
  }

  void addShare(StringRef colour, int64_t part, int64_t whole, const Twine &title) {
    out << formatv("<span class='{0}' style='width:{1:P2}' title='{2}'></span>", colour,
                   static_cast<double>(part) / static_cast<double>(whole), title);
  }

  void addSummary() {
    out << formatv("<h1>{0} <small>on {1}; {2}</small></h1>\n<dl>\n", escape(report.kernel),
                   report.target, report.describeGrid());
    if (!report.loops.empty()) {
      const Report::Loop &loop =
          *max_element(report.loops, [](const auto &a, const auto &b) { return a.ii < b.ii; });
      addFigure(report.loops.size() > 1 ? "Longest iteration" : "Iteration", Twine(loop.ii),
                formatv("modelled cycles; the bound is {0}", loop.lowerBound));
    }
    addFigure("Threads", Twine(report.threads),
              formatv("in {0} role{1}", report.roles.size(), report.roles.size() > 1 ? "s" : ""));
    addFigure("Shared memory", formatKiB(report.sharedBytes) + " KiB",
              "of " + formatKiB(report.sharedLimit) + " KiB");
    addFigure("Spills", Twine(report.spillBytes), "bytes a thread", report.spillBytes);
    addFigure("Fallbacks", Twine(report.fallbacks.size()), "places where speed is lost",
              !report.fallbacks.empty());
    out << "</dl>\n";
    if (!report.fallbacks.empty())
      out << "<h2>Fallbacks</h2>\n";
    for (const Report::Fallback &fallback : report.fallbacks)
      out << formatv("<p class='fallback'>Line {0}: {1}</p>\n", link(fallback.line),
                     escape(fallback.reason));
  }

  void addLoop(const Report::Loop &loop) {
    out << formatv("<h2>Loop at line {0}</h2>\n<p>An iteration starts every <b>{1}</b> cycles. The "
                   "lower bound is <b>{2}</b>, set by {3}. <span class='dim'>Cycles are modelled, "
                   "not measured.</span><br/>The schedule is {4}.</p>\n",
                   link(loop.line), loop.ii, loop.lowerBound, loop.describeLimit(),
                   loop.describeGap());
    std::vector<std::vector<std::string>> rows;
    if (loop.timeline.empty()) {
      for (const Report::Step &step : loop.steps)
        rows.push_back({"<code>" + step.name + "</code>", link(step.line), utostr(step.role),
                        utostr(step.stage), step.turn ? utostr(*step.turn) : ""});
      out << "<details><summary>Ops, in order</summary>\n";
      addTable({"Op", "#Line", "#Role", "#Stage", "#Turn"}, rows);
    } else {
      out << "<div class='frame'>\n";
      drawTimeline(report, loop, out);
      for (ArrayRef<Report::Run> runs : loop.getRunsByStep()) {
        const Report::Run &run = runs.front();
        rows.push_back(
            {formatv("<i class='{0}'></i><code>{1}</code>", getColour(run), run.step),
             spell(run.unit), link(run.line), utostr(run.role), itostr(run.stage),
             run.busy ? itostr(run.busy) : "",
             join(map_range(runs, [](const auto &each) { return itostr(each.start); }), ", ")});
      }
      out << "</div>\n<details><summary>Steps, in each role's order</summary>\n";
      addTable({"Step", "Unit", "#Line", "#Role", "#Stage", "#Cycles", "#Start in each group"},
               rows);
    }
    out << "</details>\n";
  }

  void addLine(const Line &line, StringRef text) {
    out << formatv("<tr id='{0}'><td class='n'>{1}</td><td>{2}", getAnchor(report, line),
                   line.number, escape(text.rtrim()));
    for (const Report::Fallback &fallback : report.fallbacks)
      if (fallback.line == line)
        out << "<div class='fallback'>" << escape(fallback.reason) << "</div>";
    out << "</td><td class='tags'>";
    for (const Report::Loop &loop : report.loops)
      for (const Report::Run &run : loop.timeline)
        if (run.line == line && run.group == 0)
          out << formatv("<span class='{0}'>{1}</span> ", getColour(run), run.step);
    out << "</td></tr>\n";
  }

  void addSource(const std::string &file, StringRef text) {
    out << formatv("<h2>Source <small>{0}</small></h2>\n", escape(sys::path::filename(file)));
    if (text.empty()) {
      out << "<p class='dim'>The text of this file was not at hand.</p>\n";
      return;
    }
    SmallVector<StringRef> texts;
    text.split(texts, '\n');
    out << "<div class='frame'><table class='listing'>\n";
    unsigned last = 0;
    for (const Line &line : report.lines) {
      if (line.file != file || line.number > texts.size())
        continue;
      bool skips = !last || line.number - last > kLongestGap;
      if (skips && last)
        out << "<tr><td class='n'>&#8942;</td></tr>\n";
      for (unsigned number = skips ? line.number : last + 1; number <= line.number; ++number)
        addLine({file, number}, texts[number - 1]);
      last = line.number;
    }
    out << "</table></div>\n";
  }

  void addRoles() {
    int64_t groups = 0;
    for (const Report::Role &role : report.roles)
      groups += role.groups;
    int64_t threads = report.threads / groups;
    out << formatv("<h2>Roles <small>and their budgets, of {0} registers</small></h2>\n"
                   "<div class='bar'>",
                   report.registerLimit);
    std::vector<std::vector<std::string>> rows;
    for (auto [index, role] : enumerate(report.roles)) {
      std::string colour = role.loads ? "none" : "c" + utostr((index + 3) % 4);
      for (int64_t group = 0; group < role.groups; ++group)
        addShare(colour, role.registers * threads, report.registerLimit,
                 formatv("role {0}, group {1}", index, group));
      rows.push_back({formatv("<i class='{0}'></i>{1}", colour, index),
                      role.loads        ? "loads"
                      : role.multiplies ? "multiplies"
                                        : "computes",
                      itostr(role.groups), itostr(role.groups * threads), itostr(role.registers)});
    }
    out << "</div>\n";
    addTable({"Role", "Work", "#Warp groups", "#Threads", "#Registers a thread"}, rows);
  }

  void addRings() {
    if (!report.sharedBytes)
      return;
    out << formatv("<h2>Shared memory <small>{0} of {1} bytes, slot by slot</small></h2>\n"
                   "<div class='bar'>",
                   report.sharedBytes, report.sharedLimit);
    std::vector<std::vector<std::string>> rows;
    int64_t rest = report.sharedBytes;
    for (auto [index, ring] : enumerate(report.rings)) {
      std::string colour = "c" + utostr(index % 4);
      for (int64_t slot = 0; ring.bytes && slot < ring.depth; ++slot)
        addShare(colour, ring.bytes / ring.depth, report.sharedLimit,
                 "the ring at line " + escape(report.describe(ring.line)));
      rest -= ring.bytes;
      rows.push_back(
          {formatv("<i class='{0}'></i>ring at line {1}", colour, link(ring.line)),
           ring.tiles.empty() ? "only an order" : "<code>" + join(ring.tiles, ", ") + "</code>",
           formatv("{0} &#8594; {1}{2}", ring.producer,
                   make_range(ring.consumers.begin(), ring.consumers.end()),
                   ring.columns     ? ", in tensor memory"
                   : ring.multicast ? ", multicast"
                                    : ""),
           itostr(ring.depth), itostr(ring.bytes / ring.depth), itostr(ring.bytes)});
    }
    if (rest > 0) {
      addShare("none", rest, report.sharedLimit, "other buffers and barriers");
      rows.push_back(
          {"<i class='none'></i>other buffers and barriers", "", "", "", "", itostr(rest)});
    }
    out << "</div>\n";
    addTable({"Use", "A slot holds", "Roles", "#Depth", "#Bytes a slot", "#Bytes"}, rows);
  }

  const Report &report;
  raw_ostream &out;
};
} // namespace

std::string Report::toHTML(function_ref<std::string(StringRef)> read) const {
  std::string page;
  raw_string_ostream out(page);
  Page(*this, out).write(read);
  return page;
}
