// Small files that people write by hand.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>

namespace passmill::server {

// `flag` is for the error.
absl::StatusOr<std::string> readSmallFile(const std::filesystem::path& file,
                                          const std::string& flag);

// The same on every machine, however the file was saved.
absl::StatusOr<std::string> readSecret(const std::filesystem::path& file, const std::string& flag);

}  // namespace passmill::server
