#pragma once

#include <filesystem>

namespace passmill::launcher {

// A private folder in $TMPDIR, which is removed with this object or when a signal ends the program.
// Make it before any thread starts.
class WorkFolder {
 public:
  WorkFolder();
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  ~WorkFolder();

  // Empty if none could be made.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace passmill::launcher
