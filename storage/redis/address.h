#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace passmill::storage {

struct RedisAddress {
  std::string host;
  int port = 6379;
  std::string user;
  std::string password;
  std::string database;
  bool tls = false;

  // An error is worded to follow the name of the setting, and quotes nothing of the URL.
  static absl::StatusOr<RedisAddress> parse(const std::string& url);
};

}  // namespace passmill::storage
