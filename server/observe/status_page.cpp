#include "server/observe/status_page.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "server/observe/build_metrics.h"
#include "support/formatting.h"
#include "support/text.h"

namespace passmill::server {
namespace {

constexpr const char* kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="refresh" content="5">
<title>passmill</title>
<style>
:root { color-scheme: light dark; --quiet: #59636e; --card: #f1f4f8; --bar: #2f6fde }
@media (prefers-color-scheme: dark) { :root { --quiet: #a2acb8; --card: #222831; --bar: #6ea3ff } }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 58rem; margin: 1.5rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; margin: 0 }
h2 { font-size: 1.05rem; margin: 1.5rem 0 .4rem }
p, dt, small { color: var(--quiet) }
p { margin: 0 }
a { color: var(--bar) }
dl { display: grid; grid-template-columns: repeat(auto-fit, minmax(10rem, 1fr)); gap: .75rem }
dl div { background: var(--card); border-radius: .5rem; padding: .7rem .9rem }
dd { margin: 0 }
dd b { display: block; font-size: 1.6rem; font-weight: 600 }
table { width: 100%; border-collapse: collapse; table-layout: fixed }
th { width: 38%; text-align: left; font-weight: 400; overflow-wrap: anywhere; padding: .15rem 0 }
td.value { width: 5.5rem; text-align: right; padding-right: .8rem; font-variant-numeric: tabular-nums }
.bar { height: .8rem; border-radius: .15rem; background: var(--bar) }
</style>
)";

std::string escaped(const std::string& text) {
  return absl::StrReplaceAll(
      validUtf8(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string card(const char* id, const char* title, const std::string& value,
                 const std::string& note) {
  return absl::StrCat("<div id=", id, "><dt>", title, "<dd><b>", escaped(value), "</b><small>",
                      escaped(note), "</small></div>\n");
}

std::string barRow(const std::string& name, const std::string& note, const std::string& value,
                   double part, double whole) {
  return absl::StrFormat(
      "<tr><th scope=row>%s <small>%s</small><td class=value>%s<td><div class=bar "
      "style=\"width:%.1f%%\"></div>\n",
      escaped(name), escaped(note), escaped(value), whole > 0 ? 100 * part / whole : 0);
}

std::string sources(const v1::GetStatsResponse& stats) {
  const auto all = static_cast<double>(stats.hits() + stats.merged() + stats.misses());
  std::string rows;
  for (const auto& [name, count] : {std::pair("Memory", stats.memory_hits()),
                                    {"Disk", stats.disk_hits()},
                                    {"Shared cache", stats.shared_hits()},
                                    {"Merged with another request", stats.merged()},
                                    {"Compiled", stats.misses()}}) {
    rows += barRow(name, "", absl::StrCat(count), static_cast<double>(count), all);
  }
  return "<h2>Where results came from</h2><table id=sources>\n" + rows + "</table>\n";
}

std::string passes(const v1::GetStatsResponse& stats) {
  std::string rows;
  for (const v1::PassTiming& pass : stats.costliest_passes()) {
    rows += barRow(pass.name(), pass.stage(), formatSeconds(pass.seconds()), pass.seconds(),
                   stats.costliest_passes(0).seconds());
  }
  return "<h2>Costliest passes</h2>" + (rows.empty() ? "<p>Nothing has been compiled yet.</p>\n"
                                                     : "<table id=passes>\n" + rows + "</table>\n");
}

using Families = std::span<const prometheus::MetricFamily>;

struct CountedRow {
  std::string name;
  std::string note;
  double value = 0;
};

std::string labelOf(const prometheus::ClientMetric& series, const char* name) {
  const auto found = std::ranges::find(series.label, name, &prometheus::ClientMetric::Label::name);
  return found == series.label.end() ? "" : found->value;
}

std::span<const prometheus::ClientMetric> seriesOf(Families metrics, const char* name) {
  const auto found = std::ranges::find(metrics, name, &prometheus::MetricFamily::name);
  if (found == metrics.end()) return {};
  return found->metric;
}

double sumOf(Families metrics, const char* name, const char* label, const char* value) {
  double sum = 0;
  for (const prometheus::ClientMetric& series : seriesOf(metrics, name)) {
    if (labelOf(series, label) == value) sum += series.counter.value;
  }
  return sum;
}

// A row for each series that has the label `title` and has counted something, the largest first.
std::vector<CountedRow> rowsOf(Families metrics, const char* name, const char* title,
                               std::initializer_list<const char*> notes = {}) {
  std::vector<CountedRow> rows;
  for (const prometheus::ClientMetric& series : seriesOf(metrics, name)) {
    CountedRow row{.name = labelOf(series, title), .note = {}, .value = series.counter.value};
    for (const char* label : notes) {
      const std::string note = labelOf(series, label);
      absl::StrAppend(&row.note, row.note.empty() || note.empty() ? "" : " · ", note);
    }
    if (row.value > 0 && !row.name.empty()) rows.push_back(std::move(row));
  }
  std::ranges::sort(rows, [](const CountedRow& a, const CountedRow& b) {
    return std::tie(b.value, a.name, a.note) < std::tie(a.value, b.name, b.note);
  });
  return rows;
}

std::string formatCount(double count) { return absl::StrFormat("%.0f", count); }

// Nothing, without rows.
std::string section(const char* id, const char* title, std::span<const CountedRow> rows,
                    std::string (*format)(double), const char* remark = "") {
  constexpr size_t kMaxRows = 12;
  if (rows.empty()) return "";
  const double largest = std::ranges::max(rows, {}, &CountedRow::value).value;
  std::string html = absl::StrCat("<h2>", title, "</h2><table id=", id, ">\n");
  for (const CountedRow& row : rows.first(std::min(rows.size(), kMaxRows))) {
    html += barRow(row.name, row.note, format(row.value), row.value, largest);
  }
  html += "</table>\n";
  if (rows.size() > kMaxRows) {
    absl::StrAppend(&html, "<p>The metrics have ", rows.size() - kMaxRows, " more.</p>\n");
  }
  return html + remark;
}

// Nothing, until a launcher has reported a command.
std::string builds(Families metrics) {
  const std::vector<CountedRow> commands = {
      {"Hit", "in the fleet's cache", sumOf(metrics, kHitsMetric, "cache", "fleet")},
      {"Hit", "in the client's folder", sumOf(metrics, kHitsMetric, "cache", "own")},
      {"Compiled", "in steps", sumOf(metrics, kCommandsMetric, "outcome", "compiled")},
      {"Local", "run unchanged", sumOf(metrics, kCommandsMetric, "outcome", "local")}};
  if (std::ranges::all_of(commands, [](const CountedRow& row) { return row.value == 0; }))
    return "";
  return absl::StrCat(
      section("commands", "Commands of builds", commands, formatCount),
      section("missing", "Toolchains that clients wanted and the fleet lacks",
              rowsOf(metrics, kMissingToolsMetric, "tool", {"version", "digest"}), formatCount,
              "<p>The counts are commands that ran the tool themselves. Install it where "
              "<code>--toolchain</code> points.</p>\n"),
      section("steps", "Time saved by step", rowsOf(metrics, kSavedMetric, "step"), formatSeconds),
      section("reasons", "Reasons for local runs",
              rowsOf(metrics, kCommandsMetric, "reason", {"flag"}), formatCount));
}

}  // namespace

std::string statusPage(const v1::GetStatsResponse& stats, Families metrics, bool ready) {
  return absl::StrCat(
      kHead, "<h1>passmill</h1><p id=state>", ready ? "Ready" : "Not ready",
      " · version " PASSMILL_VERSION " · up for ", formatSeconds(stats.uptime_seconds()),
      " · <a href=metrics>metrics</a></p>\n<dl>\n",
      card("queue", "Queue", absl::StrCat(stats.queued()), "jobs waiting"),
      card("workers", "Workers busy", absl::StrCat(stats.workers_busy(), " of ", stats.workers()),
           absl::StrCat(stats.worker_restarts(), " replaced")),
      card("hit-rate", "Hit rate", formatHitRate(stats),
           absl::StrCat(stats.requests(), " requests, ", stats.failures(), " failed")),
      card("saved", "Worker time saved", formatSeconds(stats.seconds_saved()),
           formatSeconds(stats.seconds_compiling()) + " compiling"),
      "</dl>\n", builds(metrics), sources(stats), passes(stats));
}

}  // namespace passmill::server
