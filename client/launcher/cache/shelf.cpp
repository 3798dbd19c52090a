#include "client/launcher/cache/shelf.h"

#include "storage/entry_format.h"

namespace passmill::launcher {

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

bool Shelf::get(const Digest& key, google::protobuf::MessageLite& message) const {
  if (store_ == nullptr) return false;
  const storage::Lookup entry = store_->getOne(key);
  if (!entry.ok() || *entry == nullptr) return false;
  const std::optional<std::string> payload = storage::decodeEntry(key, **entry);
  return payload && message.ParseFromString(*payload);
}

void Shelf::put(const Digest& key, const google::protobuf::MessageLite& message) const {
  if (store_ == nullptr || message.ByteSizeLong() > storage::kMaxEntryBytes) return;
  store_->put(key, storage::share(storage::encodeEntry(key, message.SerializeAsString())))
      .IgnoreError();
}

}  // namespace passmill::launcher
