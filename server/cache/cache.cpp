#include "server/cache/cache.h"

namespace passmill::server {
namespace {

std::optional<Cache::Hit> parse(const std::string& payload, Source source) {
  Cache::Hit hit{.entry = {}, .source = source};
  if (!hit.entry.ParseFromString(payload)) return std::nullopt;
  return hit;
}

}  // namespace

Cache::Cache(const Settings& settings, Metrics& metrics)
    : memory_(settings.memory_cache_size, metrics.memory_cache_bytes),
      disk_(settings.cache_dir, settings.cache_size, metrics) {}

std::optional<Cache::Hit> Cache::findInMemory(const Key& key) {
  const MemoryCache::Payload payload = memory_.find(key);
  if (!payload) return std::nullopt;
  disk_.touch(key);
  return parse(*payload, Source::kMemory);
}

std::optional<Cache::Hit> Cache::find(const Key& key) {
  if (std::optional<Hit> hit = findInMemory(key)) return hit;
  std::optional<std::string> payload = disk_.find(key);
  if (!payload) return std::nullopt;
  std::optional<Hit> hit = parse(*payload, Source::kDisk);
  if (hit) memory_.store(key, std::make_shared<const std::string>(*std::move(payload)));
  return hit;
}

void Cache::store(const Key& key, const cache::Entry& entry) {
  auto payload = std::make_shared<const std::string>(entry.SerializeAsString());
  disk_.store(key, *payload);
  memory_.store(key, std::move(payload));
}

bool Cache::evict(const Key& key) {
  const std::optional<Hit> hit = find(key);
  const auto erase = [&](const Key& doomed) {
    disk_.erase(doomed);
    memory_.erase(doomed);
  };
  if (!hit) return false;
  for (const std::string& source : hit->entry.sources()) {
    Key source_key{};
    source.copy(source_key.data(), source_key.size());
    erase(source_key);
  }
  erase(key);
  return true;
}

bool Cache::clear() {
  const bool emptied = disk_.clear();
  memory_.clear();
  return emptied;
}

}  // namespace passmill::server
