#include "client/cli/report.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "client/terminal/terminal.h"
#include "support/formatting.h"
#include "support/results.h"
#include "support/text.h"

namespace passmill::cli {
namespace {

// The line, and a caret under the column. Of a long line, only what is near the caret.
std::string quoteLine(std::string_view text, unsigned number, unsigned column) {
  constexpr size_t kContextBytes = 80;
  if (text.starts_with("ML\xEFR") || text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return "";
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  for (; number > 1; --number) {
    const size_t end = text.find('\n');
    if (end == std::string_view::npos) return "";
    text.remove_prefix(end + 1);
  }
  text = text.substr(0, text.find_first_of("\r\n"));
  // With no column, a caret at the start of the code.
  const size_t caret =
      std::min(column > 0 ? size_t{column} - 1 : text.find_first_not_of(" \t"), text.size());
  const size_t start = caret - std::min(caret, kContextBytes);
  const std::string before = printable(text.substr(start, caret - start));
  std::string indent;
  for (const unsigned char c : before) {
    if ((c & 0xC0) != 0x80) indent += c == '\t' ? '\t' : ' ';
  }
  return before + printable(text.substr(caret, kContextBytes)) + "\n" + indent + "^\n";
}

std::string bar(double fraction) {
  constexpr double kWidth = 30;
  std::string drawn;
  for (long i = std::lround(fraction * kWidth); i > 0; --i) drawn += "█";
  return drawn.empty() ? "▏" : drawn;
}

std::string formatRequirements(const v1::Requirements& needs) {
  std::vector<std::string> pieces;
  if (!needs.min_rocm().empty()) pieces.push_back("ROCm " + needs.min_rocm() + " or newer");
  if (!needs.min_driver().empty()) pieces.push_back("driver " + needs.min_driver() + " or newer");
  if (!needs.min_vulkan().empty()) pieces.push_back("Vulkan " + needs.min_vulkan() + " or newer");
  if (needs.code_object_version() != 0)
    pieces.push_back(absl::StrCat("code object version ", needs.code_object_version()));
  if (!needs.spirv_version().empty()) pieces.push_back("SPIR-V " + needs.spirv_version());
  pieces.insert(pieces.end(), needs.capabilities().begin(), needs.capabilities().end());
  pieces.insert(pieces.end(), needs.extensions().begin(), needs.extensions().end());
  return pieces.empty() ? "" : printable("  needs " + absl::StrJoin(pieces, ", ") + "\n");
}

}  // namespace

std::string formatDiagnostics(const Compiled& compiled, std::string_view module, bool name_target) {
  std::string text;
  for (const v1::Diagnostic& diagnostic : compiled.result.diagnostics()) {
    const bool in_module = diagnostic.file().empty();
    text += printable(absl::StrCat(formatDiagnostic(diagnostic, compiled.input),
                                   name_target ? " [" + compiled.result.target() + "]" : "", "\n"));
    if (in_module && diagnostic.line() > 0) {
      text += quoteLine(module, diagnostic.line(), diagnostic.column());
    }
  }
  return text;
}

std::string formatSummary(const Compiled& compiled) {
  const v1::Result& result = compiled.result;
  const auto cached = std::ranges::count_if(result.kernels(), &v1::Kernel::cached);
  return printable(absl::StrCat(
      compiled.input, " for ", result.target(), ": ",
      compiled.output.empty() ? enumWord(v1::Outcome_Name(result.outcome())) : compiled.output,
      " (", result.kernels_size(), result.kernels_size() == 1 ? " kernel, " : " kernels, ",
      cached > 0 && !result.cached() ? absl::StrCat(cached, " of them cached, ") : "",
      formatSeconds(result.seconds()), result.cached() ? ", cached" : "", ")\n"));
}

std::string formatKernels(const v1::Result& result) {
  if (result.kernels().empty()) return "";
  std::vector<std::vector<std::string>> rows = {
      {"registers", "scalar", "spills", "shared", "scratch", "threads", "kernel"}};
  for (const v1::Kernel& kernel : result.kernels()) {
    const std::string arguments =
        absl::StrJoin(kernel.arguments(), ", ", [](std::string* out, const v1::Argument& argument) {
          absl::StrAppend(out, argument.type(), argument.name().empty() ? "" : " ",
                          argument.name());
        });
    rows.push_back(
        {kernel.has_registers() ? std::to_string(kernel.registers()) : "-",
         kernel.has_scalar_registers() ? std::to_string(kernel.scalar_registers()) : "-",
         kernel.has_spills() ? std::to_string(kernel.spills()) : "-",
         kernel.has_shared_bytes() ? formatBytes(kernel.shared_bytes()) : "-",
         kernel.has_scratch_bytes() ? formatBytes(kernel.scratch_bytes()) : "-",
         kernel.has_max_block_threads() ? std::to_string(kernel.max_block_threads()) : "-",
         printable(kernel.name() + "(" + arguments + ")")});
  }
  return formatTable("rrrrrrl", rows) + formatRequirements(result.requirements());
}

std::string formatLaunches(const v1::Result& result) {
  const auto sizes = [](const google::protobuf::RepeatedPtrField<v1::Size>& extents) {
    if (extents.empty()) return std::string("the caller's");
    return absl::StrJoin(extents, " x ", [](std::string* out, const v1::Size& size) {
      *out += size.has_expression() ? size.expression() : std::to_string(size.constant());
    });
  };
  std::string text;
  for (const v1::Function& function : result.functions()) {
    for (const v1::Function::Assertion& assertion : function.assertions())
      absl::StrAppend(&text, "  ", function.name(), " refuses a call where: ", assertion.message(),
                      "\n");
  }
  for (const v1::Launch& launch : result.launches()) {
    const std::string values =
        absl::StrJoin(launch.arguments(), ", ",
                      [](std::string* out, const v1::Argument& given) { *out += given.value(); });
    absl::StrAppend(&text, "  ", launch.function(), " launches ", launch.kernel(), "(", values,
                    "), grid ", sizes(launch.grid()), ", block ", sizes(launch.block()), "\n");
  }
  return printable(text);
}

std::string formatTimings(const google::protobuf::RepeatedPtrField<v1::PassTiming>& passes,
                          double total_seconds) {
  constexpr size_t kShown = 20;
  if (passes.empty() || total_seconds <= 0) return "";
  std::vector<const v1::PassTiming*> sorted(passes.pointer_begin(), passes.pointer_end());
  std::ranges::sort(sorted, std::greater(), &v1::PassTiming::seconds);
  const auto share = [&](double seconds) {
    return absl::StrFormat("%.1f%%", 100 * seconds / total_seconds);
  };

  std::vector<std::vector<std::string>> rows = {{"time", "share", "runs", "stage", "pass"}};
  double rest = 0;
  for (const v1::PassTiming* row : sorted) {
    if (rows.size() > kShown) {
      rest += row->seconds();
      continue;
    }
    rows.push_back({formatSeconds(row->seconds()), share(row->seconds()),
                    std::to_string(row->runs()), printable(row->stage()), printable(row->name()),
                    bar(row->seconds() / sorted.front()->seconds())});
  }
  std::string table = formatTable("rrrlll", rows);
  if (sorted.size() > kShown) {
    absl::StrAppend(&table, "  and ", sorted.size() - kShown, " faster passes, ", share(rest),
                    " together; --json has them all\n");
  }
  return table;
}

std::string formatStages(const v1::Result& result) {
  std::vector<std::pair<std::string, double>> stages;
  for (const v1::PassTiming& row : result.passes()) {
    auto stage = std::ranges::find(stages, row.stage(), &std::pair<std::string, double>::first);
    if (stage == stages.end()) stage = stages.insert(stage, {row.stage(), 0});
    stage->second += row.seconds();
  }
  if (stages.empty()) return "";
  return "  by stage: " +
         absl::StrJoin(stages, ", ",
                       [](std::string* out, const auto& stage) {
                         absl::StrAppend(out, printable(stage.first), " ",
                                         formatSeconds(stage.second));
                       }) +
         "\n";
}

}  // namespace passmill::cli
