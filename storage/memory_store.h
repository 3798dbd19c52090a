#pragma once

#include <absl/container/flat_hash_map.h>

#include <list>
#include <mutex>

#include "storage/store.h"

namespace passmill::storage {

// Past its capacity it drops what was least recently used. It copies no bytes, and never fails.
class MemoryStore final : public Store {
 public:
  explicit MemoryStore(
      uint64_t capacity, SizeObserver on_size = [](uint64_t) {})
      : capacity_(capacity), on_size_(std::move(on_size)) {}

  std::vector<Lookup> get(std::span<const Digest> keys) override;
  // An entry that would push out more than half of the others is not kept.
  absl::Status put(const Digest& key, Bytes bytes) override;
  absl::Status remove(std::span<const Digest> keys) override;
  absl::Status clear() override;

 private:
  void removeLocked(Digest key);

  const uint64_t capacity_;
  const SizeObserver on_size_;
  std::mutex mutex_;
  // Most recent first.
  std::list<std::pair<Digest, Bytes>> entries_;
  absl::flat_hash_map<Digest, decltype(entries_)::iterator> places_;
  uint64_t size_ = 0;
};

}  // namespace passmill::storage
