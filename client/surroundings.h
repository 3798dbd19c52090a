#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace passmill {

// What a daemon inherits from the process that starts it: variables, a working folder and limits.
//
// The variables and the folder are kept as they were when this was made, and a daemon is started
// with them. A process cannot take back a limit, so those are read when they are asked for.
class Surroundings {
 public:
  Surroundings();

  // Each is NAME=VALUE.
  [[nodiscard]] const std::vector<std::string>& variables() const { return variables_; }
  // The root if the folder has been removed.
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

  // All that would make a daemon that is started now differ from another, and little else:
  // processes with the same text share a daemon.
  [[nodiscard]] std::string describe() const;

 private:
  [[nodiscard]] std::string variable(const std::string& name) const;
  // The variables that choose the toolchain or a setting, and the configuration file.
  [[nodiscard]] std::string settings() const;

  std::vector<std::string> variables_;
  std::filesystem::path folder_;
  // Empty without PASSMILL_CONFIG.
  std::filesystem::path config_;
};

}  // namespace passmill
