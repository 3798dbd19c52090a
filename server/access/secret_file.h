// Small files that people write by hand.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>

namespace passmill::server {

// `flag` is for the error.
absl::StatusOr<std::string> readSmallFile(const std::filesystem::path& file,
                                          const std::string& flag);

// For a file that is read again and again: it never waits, as it would for a pipe's writer.
absl::StatusOr<std::string> readWatchedFile(const std::filesystem::path& file,
                                            const std::string& flag);

// The same on every machine, however the file was saved.
absl::StatusOr<std::string> readSecret(const std::filesystem::path& file, const std::string& flag);

}  // namespace passmill::server
