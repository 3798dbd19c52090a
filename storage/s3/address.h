#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace passmill::storage {

struct S3Address {
  std::string bucket;
  // Empty, or it ends with a slash.
  std::string prefix;

  // The prefix is taken as it stands, without percent escapes. An error is worded to follow the
  // name of the setting, and quotes nothing of the URL.
  static absl::StatusOr<S3Address> parse(const std::string& url);
};

}  // namespace passmill::storage
