// nvcc writes the dependency file itself, from the line markers of all its preprocessed files. No
// command does that, so the launcher writes the same.
#pragma once

#include <optional>
#include <set>

#include "client/launcher/command.h"

namespace passmill::launcher {

struct DependencyOptions {
  std::string source;
  std::string target;
  bool system_headers = true;
  bool phony_rules = false;
};

// Whether the word after this one is for another program, as after -Xcompiler.
bool passesOn(std::string_view flag);

// Nothing for a use that we do not imitate.
std::optional<DependencyOptions> dependencyOptions(const Command& words, const std::string& source,
                                                   const std::string& output);

class DependencyList {
 public:
  explicit DependencyList(DependencyOptions options);

  void add(std::string_view preprocessed);
  [[nodiscard]] std::string rules() const;

 private:
  void addFile(std::string_view file);

  DependencyOptions options_;
  std::vector<std::string> files_;
  std::set<std::string, std::less<>> seen_;
};

}  // namespace passmill::launcher
