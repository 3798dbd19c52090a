// A store holds bytes by digest. It is a cache: it may drop an entry at any time, or not keep one
// at all. A store knows nothing of what the bytes mean, and some stores wrap another:
//
//   MemoryStore
//   DiskStore
//   SealedStore ▸ RemoteStore ▸ RedisStore or S3Store
//   SealedStore ▸ TieredStore ▸ two of those RemoteStores
//
// Bytes that leave the process can come back damaged. So the owner packs them (entry_format.h),
// once for all the stores that get them.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "storage/digest.h"

namespace passmill::storage {

using Bytes = std::shared_ptr<const std::string>;

inline Bytes share(std::string bytes) {
  return std::make_shared<const std::string>(std::move(bytes));
}

// No entry is larger, packed or not. It bounds what a damaged one can make a reader allocate.
inline constexpr size_t kMaxEntryBytes = (size_t{1} << 31) - 1;

// The entry, null if there is none, a fault, or that the caller has no room for it (room.h).
using Lookup = absl::StatusOr<Bytes>;

// The fault when something is there, but not what was put.
inline absl::Status damagedEntry() { return absl::DataLossError("an entry does not open"); }

// Told how many bytes a store holds, whenever that changes. It must not call the store.
using SizeObserver = std::function<void(uint64_t bytes)>;

// Many threads may call a store at once, unless it says otherwise.
class Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  // One lookup for each key, in their order. It counts as a use of the entries.
  virtual std::vector<Lookup> get(std::span<const Digest> keys) = 0;
  // Replaces what the key had.
  virtual absl::Status put(const Digest& key, Bytes bytes) = 0;
  // A key without an entry is no fault.
  virtual absl::Status remove(std::span<const Digest> keys) = 0;
  virtual absl::Status clear() = 0;

  Lookup getOne(const Digest& key) { return std::move(get({&key, 1}).front()); }
};

}  // namespace passmill::storage
