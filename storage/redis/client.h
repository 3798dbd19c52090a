#pragma once

#include <atomic>
#include <chrono>
#include <string_view>

#include "storage/connection.h"
#include "storage/redis/socket.h"

struct redisReader;  // NOLINT(readability-identifier-naming): hiredis's.

namespace passmill::storage {

// What the clients of one Redis share.
struct RedisServer {
  RedisAddress address;
  // For each wait on a socket.
  std::chrono::microseconds timeout{};
  // If set, it has the password, and is read for each new connection.
  std::unique_ptr<RotatingFile> password_file = nullptr;
  // Null without TLS.
  std::shared_ptr<ClientTls> tls = nullptr;
  // How often a client has found that the address leads to a new primary. The others then leave
  // the old one too, though it still answers their reads.
  std::atomic<unsigned> failovers = 0;
};

// Sends commands over one socket, which it opens when needed. For one thread. Its faults are those
// of a Connection.
class RedisClient {
 public:
  using Command = std::vector<std::string_view>;
  // The strings in a reply, in order.
  using Reply = absl::StatusOr<std::vector<std::string>>;
  // Sees each reply before the next is read, and may replace it.
  using OnReply = void (*)(Reply&);

  RedisClient(std::shared_ptr<RedisServer> server, KeepGoing keep_going);

  // Whether it is a replica's refusal: of a write, or of anything while its primary is gone.
  static bool isFromReplica(const Reply& reply);

  // One round trip, with a reply for each command. Redis may refuse some and run the others. A
  // command may be sent twice.
  absl::StatusOr<std::vector<Reply>> pipeline(std::span<const Command> commands,
                                              OnReply on_reply = nullptr);
  Reply run(const Command& command);

 private:
  absl::Status connect();
  absl::Status logIn();
  absl::StatusOr<std::vector<Reply>> exchange(std::span<const Command> commands, OnReply on_reply);
  // These two close the socket if it fails.
  absl::Status send(std::span<const Command> commands);
  Reply receive();
  // One command, whether or not the caller still waits.
  Reply greet(const Command& command);

  const std::shared_ptr<RedisServer> server_;
  const KeepGoing keep_going_;
  std::unique_ptr<RedisSocket> socket_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
  // The server's count when the socket was opened.
  unsigned failovers_ = 0;
};

}  // namespace passmill::storage
