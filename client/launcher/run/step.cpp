#include "client/launcher/run/step.h"

#include <fcntl.h>

#include "client/launcher/local_runs.h"
#include "support/files.h"
#include "support/unique_fd.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kMode = 0666;

absl::Status faultOf(const fs::path& file) {
  return runLocally(kSystem, file.native() + ": " + lastError());
}

absl::Status writeThrough(const fs::path& file, std::string_view contents) {
  const UniqueFd fd(open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, kMode));
  return fd && writeAll(fd.get(), contents) ? absl::OkStatus() : faultOf(file);
}

}  // namespace

absl::StatusOr<std::string> readWorkFile(const fs::path& file) {
  std::optional<std::string> contents = readFile(file);
  if (!contents) return faultOf(file);
  return *std::move(contents);
}

absl::Status writeWorkFile(const fs::path& file, std::string_view contents) {
  std::error_code shows_below;
  fs::create_directories(file.parent_path(), shows_below);
  return writeThrough(file, contents);
}

absl::Status writeOutput(const fs::path& file, std::string_view contents) {
  std::error_code missing;
  const fs::file_status status = fs::symlink_status(file, missing);
  if (fs::exists(status) && !fs::is_regular_file(status)) return writeThrough(file, contents);
  return replaceFile(file, contents, kMode) ? absl::OkStatus() : faultOf(file);
}

}  // namespace passmill::launcher
