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

// As a field of a key.
std::string digestOfBytes(std::string_view bytes);

class Shelf {
 public:
  // Without a store it holds nothing.
  explicit Shelf(storage::Store* store) : store_(store) {}

  explicit operator bool() const { return store_ != nullptr; }

  bool get(const Digest& key, google::protobuf::MessageLite& message) const;
  void put(const Digest& key, const google::protobuf::MessageLite& message) const;

 private:
  storage::Store* store_;
};

}  // namespace passmill::launcher
