#pragma once

#include <chrono>
#include <string_view>

#include "storage/connection.h"
#include "storage/redis/address.h"

struct redisContext;  // NOLINT(readability-identifier-naming): hiredis's.

namespace passmill::storage {

// Sends commands over one socket, which it opens when needed. For one thread. Its faults are those
// of a Connection. The process must ignore SIGPIPE.
class RedisClient {
 public:
  using Command = std::vector<std::string_view>;
  // The strings in a reply, in order.
  using Reply = absl::StatusOr<std::vector<std::string>>;

  RedisClient(RedisAddress address, std::chrono::microseconds timeout, KeepGoing keep_going);

  // One round trip, with a reply for each command. Redis may refuse some and run the others. A
  // command may be sent twice.
  absl::StatusOr<std::vector<Reply>> pipeline(std::span<const Command> commands);
  Reply run(const Command& command);

 private:
  absl::Status connect();
  absl::StatusOr<std::vector<Reply>> exchange(std::span<const Command> commands);
  void enqueue(const Command& command);
  // Sends what is queued, and takes the next reply.
  Reply receive();

  const RedisAddress address_;
  const std::chrono::microseconds timeout_;
  const KeepGoing keep_going_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

}  // namespace passmill::storage
