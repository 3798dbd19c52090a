#pragma once

#include <absl/status/statusor.h>

#include <filesystem>

#include "client/surroundings.h"

namespace passmill {

// The daemon that a user's clients start for themselves and share. There is one for each version of
// passmill, each cache folder, each passmilld program and each kind of surroundings, so no client
// is served with another's toolchain, settings or limits. Its socket and its log are in a folder
// that only the user can enter.
class PrivateDaemon {
 public:
  PrivateDaemon();

  // Whether that folder can be used now. It is made if it is missing.
  [[nodiscard]] absl::Status claimFolder() const;
  // For the limits that the calling thread has now.
  [[nodiscard]] std::filesystem::path socket() const;

  // Starts the daemon unless it is listening, and returns its socket. Of many clients that do this
  // at once, one starts it.
  [[nodiscard]] absl::StatusOr<std::filesystem::path> ensureRunning() const;

 private:
  // Empty if there is none.
  std::filesystem::path program_;
  std::filesystem::path cache_folder_;
  std::filesystem::path runtime_folder_;
  Surroundings surroundings_;
};

}  // namespace passmill
