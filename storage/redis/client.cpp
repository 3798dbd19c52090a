#include "storage/redis/client.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <hiredis/hiredis.h>

#include <algorithm>

namespace passmill::storage {
namespace {

void collect(const redisReply& reply, std::vector<std::string>& strings) {
  if (reply.type == REDIS_REPLY_STRING) strings.emplace_back(reply.str, reply.len);
  for (const redisReply* element : std::span(reply.element, reply.elements))
    collect(*element, strings);
}

bool isFromReplica(const RedisClient::Reply& reply) {
  return absl::StartsWith(reply.status().message(), "READONLY");
}

}  // namespace

RedisClient::RedisClient(RedisAddress address, std::chrono::microseconds timeout,
                         KeepGoing keep_going)
    : address_(std::move(address)),
      timeout_(timeout),
      keep_going_(std::move(keep_going)),
      context_(nullptr, redisFree) {}

absl::StatusOr<std::vector<RedisClient::Reply>> RedisClient::pipeline(
    std::span<const Command> commands) {
  if (context_) {
    // Redis may have closed a connection that was idle. After a failover, an open one leads to what
    // is now a replica, and the address to the new primary. Both get a second try.
    auto replies = exchange(commands);
    if (replies.ok() ? std::ranges::none_of(*replies, isFromReplica)
                     : !absl::IsUnavailable(replies.status())) {
      return replies;
    }
  }
  if (const absl::Status status = connect(); !status.ok()) {
    context_.reset();
    return absl::UnavailableError(status.message());
  }
  if (!keep_going_()) return absl::CancelledError();
  return exchange(commands);
}

RedisClient::Reply RedisClient::run(const Command& command) {
  auto replies = pipeline({&command, 1});
  if (!replies.ok()) return replies.status();
  return std::move(replies->front());
}

// It takes several round trips, so it tells the caller of each answer. It does not stop for one who
// has left, or a server that is slow to reach would never be reached.
absl::Status RedisClient::connect() {
  const timeval limit{.tv_sec = timeout_.count() / 1'000'000,
                      .tv_usec = timeout_.count() % 1'000'000};
  context_.reset(redisConnectWithTimeout(address_.host.c_str(), address_.port, limit));
  if (!context_ || context_->err != 0 || redisSetTimeout(context_.get(), limit) != REDIS_OK) {
    return absl::UnavailableError(context_ ? context_->errstr : "out of memory");
  }
  keep_going_();
  if (!address_.password.empty()) {
    enqueue(address_.user.empty() ? Command{"AUTH", address_.password}
                                  : Command{"AUTH", address_.user, address_.password});
    // An error may repeat the command.
    if (const Reply reply = receive(); !reply.ok()) {
      return absl::UnavailableError(
          absl::StrReplaceAll(reply.status().message(), {{address_.password, "..."}}));
    }
    keep_going_();
  }
  enqueue(address_.database.empty() ? Command{"PING"} : Command{"SELECT", address_.database});
  return receive().status();
}

absl::StatusOr<std::vector<RedisClient::Reply>> RedisClient::exchange(
    std::span<const Command> commands) {
  for (const Command& command : commands) enqueue(command);
  std::vector<Reply> replies;
  while (replies.size() < commands.size()) {
    replies.push_back(receive());
    if (!context_) return replies.back().status();
    if (!keep_going_()) {
      // The replies that are on their way would be taken for those of the next commands.
      if (replies.size() < commands.size()) context_.reset();
      return absl::CancelledError();
    }
  }
  return replies;
}

void RedisClient::enqueue(const Command& command) {
  std::vector<const char*> words;
  std::vector<size_t> sizes;
  for (const std::string_view word : command) {
    words.push_back(word.data());  // NOLINT(bugprone-suspicious-stringview-data-usage): with sizes.
    sizes.push_back(word.size());
  }
  // A failure stays in the context, where receive finds it.
  redisAppendCommandArgv(context_.get(), static_cast<int>(words.size()), words.data(),
                         sizes.data());
}

RedisClient::Reply RedisClient::receive() {
  void* received = nullptr;
  if (context_->err != 0 || redisGetReply(context_.get(), &received) != REDIS_OK) {
    absl::Status lost = absl::UnavailableError(context_->errstr);
    context_.reset();
    return lost;
  }
  const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(received),
                                                           freeReplyObject);
  if (reply->type == REDIS_REPLY_ERROR) return absl::FailedPreconditionError(reply->str);
  std::vector<std::string> strings;
  collect(*reply, strings);
  return strings;
}

}  // namespace passmill::storage
