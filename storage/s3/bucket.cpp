#include "storage/s3/bucket.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <regex>

#include "support/addresses.h"
#include "support/environment.h"
#include "support/text.h"

namespace passmill::storage {
namespace {

std::string amazonEndpoint(const std::string& region) {
  return absl::StrCat("https://s3.", region, ".amazonaws.com",
                      region.starts_with("cn-") ? ".cn" : "");
}

// Amazon's certificates fit no name with more dots.
bool fitsInHostName(const std::string& bucket) {
  return isMadeOf(bucket, "-") && bucket == absl::AsciiStrToLower(bucket);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const S3Bucket>> S3Bucket::locate(const std::string& name) {
  auto profile = AwsProfile::open();
  if (!profile.ok()) return profile.status();
  auto bucket = std::make_shared<S3Bucket>();
  bucket->name = name;
  bucket->profile = *std::move(profile);

  const AwsProfile::Value region = bucket->profile->region();
  bucket->region = region.text.empty() ? "us-east-1" : region.text;
  if (!isMadeOf(bucket->region, "-_")) {
    return absl::InvalidArgumentError(region.source + " takes a region such as eu-west-1");
  }

  const AwsProfile::Value custom = bucket->profile->endpoint();
  const std::string endpoint = custom.text.empty() ? amazonEndpoint(bucket->region) : custom.text;
  constexpr size_t kMaxBytes = 1024;
  const std::regex form(R"((https?)://([^/]+)((?:/[\w.~-]+)*)/*)", std::regex::icase);
  std::smatch parts;
  const std::optional<HostPort> server =
      endpoint.size() <= kMaxBytes && std::regex_match(endpoint, parts, form)
          ? parseHostPort(parts.str(2))
          : std::nullopt;
  if (!server || server->host.empty()) {
    return absl::InvalidArgumentError(custom.source +
                                      " takes https://HOST[:PORT] or http://HOST[:PORT]");
  }
  const std::string scheme = absl::AsciiStrToLower(parts.str(1));
  const std::string style = bucket->profile->addressingStyle().text;
  const bool in_host =
      style == "virtual" || (style != "path" && custom.text.empty() && fitsInHostName(name));
  bucket->url = absl::StrCat(scheme, "://", in_host ? name + "." : "", parts.str(2), parts.str(3),
                             in_host ? "" : "/" + name);
  bucket->is_loopback = isLoopback(server->host);

  if (scheme == "https") {
    const AwsProfile::Value ca = bucket->profile->caBundle();
    auto tls = ClientTls::open(
        {ca.text.empty() ? "" : std::filesystem::absolute(expandHome(ca.text)), ca.source});
    if (!tls.ok()) return tls.status();
    bucket->tls = *std::move(tls);
  }
  return bucket;
}

}  // namespace passmill::storage
