#pragma once

#include <absl/container/flat_hash_map.h>

#include <list>
#include <map>
#include <mutex>

#include "storage/owner.h"
#include "storage/store.h"

namespace passmill::storage {

// Past its capacity it drops entries by the rule in owner.h. It copies no bytes, and never fails.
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
  struct Share {
    // Most recent first.
    std::list<std::pair<Digest, Bytes>> entries;
    uint64_t bytes = 0;
  };

  void removeLocked(Digest key);

  const uint64_t capacity_;
  const SizeObserver on_size_;
  std::mutex mutex_;
  // None is empty.
  std::map<Owner, Share> shares_;
  absl::flat_hash_map<Digest, decltype(Share::entries)::iterator> places_;
  uint64_t size_ = 0;
};

}  // namespace passmill::storage
