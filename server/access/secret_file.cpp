#include "server/access/secret_file.h"

#include <absl/strings/ascii.h>

#include "posix/files.h"

namespace passmill::server {

absl::StatusOr<std::string> readSmallFile(const std::filesystem::path& file,
                                          const std::string& flag) {
  constexpr size_t kMaxBytes = size_t{4} << 20;
  std::optional<std::string> contents = readFile(file, kMaxBytes + 1);
  if (contents && contents->size() <= kMaxBytes) return *std::move(contents);
  return absl::InvalidArgumentError("cannot read " + file.native() + " (" + flag +
                                    "): " + (contents ? "it is over 4 MiB" : lastError()));
}

absl::StatusOr<std::string> readSecret(const std::filesystem::path& file, const std::string& flag) {
  const absl::StatusOr<std::string> contents = readSmallFile(file, flag);
  if (!contents.ok()) return contents.status();
  return std::string(absl::StripAsciiWhitespace(plainText(*contents)));
}

}  // namespace passmill::server
