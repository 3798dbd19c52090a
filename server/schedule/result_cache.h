#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cache/entry.pb.h"
#include "server/settings/settings.h"
#include "storage/disk_cache.h"
#include "storage/memory_cache.h"
#include "storage/shared_cache.h"

namespace passmill::server {

// The tiers together: memory, then disk, then the shared one.
class Cache {
 public:
  struct Hit {
    cache::Entry entry;
    Source source;
  };

  struct Evicted {
    bool found;
    // The entry's, and then its sources'.
    std::vector<storage::Digest> keys;
  };
  enum class Reach : uint8_t { kThisMachine, kAllTiers };

  // `shared` may be null.
  Cache(const Settings& settings, std::unique_ptr<SharedCache> shared, Metrics& metrics);

  // Quick enough to try before anything else.
  std::optional<Hit> findInMemory(const storage::Digest& key);
  std::optional<Hit> find(const storage::Digest& key);
  // One answer for each key, in their order. Each tier is asked once.
  std::vector<std::optional<Hit>> find(std::span<const storage::Digest> keys);
  void store(const storage::Digest& key, const cache::Entry& entry);
  // Also removes the entry's sources, from which it would come back unchanged.
  absl::StatusOr<Evicted> evict(const storage::Digest& key, Reach reach = Reach::kAllTiers);
  absl::Status clear(Reach reach = Reach::kAllTiers);

 private:
  MemoryCache memory_;
  DiskCache disk_;
  std::unique_ptr<SharedCache> shared_;
};

}  // namespace passmill::server
