#include "server/schedule/shared_servers.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "server/settings/memory_plan.h"
#include "storage/redis/redis_store.h"
#include "storage/s3/address.h"
#include "storage/s3/s3_store.h"
#include "support/text.h"

namespace passmill::server {
namespace {

struct SharedUrls {
  std::string redis;
  std::string s3;
};

absl::Status aboutSharedCache(const absl::Status& problem) {
  return absl::InvalidArgumentError(absl::StrCat("--shared-cache ", problem.message()));
}

// A password or a prefix may have a comma too, so only one before a scheme divides the list.
absl::StatusOr<SharedUrls> sharedUrlsIn(std::string_view list) {
  const auto startsWithScheme = [](std::string_view text) {
    const size_t end = text.find("://");
    return end != std::string_view::npos && isMadeOf(text.substr(0, end), "");
  };
  SharedUrls urls;
  while (!list.empty()) {
    size_t comma = list.find(',');
    while (comma != std::string_view::npos && !startsWithScheme(trimmed(list.substr(comma + 1)))) {
      comma = list.find(',', comma + 1);
    }
    const std::string_view url = trimmed(list.substr(0, comma));
    std::string& slot = url.starts_with("s3:") ? urls.s3 : urls.redis;
    if (!slot.empty()) return absl::InvalidArgumentError("takes at most one Redis and one bucket");
    slot = url;
    list = comma == std::string_view::npos ? "" : list.substr(comma + 1);
  }
  if (urls.redis.empty() && urls.s3.empty()) return absl::InvalidArgumentError("has no URL");
  return urls;
}

storage::RemoteStore::Options remoteOptionsOf(const Settings& settings, double usual_seconds) {
  const double chosen = settings.shared_cache_timeout_seconds;
  return {.timeout = std::chrono::microseconds(
              static_cast<int64_t>((chosen > 0 ? chosen : usual_seconds) * 1e6))};
}

std::chrono::seconds sharedTtlOf(const Settings& settings) {
  return std::chrono::seconds(static_cast<int64_t>(settings.shared_cache_ttl_seconds));
}

// Whoever names one expects encryption, and must not go without it unawares.
absl::Status checkTlsFiles(const Settings& settings, bool has_tls) {
  const bool has_certificate = !settings.shared_cache_cert_file.empty();
  if (!has_certificate && !settings.shared_cache_key_file.empty()) {
    return absl::InvalidArgumentError("--shared-cache-key-file needs --shared-cache-cert-file");
  }
  if (has_tls || (!has_certificate && settings.shared_cache_ca_file.empty()))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      "--shared-cache-ca-file and --shared-cache-cert-file are for rediss://; S3 takes "
      "AWS_CA_BUNDLE");
}

absl::StatusOr<SharedServer> redisAt(const storage::RedisAddress& address, const Settings& settings,
                                     const storage::Seal& seal) {
  const storage::RemoteStore::Options options = remoteOptionsOf(settings, 0.25);
  const auto server = std::make_shared<storage::RedisServer>();
  server->address = address;
  server->timeout = options.timeout;
  if (!settings.shared_cache_password_file.empty()) {
    server->password_file = std::make_unique<storage::RotatingFile>(
        settings.shared_cache_password_file, "--shared-cache-password-file");
    if (const auto text = server->password_file->read(); !text.ok()) return text.status();
  }
  if (address.tls) {
    auto tls =
        storage::ClientTls::open({settings.shared_cache_ca_file, "--shared-cache-ca-file"},
                                 {settings.shared_cache_cert_file, "--shared-cache-cert-file"},
                                 {settings.shared_cache_key_file, "--shared-cache-key-file"});
    if (!tls.ok()) return tls.status();
    server->tls = *std::move(tls);
  }
  const auto is_ours = [seal](std::string_view start) { return seal.isMarked(start); };
  return SharedServer{
      .name = absl::StrCat(address.tls ? "rediss://" : "redis://", address.host, ":", address.port),
      .connect =
          [server, is_ours, ttl = sharedTtlOf(settings)](storage::KeepGoing keep_going) {
            return std::make_unique<storage::RedisStore>(server, ttl, is_ours,
                                                         std::move(keep_going));
          },
      .options = options};
}

absl::StatusOr<SharedServer> bucketAt(const std::string& url, const Settings& settings,
                                      const storage::Seal& seal) {
  const absl::StatusOr<storage::S3Address> address = storage::S3Address::parse(url);
  if (!address.ok()) return aboutSharedCache(address.status());
  const auto bucket = storage::S3Bucket::locate(address->bucket);
  if (!bucket.ok()) return bucket.status();

  storage::RemoteStore::Options options = remoteOptionsOf(settings, 2);
  // S3 has no batches, takes tens of milliseconds for a request, and charges for each.
  options.keys_per_get = 1;
  options.readers = 64;
  options.writers = 32;
  options.ping_interval = std::chrono::seconds(5);
  // An entry has more than its output, and may not compress.
  constexpr uint64_t kSlackBytes = uint64_t{64} << 20;
  const storage::S3Store::Options layout{
      .folder = address->prefix + "v1/" + seal.fleetName() + "/",
      .ttl = sharedTtlOf(settings),
      .timeout = options.timeout,
      .max_entry_bytes = std::min<uint64_t>(settings.limits.output_bytes() + kSlackBytes,
                                            storage::kMaxEntryBytes)};
  return SharedServer{.name = (*bucket)->url + "/" + address->prefix,
                      .connect =
                          [bucket = *bucket, layout](storage::KeepGoing keep_going) {
                            return std::make_unique<storage::S3Store>(bucket, layout,
                                                                      std::move(keep_going));
                          },
                      .options = options};
}

}  // namespace

absl::StatusOr<std::vector<SharedServer>> sharedServersOf(const Settings& settings,
                                                          const storage::Seal& seal) {
  const absl::StatusOr<SharedUrls> urls = sharedUrlsIn(settings.shared_cache);
  if (!urls.ok()) return aboutSharedCache(urls.status());
  absl::StatusOr<storage::RedisAddress> address = storage::RedisAddress();
  if (!urls->redis.empty()) address = storage::RedisAddress::parse(urls->redis);
  if (!address.ok()) return aboutSharedCache(address.status());
  if (absl::Status status = checkTlsFiles(settings, address->tls); !status.ok()) return status;

  std::vector<SharedServer> servers;
  if (!urls->redis.empty()) {
    absl::StatusOr<SharedServer> redis = redisAt(*address, settings, seal);
    if (!redis.ok()) return redis.status();
    servers.push_back(*std::move(redis));
  }
  if (!urls->s3.empty()) {
    absl::StatusOr<SharedServer> bucket = bucketAt(urls->s3, settings, seal);
    if (!bucket.ok()) return bucket.status();
    servers.push_back(*std::move(bucket));
  }
  for (SharedServer& server : servers)
    server.options.backlog_bytes = backlogMemory(settings) / servers.size();
  return servers;
}

}  // namespace passmill::server
