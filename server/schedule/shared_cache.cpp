#include "server/schedule/shared_cache.h"

#include <absl/strings/str_cat.h>

#include "server/access/secret_file.h"
#include "server/observe/log.h"
#include "storage/redis/redis_store.h"
#include "storage/remote_store.h"
#include "storage/sealed_store.h"

namespace passmill::server {
namespace {

absl::StatusOr<storage::RedisAddress> addressOf(const Settings& settings) {
  absl::StatusOr<storage::RedisAddress> address =
      storage::RedisAddress::parse(settings.shared_cache);
  if (!address.ok()) {
    return absl::InvalidArgumentError(absl::StrCat("--shared-cache ", address.status().message()));
  }
  if (!settings.shared_cache_password_file.empty()) {
    auto password = readSecret(settings.shared_cache_password_file, "--shared-cache-password-file");
    if (!password.ok()) return password.status();
    address->password = *std::move(password);
  }
  return address;
}

absl::StatusOr<std::string> secretOf(const Settings& settings) {
  constexpr size_t kMinSecretBytes = 16;
  absl::StatusOr<std::string> secret = "";
  if (!settings.shared_cache_secret_file.empty()) {
    secret = readSecret(settings.shared_cache_secret_file, "--shared-cache-secret-file");
  }
  if (secret.ok() && secret->size() < kMinSecretBytes) {
    return absl::InvalidArgumentError(
        "--shared-cache needs --shared-cache-secret-file with 16 bytes or more, such as the output "
        "of 'openssl rand -hex 32'");
  }
  return secret;
}

std::string causeOf(const absl::Status& fault) {
  return absl::StrCat(fault.message(),
                      absl::IsDeadlineExceeded(fault) ? " (--shared-cache-timeout)" : "");
}

}  // namespace

absl::StatusOr<std::unique_ptr<SharedCache>> SharedCache::open(const Settings& settings,
                                                               Metrics& metrics) {
  if (settings.shared_cache.empty()) return nullptr;
  const absl::StatusOr<storage::RedisAddress> address = addressOf(settings);
  if (!address.ok()) return address.status();
  absl::StatusOr<std::string> secret = secretOf(settings);
  if (!secret.ok()) return secret.status();
  const std::chrono::seconds ttl(static_cast<int64_t>(settings.shared_cache_ttl_seconds));
  const std::chrono::microseconds timeout(
      static_cast<int64_t>(settings.shared_cache_timeout_seconds * 1e6));
  const auto connect = [address = *address, ttl, timeout](storage::KeepGoing keep_going) {
    return std::make_unique<storage::RedisStore>(address, ttl, timeout, std::move(keep_going));
  };
  return std::unique_ptr<SharedCache>(
      new SharedCache(connect, timeout, *std::move(secret), metrics));
}

SharedCache::SharedCache(const storage::Connect& connect, std::chrono::microseconds timeout,
                         std::string secret, Metrics& metrics)
    : up_(prometheus::BuildGauge()
              .Name("passmill_shared_cache_up")
              .Help("Whether Redis answers in time.")
              .Register(metrics.registry())
              .Add({})),
      errors_(prometheus::BuildCounter()
                  .Name("passmill_shared_cache_errors_total")
                  .Help("Commands that failed, and entries that did not open.")
                  .Register(metrics.registry())),
      cache_faults_(metrics.cache_faults) {
  for (const char* kind : {"unreachable", "refused", "corrupt"}) errors_.Add({{"kind", kind}});
  const auto on_fault = [this](const absl::Status& fault) { countFault(fault); };
  const auto on_ping = [this](bool ends_outage) {
    up_.Set(1);
    if (ends_outage) logInfo("shared cache is back");
  };
  const storage::RemoteStore::Observer observer{.on_fault = on_fault, .on_ping = on_ping};
  store_ = std::make_unique<storage::SealedStore>(
      std::make_unique<storage::RemoteStore>(connect, timeout, observer), std::move(secret));
}

void SharedCache::countFault(const absl::Status& fault) {
  const char* kind = absl::IsDataLoss(fault) ? "corrupt" : "refused";
  if (storage::isOutage(fault)) {
    kind = "unreachable";
    up_.Set(0);
  } else {
    cache_faults_.Increment();
  }
  errors_.Add({{"kind", kind}}).Increment();
  if (Clock::now() < next_warning_.load()) return;
  next_warning_ = Clock::now() + std::chrono::minutes(1);
  logWarning("shared cache fault", {{"kind", kind}, {"cause", causeOf(fault)}});
}

absl::Status SharedCache::explainRemoval(const absl::Status& status) {
  if (status.ok()) return status;
  return absl::FailedPreconditionError(
      absl::StrCat("the shared cache still has its entries: ", causeOf(status)));
}

}  // namespace passmill::server
