#pragma once

#include "storage/seal.h"
#include "storage/store.h"

namespace passmill::storage {

// For a store that others can read or write: it sees only sealed entries and their hidden names
// (seal.h). Whoever lacks the secret can cause misses, and nothing else.
class SealedStore final : public Store {
 public:
  SealedStore(std::unique_ptr<Store> inner, std::string secret)
      : inner_(std::move(inner)), seal_(std::move(secret)) {}

  std::vector<Lookup> get(std::span<const Digest> keys) override;
  absl::Status put(const Digest& key, Bytes bytes) override;
  absl::Status remove(std::span<const Digest> keys) override;
  // The store that it wraps must tell these entries from others, by Seal's mark or fleet name.
  absl::Status clear() override { return inner_->clear(); }

 private:
  [[nodiscard]] std::vector<Digest> namesOf(std::span<const Digest> keys) const;

  const std::unique_ptr<Store> inner_;
  const Seal seal_;
};

}  // namespace passmill::storage
