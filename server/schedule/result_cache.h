#pragma once

#include <optional>
#include <span>
#include <vector>

#include "server/schedule/product.h"
#include "server/schedule/removal_fence.h"
#include "server/schedule/removals.h"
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
  enum class Reach : uint8_t {
    kThisMachine,
    // Also the shared tier, and the memory and disk of all who share it. That takes a few seconds.
    kAllReplicas,
  };
  using Epoch = RemovalFence::Epoch;

  // `shared` may be null.
  Cache(const Settings& settings, std::unique_ptr<SharedCache> shared, Metrics& metrics);

  // Quick enough to try before anything else.
  std::optional<Hit> findInMemory(const storage::Digest& key, const Account& account = {});
  std::optional<Hit> find(const storage::Digest& key, const Account& account = {});
  // One answer for each key, in their order. The shared tier is asked once.
  std::vector<std::optional<Hit>> find(std::span<const storage::Digest> keys,
                                       const Account& account = {});
  // For entries that another replica may have replaced: the shared tier is asked first.
  std::optional<Hit> findNewest(const storage::Digest& key, const Account& account = {});
  // To be noted before the work on an entry begins.
  [[nodiscard]] Epoch epoch() const { return fence_.now(); }
  // Does nothing if the entry, or one of its sources, has been cleared or evicted since `begun`.
  // It fails only if the account has no room for the copies that storing makes.
  absl::Status store(const storage::Digest& key, const Product& product, Epoch begun,
                     const Account& account = {});
  // For a key that may have had other contents.
  absl::Status replace(const storage::Digest& key, const Product& product,
                       const Account& account = {});
  // Also removes the entry's sources, from which it would come back unchanged.
  absl::StatusOr<Evicted> evict(const storage::Digest& key, Reach reach = Reach::kAllReplicas);
  absl::Status clear(Reach reach = Reach::kAllReplicas);
  // Drops an entry that has been found wrong, and its sources. Any tenant's request can lead to
  // this, so it leaves the jobs in progress and the other replicas alone.
  void discard(const storage::Digest& key);

 private:
  // A tier after memory. These all hold the same packed bytes (storage/entry_format.h).
  struct Tier {
    storage::Store* store;
    Source source;
    std::function<void(const storage::Digest&, const absl::Status&)> on_fault;
  };

  std::optional<Hit> readMemory(const storage::Digest& key, const Account& account);
  std::optional<Hit> readDisk(size_t tier, const storage::Digest& key, const Account& account);
  // In memory and on the disk.
  std::optional<Hit> findHere(const storage::Digest& key, const Account& account);
  // Asks one tier for the keys that have no hit yet.
  void findIn(size_t tier, std::span<const storage::Digest> keys,
              std::span<std::optional<Hit>> hits, const Account& account);
  std::optional<Hit> unpack(size_t tier, const storage::Digest& key, const storage::Lookup& found,
                            Epoch begun, const Account& account);
  // Stores in memory, and in the first `tiers` after it.
  void fill(size_t tiers, const storage::Digest& key, std::string payload,
            const storage::Bytes& packed);
  void onDiskFault(const storage::Digest& key, const absl::Status& fault);

  // In these, no keys stand for all.
  absl::Status remove(Removals::Keys keys, Reach reach);
  absl::Status removeShared(Removals::Keys keys);
  absl::Status removeHere(Removals::Keys keys);
  // Applies another replica's removal.
  void follow(Removals::Keys keys);

  prometheus::Counter& faults_;
  std::atomic<std::chrono::steady_clock::time_point> next_disk_warning_;
  storage::MemoryStore memory_;
  storage::DiskStore disk_;
  std::unique_ptr<SharedCache> shared_;
  // Those that are turned on, in order.
  std::vector<Tier> tiers_;
  RemovalFence fence_;
  // Emptying a large disk takes a while, and it gives no hits meanwhile.
  std::atomic<int> disk_clears_ = 0;
  // Null without a shared tier. Last, since its thread uses the rest.
  std::unique_ptr<Removals> removals_;
};

}  // namespace passmill::server
