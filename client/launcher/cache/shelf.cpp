#include "client/launcher/cache/shelf.h"

#include <algorithm>

#include "storage/entry_format.h"

namespace passmill::launcher {
namespace {

std::optional<std::string> payloadOfEntry(const Digest& key, const storage::Lookup& entry) {
  return entry.ok() && *entry != nullptr ? storage::decodeEntry(key, **entry) : std::nullopt;
}

}  // namespace

Digest makeKey(std::string_view kind, std::span<const std::string> fields) {
  std::string joined;
  for (const std::string& field : fields) {
    joined.append(std::to_string(field.size())).append(":").append(field);
  }
  return storage::hashFields({"passmill cc " PASSMILL_VERSION, kind, joined});
}

std::string digestOfBytes(std::string_view bytes) {
  return std::string(storage::bytesOf(storage::hashFields({bytes})));
}

Digest asDigest(std::string_view bytes) {
  Digest digest{};
  bytes.copy(digest.data(), digest.size());
  return digest;
}

bool Shelf::get(const Digest& key, google::protobuf::MessageLite& message) const {
  return read(key, message).ok();
}

absl::Status Shelf::read(const Digest& key, google::protobuf::MessageLite& message) const {
  const storage::Lookup entry = store_ == nullptr ? storage::Bytes() : store_->getOne(key);
  if (!entry.ok()) return entry.status();
  const std::optional<std::string> payload = payloadOfEntry(key, entry);
  if (payload && message.ParseFromString(*payload)) return absl::OkStatus();
  message.Clear();
  return absl::NotFoundError("");
}

std::vector<std::optional<std::string>> Shelf::getAll(std::span<const Digest> keys) const {
  std::vector<std::optional<std::string>> payloads(keys.size());
  if (store_ == nullptr) return payloads;
  const std::vector<storage::Lookup> entries = store_->get(keys);
  std::ranges::transform(keys, entries, payloads.begin(), payloadOfEntry);
  return payloads;
}

void Shelf::put(const Digest& key, const google::protobuf::MessageLite& message) const {
  if (store_ == nullptr || message.ByteSizeLong() > storage::kMaxEntryBytes) return;
  store_->put(key, storage::share(storage::encodeEntry(key, message.SerializeAsString())))
      .IgnoreError();
}

}  // namespace passmill::launcher
