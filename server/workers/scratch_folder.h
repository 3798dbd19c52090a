#pragma once

#include <filesystem>

#include "support/unique_fd.h"

namespace passmill::server {

// A worker's private folder, in $TMPDIR or /tmp. It is removed with this object.
class ScratchFolder {
 public:
  // The path is empty if no folder could be made. Few jobs need one.
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // Removes the folders of this user's daemons that were killed.
  static void removeAbandoned();

 private:
  std::filesystem::path path_;
  // Locked for as long as the folder is in use.
  UniqueFd lock_;
};

}  // namespace passmill::server
