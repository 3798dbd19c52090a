#include "server/schedule/result_cache.h"

namespace passmill::server {
namespace {

std::optional<Cache::Hit> parse(const std::string& payload, Source source) {
  Cache::Hit hit{.entry = {}, .source = source};
  if (!hit.entry.ParseFromString(payload)) return std::nullopt;
  return hit;
}

}  // namespace

Cache::Cache(const Settings& settings, std::unique_ptr<SharedCache> shared, Metrics& metrics)
    : memory_(settings.memory_cache_size, metrics.memory_cache_bytes),
      disk_(settings.cache_dir, settings.cache_size, metrics),
      shared_(std::move(shared)) {}

std::optional<Cache::Hit> Cache::findInMemory(const storage::Digest& key) {
  const MemoryCache::Payload payload = memory_.find(key);
  if (!payload) return std::nullopt;
  disk_.touch(key);
  return parse(*payload, Source::kMemory);
}

std::optional<Cache::Hit> Cache::find(const storage::Digest& key) {
  if (std::optional<Hit> hit = findInMemory(key)) return hit;
  std::optional<std::string> payload = disk_.find(key);
  const Source source = payload ? Source::kDisk : Source::kShared;
  if (!payload && shared_) payload = shared_->find(key);
  if (!payload) return std::nullopt;
  std::optional<Hit> hit = parse(*payload, source);
  if (hit && source == Source::kShared) disk_.store(key, *payload);
  if (hit) memory_.store(key, std::make_shared<const std::string>(*std::move(payload)));
  return hit;
}

std::vector<std::optional<Cache::Hit>> Cache::find(std::span<const storage::Digest> keys) {
  std::vector<std::optional<Hit>> hits;
  for (const storage::Digest& key : keys) hits.push_back(find(key));
  return hits;
}

void Cache::store(const storage::Digest& key, const cache::Entry& entry) {
  auto payload = std::make_shared<const std::string>(entry.SerializeAsString());
  disk_.store(key, *payload);
  if (shared_) shared_->store(key, payload);
  memory_.store(key, std::move(payload));
}

absl::StatusOr<Cache::Evicted> Cache::evict(const storage::Digest& key, Reach reach) {
  const std::optional<Hit> hit = find(key);
  std::vector<storage::Digest> doomed = {key};
  if (hit) {
    for (const std::string& source : hit->entry.sources()) {
      source.copy(doomed.emplace_back().data(), sizeof(storage::Digest));
    }
  }
  absl::Status status =
      shared_ && reach == Reach::kAllTiers ? shared_->erase(doomed) : absl::OkStatus();
  for (const storage::Digest& each : doomed) {
    disk_.erase(each);
    memory_.erase(each);
  }
  if (!status.ok()) return status;
  return Evicted{.found = hit.has_value(), .keys = std::move(doomed)};
}

absl::Status Cache::clear(Reach reach) {
  absl::Status status = shared_ && reach == Reach::kAllTiers ? shared_->clear() : absl::OkStatus();
  if (!disk_.clear()) {
    status.Update(
        absl::FailedPreconditionError("some entries of the disk cache cannot be removed"));
  }
  memory_.clear();
  return status;
}

}  // namespace passmill::server
