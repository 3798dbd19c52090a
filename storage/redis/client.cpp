#include "storage/redis/client.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <hiredis/hiredis.h>

#include <algorithm>
#include <array>

namespace passmill::storage {
namespace {

void collect(const redisReply& reply, std::vector<std::string>& strings) {
  if (reply.type == REDIS_REPLY_STRING) strings.emplace_back(reply.str, reply.len);
  for (const redisReply* element : std::span(reply.element, reply.elements))
    collect(*element, strings);
}

}  // namespace

RedisClient::RedisClient(std::shared_ptr<RedisServer> server, KeepGoing keep_going)
    : server_(std::move(server)),
      keep_going_(std::move(keep_going)),
      reader_(nullptr, redisReaderFree) {}

bool RedisClient::isFromReplica(const Reply& reply) {
  const absl::string_view error = reply.status().message();
  return absl::StartsWith(error, "READONLY") || absl::StartsWith(error, "MASTERDOWN");
}

absl::StatusOr<std::vector<RedisClient::Reply>> RedisClient::pipeline(
    std::span<const Command> commands, OnReply on_reply) {
  bool met_replica = false;
  if (socket_ && failovers_ == server_->failovers) {
    // Redis may have closed a connection that was idle. After a failover, an open one leads to what
    // is now a replica, and the address to the new primary. Both get a second try.
    auto replies = exchange(commands, on_reply);
    met_replica = replies.ok() && std::ranges::any_of(*replies, isFromReplica);
    if (!met_replica && !absl::IsUnavailable(replies.status())) return replies;
  }
  if (const absl::Status status = connect(); !status.ok()) {
    socket_.reset();
    return absl::UnavailableError(status.message());
  }
  if (!keep_going_()) return absl::CancelledError();
  auto replies = exchange(commands, on_reply);
  if (met_replica && replies.ok() && std::ranges::none_of(*replies, isFromReplica)) {
    failovers_ = ++server_->failovers;
  }
  return replies;
}

RedisClient::Reply RedisClient::run(const Command& command) {
  auto replies = pipeline({&command, 1});
  if (!replies.ok()) return replies.status();
  return std::move(replies->front());
}

// It takes several round trips, so it tells the caller of each answer. It does not stop for one who
// has left, or a server that is slow to reach would never be reached.
absl::Status RedisClient::connect() {
  const RedisAddress& address = server_->address;
  failovers_ = server_->failovers;
  socket_.reset();
  absl::StatusOr<RedisSocket> socket = RedisSocket::connect(address, server_->timeout);
  if (!socket.ok()) return socket.status();
  keep_going_();
  if (server_->tls) {
    if (absl::Status status = socket->startTls(*server_->tls, address.host); !status.ok()) {
      return status;
    }
    keep_going_();
  }
  socket_ = std::make_unique<RedisSocket>(*std::move(socket));
  reader_.reset(redisReaderCreate());
  if (absl::Status status = logIn(); !status.ok()) return status;
  return greet(address.database.empty() ? Command{"PING"} : Command{"SELECT", address.database})
      .status();
}

absl::Status RedisClient::logIn() {
  const std::string& user = server_->address.user;
  std::string password = server_->address.password;
  if (server_->password_file) {
    const absl::StatusOr<std::string> text = server_->password_file->read();
    if (!text.ok()) return text.status();
    password = std::string(absl::StripAsciiWhitespace(*text));
  }
  if (password.empty()) return absl::OkStatus();
  const Reply reply =
      greet(user.empty() ? Command{"AUTH", password} : Command{"AUTH", user, password});
  // An error may repeat the command. For one that Redis does not know, it cuts the password short.
  if (!reply.ok()) {
    const absl::string_view error = reply.status().message();
    return absl::UnavailableError(
        absl::StrReplaceAll(error.substr(0, error.find(", with args")), {{password, "..."}}));
  }
  keep_going_();
  return absl::OkStatus();
}

RedisClient::Reply RedisClient::greet(const Command& command) {
  if (absl::Status status = send({&command, 1}); !status.ok()) return status;
  return receive();
}

absl::StatusOr<std::vector<RedisClient::Reply>> RedisClient::exchange(
    std::span<const Command> commands, OnReply on_reply) {
  if (absl::Status status = send(commands); !status.ok()) return status;
  std::vector<Reply> replies;
  while (replies.size() < commands.size()) {
    replies.push_back(receive());
    if (!socket_) return replies.back().status();
    if (on_reply != nullptr) on_reply(replies.back());
    if (!keep_going_()) {
      // The replies that are on their way would be taken for those of the next commands.
      if (replies.size() < commands.size()) socket_.reset();
      return absl::CancelledError();
    }
  }
  return replies;
}

absl::Status RedisClient::send(std::span<const Command> commands) {
  std::string bytes;
  for (const Command& command : commands) {
    absl::StrAppend(&bytes, "*", command.size(), "\r\n");
    for (const std::string_view word : command) {
      absl::StrAppend(&bytes, "$", word.size(), "\r\n");
      bytes.append(word).append("\r\n");
    }
  }
  absl::Status status = socket_->send(bytes);
  if (!status.ok()) socket_.reset();
  return status;
}

RedisClient::Reply RedisClient::receive() {
  void* received = nullptr;
  std::array<char, size_t{64} << 10> buffer;
  while (redisReaderGetReply(reader_.get(), &received) == REDIS_OK && received == nullptr) {
    const absl::StatusOr<size_t> count = socket_->receive(buffer);
    if (!count.ok()) {
      socket_.reset();
      return count.status();
    }
    redisReaderFeed(reader_.get(), buffer.data(), *count);
  }
  if (received == nullptr) {
    socket_.reset();
    return absl::UnavailableError(reader_->errstr);
  }
  const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(received),
                                                           freeReplyObject);
  if (reply->type == REDIS_REPLY_ERROR) return absl::FailedPreconditionError(reply->str);
  std::vector<std::string> strings;
  collect(*reply, strings);
  return strings;
}

}  // namespace passmill::storage
