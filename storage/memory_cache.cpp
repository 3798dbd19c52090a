#include "storage/memory_cache.h"

namespace passmill::server {
namespace {

uint64_t costOf(const std::string& payload) {
  constexpr uint64_t kBookkeepingBytes = 256;
  return payload.size() + kBookkeepingBytes;
}

}  // namespace

MemoryCache::Payload MemoryCache::find(const storage::Digest& key) {
  const std::scoped_lock lock(mutex_);
  const auto place = places_.find(key);
  if (place == places_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, place->second);
  return place->second->second;
}

void MemoryCache::store(const storage::Digest& key, Payload payload) {
  const uint64_t cost = costOf(*payload);
  const std::scoped_lock lock(mutex_);
  eraseLocked(key);
  if (cost > capacity_ / 2) return;
  while (bytes_ + cost > capacity_) eraseLocked(storage::Digest(entries_.back().first));
  entries_.emplace_front(key, std::move(payload));
  places_[key] = entries_.begin();
  bytes_ += cost;
  gauge_.Set(static_cast<double>(bytes_));
}

bool MemoryCache::erase(const storage::Digest& key) {
  const std::scoped_lock lock(mutex_);
  return eraseLocked(key);
}

void MemoryCache::clear() {
  const std::scoped_lock lock(mutex_);
  while (!entries_.empty()) eraseLocked(storage::Digest(entries_.back().first));
}

bool MemoryCache::eraseLocked(const storage::Digest& key) {
  const auto place = places_.find(key);
  if (place == places_.end()) return false;
  bytes_ -= costOf(*place->second->second);
  entries_.erase(place->second);
  places_.erase(place);
  gauge_.Set(static_cast<double>(bytes_));
  return true;
}

}  // namespace passmill::server
