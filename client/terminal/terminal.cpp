#include "client/terminal/terminal.h"

#include <absl/strings/str_format.h>
#include <unistd.h>

#include <algorithm>

#include "support/environment.h"
#include "support/text.h"

namespace passmill {
namespace {

size_t characterCount(std::string_view text) {
  return static_cast<size_t>(
      std::ranges::count_if(text, [](unsigned char c) { return (c & 0xC0) != 0x80; }));
}

}  // namespace

ExitStatus exitStatusFor(const absl::Status& status) {
  if (status.ok()) return kCompiled;
  if (absl::IsInvalidArgument(status)) return kUsage;
  return absl::IsFailedPrecondition(status) || absl::IsOutOfRange(status) ? kNotCompiled
                                                                          : kNoService;
}

ExitStatus complain(const absl::Status& status) {
  print(stderr, "passmill: error: " + printable(std::string(status.message())) + "\n");
  return exitStatusFor(status);
}

void print(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

std::string formatTable(std::string_view alignment,
                        const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], characterCount(row[i]));
  }
  std::string table;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - characterCount(row[i]), ' ');
      line += "  " + (alignment[i] == 'r' ? padding + row[i] : row[i] + padding);
    }
    table += line.erase(line.find_last_not_of(' ') + 1) + "\n";
  }
  return table;
}

ProgressLine::ProgressLine()
    : enabled_(isatty(STDERR_FILENO) != 0 && environmentVariable("TERM") != "dumb") {}

void ProgressLine::show(const std::string& text) {
  if (!enabled_) return;
  print(stderr, "\r" + text + "\033[K");
  shown_ = true;
}

void ProgressLine::clear() {
  if (std::exchange(shown_, false)) print(stderr, "\r\033[K");
}

}  // namespace passmill
