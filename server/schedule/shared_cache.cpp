#include "server/schedule/shared_cache.h"

#include <absl/strings/str_cat.h>

#include "server/access/secret_file.h"
#include "server/observe/log.h"
#include "storage/sealed_store.h"
#include "storage/tiered_store.h"

namespace passmill::server {
namespace {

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

const char* kindOfSharedFault(const absl::Status& fault) {
  if (storage::isOutage(fault)) return "unreachable";
  if (absl::IsResourceExhausted(fault)) return "dropped";
  return absl::IsDataLoss(fault) ? "corrupt" : "refused";
}

prometheus::Gauge& sharedGauge(Metrics& metrics, const char* name, const char* help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(metrics.registry()).Add({});
}

}  // namespace

absl::StatusOr<std::unique_ptr<SharedCache>> SharedCache::open(const Settings& settings,
                                                               Metrics& metrics) {
  if (settings.shared_cache.empty()) return nullptr;
  absl::StatusOr<std::string> secret = secretOf(settings);
  // A mistake in the URL is the first to be told.
  const auto servers = sharedServersOf(settings, storage::Seal(secret.value_or("")));
  if (!servers.ok()) return servers.status();
  if (!secret.ok()) return secret.status();
  return std::unique_ptr<SharedCache>(new SharedCache(*servers, *std::move(secret), metrics));
}

SharedCache::SharedCache(const std::vector<SharedServer>& servers, std::string secret,
                         Metrics& metrics)
    : up_(sharedGauge(metrics, "passmill_shared_cache_up",
                      "Whether the shared cache answers in time, and takes writes.")),
      readable_(sharedGauge(metrics, "passmill_shared_cache_readable",
                            "Whether the shared cache answers in time.")),
      unwritten_bytes_(sharedGauge(metrics, "passmill_shared_cache_unwritten_bytes",
                                   "What the writes that wait for the shared cache hold.")),
      errors_(prometheus::BuildCounter()
                  .Name("passmill_shared_cache_errors_total")
                  .Help("Calls that failed or were dropped, and entries that did not open.")
                  .Register(metrics.registry())),
      cache_faults_(metrics.cache_faults),
      seal_(secret) {
  for (const char* kind : {"unreachable", "refused", "corrupt", "dropped"}) {
    errors_.Add({{"kind", kind}});
  }
  up_.Set(1);
  readable_.Set(1);
  std::unique_ptr<storage::Store> remote = connectTo(servers.front());
  if (servers.size() > 1) {
    remote = std::make_unique<storage::TieredStore>(std::move(remote), connectTo(servers.back()));
  }
  store_ = std::make_unique<storage::SealedStore>(std::move(remote), std::move(secret));
}

std::unique_ptr<storage::Store> SharedCache::connectTo(const SharedServer& server) {
  const auto on_backlog = [this, shown = 0.0](uint64_t bytes) mutable {
    const auto now = static_cast<double>(bytes);
    unwritten_bytes_.Increment(now - std::exchange(shown, now));
  };
  auto remote = std::make_unique<storage::RemoteStore>(
      server.connect, server.options,
      storage::RemoteStore::Observer{
          .on_fault = std::bind_front(&SharedCache::countFaultOf, this, server.name),
          .on_health = std::bind_front(&SharedCache::showHealth, this, server.name),
          .on_backlog = on_backlog});
  backlogs_.push_back(&remote->backlog());
  return remote;
}

void SharedCache::cancelWrites(std::span<const storage::Digest> keys) {
  std::vector<storage::Digest> names;
  names.reserve(keys.size());
  for (const storage::Digest& key : keys) names.push_back(seal_.nameOf(key));
  for (storage::Backlog* backlog : backlogs_) {
    if (keys.empty()) backlog->outdateAll();
    backlog->outdate(names);
  }
}

void SharedCache::showHealth(const std::string& server, Health health) {
  const std::scoped_lock lock(mutex_);
  health_[server] = health;
  Health worst = Health::kUp;
  for (const auto& [name, each] : health_) worst = std::min(worst, each);
  up_.Set(worst == Health::kUp ? 1 : 0);
  readable_.Set(worst == Health::kDown ? 0 : 1);
  if (health == Health::kUp) logInfo("shared cache is back", {{"server", server}});
}

void SharedCache::countFaultOf(const std::string& server, const absl::Status& fault) {
  const std::string kind = kindOfSharedFault(fault);
  if (kind == "refused" || kind == "corrupt") cache_faults_.Increment();
  errors_.Add({{"kind", kind}}).Increment();
  const std::scoped_lock lock(mutex_);
  Clock::time_point& due = next_warning_[{server, kind}];
  if (Clock::now() < due) return;
  due = Clock::now() + std::chrono::minutes(1);
  logWarning("shared cache fault", {{"kind", kind}, {"server", server}, {"cause", causeOf(fault)}});
}

absl::Status SharedCache::explainRemoval(const absl::Status& status) {
  if (status.ok()) return status;
  return absl::FailedPreconditionError(
      absl::StrCat("the shared cache still has its entries: ", causeOf(status)));
}

}  // namespace passmill::server
