#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <span>

#include "cache/entry.pb.h"
#include "storage/digest.h"

namespace passmill::server {

// Keeps a lookup or a job that began before a removal from putting back what was removed. A lookup
// would copy it from a later tier, and a job may have linked parts that it read earlier.
class RemovalFence {
 public:
  // The number of removals so far.
  using Epoch = uint64_t;

  [[nodiscard]] Epoch now() const { return now_; }

  // Calls `remove` while nothing is being stored. No keys stand for all.
  template <class Remove>
  void removing(std::span<const storage::Digest> keys, const Remove& remove) {
    constexpr size_t kMaxKeys = size_t{1} << 16;
    const std::scoped_lock turn(turnstile_);
    const std::scoped_lock lock(mutex_);
    remove();
    const Epoch epoch = ++now_;
    if (keys.empty() || evicted_in_.size() + keys.size() > kMaxKeys) {
      cleared_in_ = epoch;
      evicted_in_.clear();
      return;
    }
    for (const storage::Digest& key : keys) evicted_in_[std::string(storage::bytesOf(key))] = epoch;
  }

  // Calls `store`, unless the entry or one of its sources has been removed since `begun`.
  template <class Store>
  void storing(const storage::Digest& key, const cache::Entry& entry, Epoch begun,
               const Store& store) {
    std::unique_lock turn(turnstile_);
    const std::shared_lock lock(mutex_);
    turn.unlock();
    const auto isEvicted = [&](const std::string& each) {
      const auto found = evicted_in_.find(each);
      return found != evicted_in_.end() && found->second > begun;
    };
    if (begun == now_ || (begun >= cleared_in_ && !isEvicted({key.begin(), key.end()}) &&
                          std::ranges::none_of(entry.sources(), isEvicted))) {
      store();
    }
  }

 private:
  // Without it, stores that overlap would keep a removal waiting for ever.
  std::mutex turnstile_;
  std::shared_mutex mutex_;
  std::atomic<Epoch> now_ = 0;
  Epoch cleared_in_ = 0;
  absl::flat_hash_map<std::string, Epoch> evicted_in_;
};

}  // namespace passmill::server
