#include "storage/redis/address.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>

#include <regex>

namespace passmill::storage {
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

}  // namespace

absl::StatusOr<RedisAddress> RedisAddress::parse(const std::string& url) {
  constexpr size_t kMaxBytes = 2048;
  const std::regex form(
      R"((?:redis|valkey)s?://(?:([^:@]*)(?::(.*))?@)?(?:\[([\w:.]+)\]|([\w.-]+))(?::(\d+))?(?:/(\d*))?)");
  std::smatch parts;
  RedisAddress address;
  if (url.size() > kMaxBytes || !std::regex_match(url, parts, form) ||
      (parts[5].matched && !absl::SimpleAtoi(parts.str(5), &address.port)) ||
      address.port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        "takes redis://[USER[:PASSWORD]@]HOST[:PORT][/DB], the same with rediss://, or "
        "s3://BUCKET[/PREFIX]");
  }
  address.user = percentDecoded(parts[1]);
  address.password = percentDecoded(parts[2]);
  address.host = parts.str(3) + parts.str(4);
  address.database = parts[6];
  address.tls = url.starts_with("rediss:") || url.starts_with("valkeys:");
  return address;
}

}  // namespace passmill::storage
