#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct redisContext;  // NOLINT(readability-identifier-naming): hiredis's.

namespace passmill::server {

struct RedisAddress {
  std::string host;
  int port = 6379;
  std::string user;
  std::string password;
  std::string database;

  // An error quotes nothing of the URL.
  static absl::StatusOr<RedisAddress> parse(const std::string& url);
};

// One connection, made when needed. For one thread.
class Redis {
 public:
  Redis(const RedisAddress& address, std::chrono::microseconds timeout);

  // Returns the strings in the reply, in order. UNAVAILABLE if Redis cannot be reached, is too slow
  // or does not let us in, and FAILED_PRECONDITION if it refuses the command.
  absl::StatusOr<std::vector<std::string>> run(const std::vector<std::string_view>& command);

 private:
  absl::Status connect();
  absl::StatusOr<std::vector<std::string>> send(const std::vector<std::string_view>& command);

  const RedisAddress& address_;
  const std::chrono::microseconds timeout_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

}  // namespace passmill::server
