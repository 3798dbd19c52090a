#pragma once

#include <optional>

#include "cache/entry.pb.h"
#include "server/cache/disk_cache.h"
#include "server/cache/memory_cache.h"
#include "server/settings.h"

namespace passmill::server {

// The tiers together: memory in front of disk.
class Cache {
 public:
  struct Hit {
    cache::Entry entry;
    Source source;
  };

  Cache(const Settings& settings, Metrics& metrics);

  // Quick enough to try before anything else.
  std::optional<Hit> findInMemory(const Key& key);
  std::optional<Hit> find(const Key& key);
  void store(const Key& key, const cache::Entry& entry);
  // Also removes the entry's sources, from which it would come back unchanged.
  bool evict(const Key& key);
  // False if some entry could not be removed.
  bool clear();

 private:
  MemoryCache memory_;
  DiskCache disk_;
};

}  // namespace passmill::server
