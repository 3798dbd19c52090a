#include "storage/memory_store.h"

namespace passmill::storage {
namespace {

uint64_t costOf(const std::string& bytes) {
  constexpr uint64_t kBookkeepingBytes = 256;
  return bytes.size() + kBookkeepingBytes;
}

}  // namespace

std::vector<Lookup> MemoryStore::get(std::span<const Digest> keys) {
  std::vector<Lookup> found(keys.size(), Bytes());
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < keys.size(); ++i) {
    const auto place = places_.find(keys[i]);
    if (place == places_.end()) continue;
    entries_.splice(entries_.begin(), entries_, place->second);
    found[i] = place->second->second;
  }
  return found;
}

absl::Status MemoryStore::put(const Digest& key, Bytes bytes) {
  const uint64_t cost = costOf(*bytes);
  const std::scoped_lock lock(mutex_);
  removeLocked(key);
  if (cost > capacity_ / 2) return absl::OkStatus();
  while (size_ + cost > capacity_) removeLocked(entries_.back().first);
  entries_.emplace_front(key, std::move(bytes));
  places_[key] = entries_.begin();
  size_ += cost;
  on_size_(size_);
  return absl::OkStatus();
}

absl::Status MemoryStore::remove(std::span<const Digest> keys) {
  const std::scoped_lock lock(mutex_);
  for (const Digest& key : keys) removeLocked(key);
  return absl::OkStatus();
}

absl::Status MemoryStore::clear() {
  const std::scoped_lock lock(mutex_);
  while (!entries_.empty()) removeLocked(entries_.back().first);
  return absl::OkStatus();
}

void MemoryStore::removeLocked(Digest key) {
  const auto place = places_.find(key);
  if (place == places_.end()) return;
  size_ -= costOf(*place->second->second);
  entries_.erase(place->second);
  places_.erase(place);
  on_size_(size_);
}

}  // namespace passmill::storage
