#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "storage/store.h"

namespace passmill::storage {

// Accounts for the writes that a server has yet to take. They hold at most `capacity` bytes, of
// which no tenant gets all (requester.h). One entry more may wait in its caller's Room, so an
// entry of any size has a chance.
class Backlog {
 public:
  // A write's room, which is free again when the last reference goes.
  struct Place {
    // Its key has since been written again, or removed.
    std::atomic<bool> outdated = false;
  };

  Backlog(uint64_t capacity, SizeObserver on_size)
      : capacity_(capacity), on_size_(std::move(on_size)) {}

  // For the current Requester. Null if there is no room. It must not outlive the backlog.
  std::shared_ptr<const Place> add(uint64_t bytes, const std::optional<Digest>& key = std::nullopt);
  void outdate(std::span<const Digest> keys);
  void outdateAll();

 private:
  struct Write : Place {
    std::string tenant;
    std::optional<Digest> key;
    uint64_t bytes = 0;
    bool is_extra = false;
    std::shared_ptr<const void> callers_room;
  };

  void release(const Write& write);

  const uint64_t capacity_;
  const SizeObserver on_size_;
  std::mutex mutex_;
  // These two leave out the one entry more.
  std::map<std::string, uint64_t> held_;
  uint64_t total_ = 0;
  uint64_t extra_ = 0;
  std::map<Digest, Write*> newest_;
};

}  // namespace passmill::storage
