#pragma once

#include <filesystem>
#include <string_view>

#include "support/unique_fd.h"

namespace passmill {

// A new folder that only this user can enter. It is removed, with all that is in it, when this
// object is destroyed. removeAbandoned is for programs that end before that.
class TemporaryFolder {
 public:
  // $TMPDIR if that is an absolute path, or else /tmp.
  static std::filesystem::path defaultParent();

  // Its name is the prefix and six random characters.
  explicit TemporaryFolder(std::string_view prefix = "passmill-",
                           const std::filesystem::path& parent = defaultParent());
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  // Absolute. Empty if no folder could be made.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // Removes this user's folders with that prefix whose programs were killed.
  static void removeAbandoned(std::string_view prefix,
                              const std::filesystem::path& parent = defaultParent());

 private:
  std::filesystem::path path_;
  // Locked for as long as the folder is in use.
  UniqueFd lock_;
};

}  // namespace passmill
