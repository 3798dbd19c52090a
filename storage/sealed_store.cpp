#include "storage/sealed_store.h"

namespace passmill::storage {

std::vector<Digest> SealedStore::namesOf(std::span<const Digest> keys) const {
  std::vector<Digest> names;
  names.reserve(keys.size());
  for (const Digest& key : keys) names.push_back(seal_.nameOf(key));
  return names;
}

std::vector<Lookup> SealedStore::get(std::span<const Digest> keys) {
  std::vector<Lookup> found = inner_->get(namesOf(keys));
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!found[i].ok() || !*found[i]) continue;
    std::optional<std::string> bytes = seal_.open(keys[i], **found[i]);
    found[i] = bytes ? Lookup(share(*std::move(bytes))) : damagedEntry();
  }
  return found;
}

absl::Status SealedStore::put(const Digest& key, Bytes bytes) {
  std::string sealed = seal_.close(key, *bytes);
  if (sealed.empty()) return absl::InternalError("an entry cannot be sealed");
  return inner_->put(seal_.nameOf(key), share(std::move(sealed)));
}

absl::Status SealedStore::remove(std::span<const Digest> keys) {
  return inner_->remove(namesOf(keys));
}

}  // namespace passmill::storage
