#pragma once

#include <absl/status/status.h>

#include <filesystem>

namespace passmill {

// The daemon that a user's clients start for themselves and share. There is one for each version of
// passmill and each cache folder. Its socket and its log are in a folder that only the user can
// enter.
class PrivateDaemon {
 public:
  PrivateDaemon();

  // Whether that folder can be used.
  [[nodiscard]] const absl::Status& status() const { return status_; }
  [[nodiscard]] const std::filesystem::path& socket() const { return socket_; }

  // Starts the daemon unless it is listening. Of many clients that do this at once, one starts it.
  [[nodiscard]] absl::Status ensureRunning() const;

 private:
  [[nodiscard]] std::filesystem::path sibling(const char* extension) const;

  std::filesystem::path program_;
  std::filesystem::path cache_folder_;
  std::filesystem::path socket_;
  absl::Status status_;
};

}  // namespace passmill
