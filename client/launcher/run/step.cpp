#include "client/launcher/run/step.h"

#include <elf.h>
#include <fcntl.h>

#include <cstring>

#include "client/launcher/local_runs.h"
#include "support/files.h"
#include "support/unique_fd.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kMode = 0666;
constexpr mode_t kProgramMode = 0777;

absl::Status faultOf(const fs::path& file) {
  return runLocally(kSystem, file.native() + ": " + lastError());
}

absl::Status writeThrough(const fs::path& file, std::string_view contents) {
  const UniqueFd fd(open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, kMode));
  return fd && writeAll(fd.get(), contents) ? absl::OkStatus() : faultOf(file);
}

// Clang, lld and the assembler do, so a tree of links to another build leaves that build alone.
// ptxas and the bundlers do not.
bool replacesLinks(std::string_view contents) {
  Elf64_Ehdr header{};
  if (!contents.starts_with(ELFMAG) || contents.size() < sizeof header) return false;
  std::memcpy(&header, contents.data(), sizeof header);
  return header.e_machine != EM_CUDA;
}

// It leads to a plain file or to nothing, and is no name for a descriptor, as /dev/stdout is.
bool isOrdinaryLink(const fs::path& file) {
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(file, error).parent_path(), error);
  return folder != "/dev" && !folder.native().starts_with("/proc/") &&
         (fs::is_regular_file(file, error) || !fs::exists(file, error));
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

absl::Status writeOutput(const fs::path& file, std::string_view contents, bool executable) {
  std::error_code missing;
  const fs::file_status status = fs::symlink_status(file, missing);
  if (fs::exists(status) && !fs::is_regular_file(status) &&
      !(replacesLinks(contents) && isOrdinaryLink(file))) {
    return writeThrough(file, contents);
  }
  return replaceFile(file, contents, executable ? kProgramMode : kMode) ? absl::OkStatus()
                                                                        : faultOf(file);
}

}  // namespace passmill::launcher
