// Messages by key, in the user's own folder or on the service. A fault is a miss: it never fails a
// compile.
#pragma once

#include <google/protobuf/message_lite.h>

#include <span>

#include "storage/store.h"

namespace passmill::launcher {

using storage::Digest;

// Of a kind of entry and what tells it from the others, in this version of passmill.
Digest makeKey(std::string_view kind, std::span<const std::string> fields);

// A key that a message holds as bytes.
Digest asDigest(std::string_view bytes);

// As a field of a key.
std::string digestOfBytes(std::string_view bytes);

class Shelf {
 public:
  // Without a store it holds nothing.
  explicit Shelf(storage::Store* store) : store_(store) {}

  explicit operator bool() const { return store_ != nullptr; }

  bool get(const Digest& key, google::protobuf::MessageLite& message) const;
  // NOT_FOUND if there is no good entry, and any other error if the store could not say.
  absl::Status read(const Digest& key, google::protobuf::MessageLite& message) const;
  // In one lookup: the serialized message of each key that has one.
  [[nodiscard]] std::vector<std::optional<std::string>> getAll(std::span<const Digest> keys) const;
  void put(const Digest& key, const google::protobuf::MessageLite& message) const;

 private:
  storage::Store* store_;
};

}  // namespace passmill::launcher
