#include "storage/redis.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <hiredis/hiredis.h>

#include <regex>
#include <span>

namespace passmill::server {
namespace {

std::string percentDecoded(const std::string& text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool escape = text[at] == '%' && at + 2 < text.size() &&
                        absl::ascii_isxdigit(text[at + 1]) && absl::ascii_isxdigit(text[at + 2]);
    decoded += escape ? absl::HexStringToBytes(text.substr(at + 1, 2)) : text.substr(at, 1);
    if (escape) at += 2;
  }
  return decoded;
}

void collect(const redisReply& reply, std::vector<std::string>& strings) {
  if (reply.type == REDIS_REPLY_STRING) strings.emplace_back(reply.str, reply.len);
  for (const redisReply* element : std::span(reply.element, reply.elements))
    collect(*element, strings);
}

}  // namespace

absl::StatusOr<RedisAddress> RedisAddress::parse(const std::string& url) {
  if (url.starts_with("rediss://") || url.starts_with("valkeys://")) {
    return absl::InvalidArgumentError(
        "--shared-cache does not speak TLS; put stunnel between, as docs/fleet.md shows");
  }
  constexpr size_t kMaxBytes = 2048;
  const std::regex form(
      R"((?:redis|valkey)://(?:([^:@]*)(?::(.*))?@)?(?:\[([\w:.]+)\]|([\w.-]+))(?::(\d+))?(?:/(\d*))?)");
  std::smatch parts;
  RedisAddress address;
  if (url.size() > kMaxBytes || !std::regex_match(url, parts, form) ||
      (parts[5].matched && !absl::SimpleAtoi(parts.str(5), &address.port)) ||
      address.port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        "--shared-cache takes redis://[USER[:PASSWORD]@]HOST[:PORT][/DB]");
  }
  address.user = percentDecoded(parts[1]);
  address.password = percentDecoded(parts[2]);
  address.host = parts.str(3) + parts.str(4);
  address.database = parts[6];
  return address;
}

Redis::Redis(const RedisAddress& address, std::chrono::microseconds timeout)
    : address_(address), timeout_(timeout), context_(nullptr, redisFree) {}

absl::StatusOr<std::vector<std::string>> Redis::run(const std::vector<std::string_view>& command) {
  if (context_) {
    // Redis may have closed a connection that was idle, so that gets a second try.
    auto reply = send(command);
    if (context_) return reply;
  }
  if (const absl::Status status = connect(); !status.ok()) {
    context_.reset();
    return absl::UnavailableError(status.message());
  }
  return send(command);
}

absl::Status Redis::connect() {
  const timeval limit{.tv_sec = timeout_.count() / 1'000'000,
                      .tv_usec = timeout_.count() % 1'000'000};
  context_.reset(redisConnectWithTimeout(address_.host.c_str(), address_.port, limit));
  if (!context_ || context_->err != 0 || redisSetTimeout(context_.get(), limit) != REDIS_OK) {
    return absl::UnavailableError(context_ ? context_->errstr : "out of memory");
  }
  if (!address_.password.empty()) {
    const auto reply = address_.user.empty() ? send({"AUTH", address_.password})
                                             : send({"AUTH", address_.user, address_.password});
    // An error may repeat the command.
    if (!reply.ok()) {
      return absl::UnavailableError(
          absl::StrReplaceAll(reply.status().message(), {{address_.password, "..."}}));
    }
  }
  return (address_.database.empty() ? send({"PING"}) : send({"SELECT", address_.database}))
      .status();
}

absl::StatusOr<std::vector<std::string>> Redis::send(const std::vector<std::string_view>& command) {
  std::vector<const char*> words;
  std::vector<size_t> sizes;
  for (const std::string_view word : command) {
    words.push_back(word.data());  // NOLINT(bugprone-suspicious-stringview-data-usage): with sizes.
    sizes.push_back(word.size());
  }
  const std::unique_ptr<redisReply, void (*)(void*)> reply(
      static_cast<redisReply*>(redisCommandArgv(context_.get(), static_cast<int>(words.size()),
                                                words.data(), sizes.data())),
      freeReplyObject);
  if (!reply) {
    absl::Status lost = absl::UnavailableError(context_->errstr);
    context_.reset();
    return lost;
  }
  if (reply->type == REDIS_REPLY_ERROR) return absl::FailedPreconditionError(reply->str);
  std::vector<std::string> strings;
  collect(*reply, strings);
  return strings;
}

}  // namespace passmill::server
