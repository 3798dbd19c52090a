#pragma once

#include <optional>

#include "cache/entry.pb.h"
#include "server/cache/disk_cache.h"
#include "server/cache/memory_cache.h"
#include "server/cache/shared_cache.h"
#include "server/settings.h"

namespace passmill::server {

// The tiers together: memory, then disk, then the shared one.
class Cache {
 public:
  struct Hit {
    cache::Entry entry;
    Source source;
  };

  // `shared` may be null.
  Cache(const Settings& settings, std::unique_ptr<SharedCache> shared, Metrics& metrics);

  // Quick enough to try before anything else.
  std::optional<Hit> findInMemory(const Key& key);
  std::optional<Hit> find(const Key& key);
  void store(const Key& key, const cache::Entry& entry);
  // Also removes the entry's sources, from which it would come back unchanged.
  absl::StatusOr<bool> evict(const Key& key);
  absl::Status clear();

 private:
  MemoryCache memory_;
  DiskCache disk_;
  std::unique_ptr<SharedCache> shared_;
};

}  // namespace passmill::server
