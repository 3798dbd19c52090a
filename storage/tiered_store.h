#pragma once

#include "storage/store.h"

namespace passmill::storage {

// Two stores as one, such as Redis in front of S3. An entry is written to both, and a hit in the
// back is copied to the front.
class TieredStore final : public Store {
 public:
  TieredStore(std::unique_ptr<Store> front, std::unique_ptr<Store> back)
      : front_(std::move(front)), back_(std::move(back)) {}

  std::vector<Lookup> get(std::span<const Digest> keys) override;
  absl::Status put(const Digest& key, Bytes bytes) override;
  // These two start at the back, or a lookup could copy an entry to the front again.
  absl::Status remove(std::span<const Digest> keys) override;
  absl::Status clear() override;

 private:
  const std::unique_ptr<Store> front_;
  const std::unique_ptr<Store> back_;
};

}  // namespace passmill::storage
