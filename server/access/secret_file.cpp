#include "server/access/secret_file.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>

#include "support/files.h"
#include "support/text.h"
#include "support/unique_fd.h"

namespace passmill::server {
namespace {

absl::StatusOr<std::string> read(const std::filesystem::path& file, const std::string& flag,
                                 int open_flags) {
  constexpr size_t kMaxBytes = size_t{4} << 20;
  const UniqueFd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC | open_flags));
  std::string contents;
  const bool ok = fd && readAll(fd.get(), contents, kMaxBytes + 1);
  if (ok && contents.size() <= kMaxBytes) return contents;
  return absl::InvalidArgumentError("cannot read " + file.native() + " (" + flag +
                                    "): " + (ok ? "it is over 4 MiB" : lastError()));
}

}  // namespace

absl::StatusOr<std::string> readSmallFile(const std::filesystem::path& file,
                                          const std::string& flag) {
  return read(file, flag, 0);
}

absl::StatusOr<std::string> readWatchedFile(const std::filesystem::path& file,
                                            const std::string& flag) {
  return read(file, flag, O_NONBLOCK);
}

absl::StatusOr<std::string> readSecret(const std::filesystem::path& file, const std::string& flag) {
  const absl::StatusOr<std::string> contents = readSmallFile(file, flag);
  if (!contents.ok()) return contents.status();
  return std::string(absl::StripAsciiWhitespace(plainText(*contents)));
}

}  // namespace passmill::server
