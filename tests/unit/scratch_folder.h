#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

namespace passmill {

// A new folder, removed with all that is in it at the end of the test.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = "/tmp/passmill-test-XXXXXX";
    path_ = mkdtemp(name.data());
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code error;
    std::filesystem::remove_all(path_, error);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace passmill
