// Writing for people, and exit statuses: what the commands and the launcher share.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace passmill {

enum ExitStatus : uint8_t { kCompiled = 0, kNotCompiled = 1, kUsage = 2, kNoService = 3 };

ExitStatus exitStatusFor(const absl::Status& status);

// Prints the error on standard error, and returns its exit status.
ExitStatus complain(const absl::Status& status);

void print(std::FILE* stream, std::string_view text);

// Lines up columns. `alignment` has an 'l' or an 'r' for each.
std::string formatTable(std::string_view alignment,
                        const std::vector<std::vector<std::string>>& rows);

// A line on standard error that is rewritten in place. It shows only on a terminal.
class ProgressLine {
 public:
  ProgressLine();
  [[nodiscard]] bool enabled() const { return enabled_; }
  void show(const std::string& text);
  void clear();

 private:
  bool enabled_;
  bool shown_ = false;
};

}  // namespace passmill
