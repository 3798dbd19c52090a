#pragma once

#include <optional>
#include <span>
#include <vector>

#include "server/schedule/product.h"
#include "server/schedule/shared_cache.h"
#include "storage/disk_store.h"
#include "storage/memory_store.h"

namespace passmill::server {

// The daemon's results, in three tiers: memory, then disk, then the shared one. A hit is copied
// into the tiers before the one that had it. Every fault is counted, and is a miss.
class Cache {
 public:
  struct Hit {
    // The ledger's refusal, if the account has no room for it.
    absl::StatusOr<Product> product;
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
  std::optional<Hit> findInMemory(const storage::Digest& key, const Account& account);
  std::optional<Hit> find(const storage::Digest& key, const Account& account = {});
  // One answer for each key, in their order. Each tier is asked once.
  std::vector<std::optional<Hit>> find(std::span<const storage::Digest> keys,
                                       const Account& account = {});
  // For entries that another replica may have replaced: the shared tier is asked first.
  std::optional<Hit> findNewest(const storage::Digest& key, const Account& account = {});
  // It fails only if the account has no room for the copies that storing makes.
  absl::Status store(const storage::Digest& key, const Product& product,
                     const Account& account = {});
  // Also removes the entry's sources, from which it would come back unchanged.
  absl::StatusOr<Evicted> evict(const storage::Digest& key, Reach reach = Reach::kAllTiers);
  absl::Status clear(Reach reach = Reach::kAllTiers);

 private:
  // A tier after memory. These all hold the same packed bytes (storage/entry_format.h).
  struct Tier {
    storage::Store* store;
    Source source;
    std::function<void(const storage::Digest&, const absl::Status&)> on_fault;
  };

  // Asks one tier for the keys that have no hit yet.
  void findIn(size_t tier, std::span<const storage::Digest> keys,
              std::span<std::optional<Hit>> hits, const Account& account);
  std::optional<Hit> unpack(size_t tier, const storage::Digest& key, const storage::Lookup& found,
                            const Account& account);
  // Stores in memory, and in the first `tiers` after it.
  void fill(size_t tiers, const storage::Digest& key, std::string payload,
            const storage::Bytes& packed);
  void onDiskFault(const storage::Digest& key, const absl::Status& fault);

  prometheus::Counter& faults_;
  std::atomic<std::chrono::steady_clock::time_point> next_disk_warning_;
  storage::MemoryStore memory_;
  storage::DiskStore disk_;
  std::unique_ptr<SharedCache> shared_;
  // Those that are turned on, in order.
  std::vector<Tier> tiers_;
};

}  // namespace passmill::server
