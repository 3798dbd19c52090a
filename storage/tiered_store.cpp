#include "storage/tiered_store.h"

#include "storage/room.h"

namespace passmill::storage {

std::vector<Lookup> TieredStore::get(std::span<const Digest> keys) {
  std::vector<Lookup> found = front_->get(keys);
  std::vector<size_t> places;
  std::vector<Digest> missing;
  for (size_t i = 0; i < keys.size(); ++i) {
    if ((found[i].ok() && *found[i]) || roomWanted(found[i].status())) continue;
    places.push_back(i);
    missing.push_back(keys[i]);
  }
  std::vector<Lookup> behind = back_->get(missing);
  for (size_t i = 0; i < missing.size(); ++i) {
    if (behind[i].ok() && !*behind[i]) continue;
    if (behind[i].ok()) front_->put(missing[i], *behind[i]).IgnoreError();
    found[places[i]] = std::move(behind[i]);
  }
  return found;
}

absl::Status TieredStore::put(const Digest& key, Bytes bytes) {
  absl::Status status = back_->put(key, bytes);
  status.Update(front_->put(key, std::move(bytes)));
  return status;
}

absl::Status TieredStore::remove(std::span<const Digest> keys) {
  absl::Status status = back_->remove(keys);
  status.Update(front_->remove(keys));
  return status;
}

absl::Status TieredStore::clear() {
  absl::Status status = back_->clear();
  status.Update(front_->clear());
  return status;
}

}  // namespace passmill::storage
