#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <mutex>
#include <optional>
#include <string>

namespace passmill::storage {

// A small text file, such as a password, that may be replaced while the daemon runs. For any
// thread.
class RotatingFile {
 public:
  // `setting` is the flag or variable that names it, for the error.
  RotatingFile(std::filesystem::path path, std::string setting)
      : path_(std::move(path)), setting_(std::move(setting)) {}

  // Its text now, without an editor's marks. A pipe, or a file that has gone, keeps its last text.
  absl::StatusOr<std::string> read();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // The path and the setting.
  [[nodiscard]] std::string name() const { return path_.native() + " (" + setting_ + ")"; }

 private:
  const std::filesystem::path path_;
  const std::string setting_;
  std::mutex mutex_;
  std::optional<std::string> text_;
};

}  // namespace passmill::storage
