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
    auto& entries = shares_.at(ownerOf(keys[i])).entries;
    entries.splice(entries.begin(), entries, place->second);
    found[i] = place->second->second;
  }
  return found;
}

absl::Status MemoryStore::put(const Digest& key, Bytes bytes) {
  const uint64_t cost = costOf(*bytes);
  const std::scoped_lock lock(mutex_);
  removeLocked(key);
  if (cost > capacity_ / 2) {
    on_size_(size_);
    return absl::OkStatus();
  }
  // The new entry counts when the largest share is chosen.
  Share& own = shares_[ownerOf(key)];
  own.entries.emplace_front(key, std::move(bytes));
  own.bytes += cost;
  places_[key] = own.entries.begin();
  size_ += cost;
  while (size_ > capacity_) removeLocked(largestShare(shares_).entries.back().first);
  on_size_(size_);
  return absl::OkStatus();
}

absl::Status MemoryStore::remove(std::span<const Digest> keys) {
  const std::scoped_lock lock(mutex_);
  for (const Digest& key : keys) removeLocked(key);
  on_size_(size_);
  return absl::OkStatus();
}

absl::Status MemoryStore::clear() {
  const std::scoped_lock lock(mutex_);
  places_.clear();
  shares_.clear();
  size_ = 0;
  on_size_(size_);
  return absl::OkStatus();
}

void MemoryStore::removeLocked(Digest key) {
  const auto place = places_.find(key);
  if (place == places_.end()) return;
  const uint64_t cost = costOf(*place->second->second);
  Share& own = shares_.at(ownerOf(key));
  own.entries.erase(place->second);
  own.bytes -= cost;
  if (own.entries.empty()) shares_.erase(ownerOf(key));
  places_.erase(place);
  size_ -= cost;
}

}  // namespace passmill::storage
