#pragma once

#include <absl/container/flat_hash_map.h>
#include <prometheus/gauge.h>

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "storage/digest.h"

namespace passmill::server {

// Bytes by key. Past its capacity it drops what was least recently used.
class MemoryCache {
 public:
  using Payload = std::shared_ptr<const std::string>;

  MemoryCache(uint64_t capacity, prometheus::Gauge& size) : capacity_(capacity), gauge_(size) {}

  // Null if absent.
  Payload find(const storage::Digest& key);
  // An entry that would push out more than half of the others is not kept.
  void store(const storage::Digest& key, Payload payload);
  bool erase(const storage::Digest& key);
  void clear();

 private:
  bool eraseLocked(const storage::Digest& key);

  const uint64_t capacity_;
  prometheus::Gauge& gauge_;
  std::mutex mutex_;
  // Most recent first.
  std::list<std::pair<storage::Digest, Payload>> entries_;
  absl::flat_hash_map<storage::Digest, decltype(entries_)::iterator> places_;
  uint64_t bytes_ = 0;
};

}  // namespace passmill::server
