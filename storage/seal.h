// An entry that is encrypted and signed with a secret, under a name that hides its key. Format
// version 1:
//
//   name   = HMAC-SHA-256(secret, "name" key)
//   sealed = nonce ciphertext tag
//
// That is AES-256-GCM of the packed entry (entry_format.h), with a nonce of 12 bytes and a tag of
// 16, under HMAC-SHA-256(secret, "seal" key). So an entry opens only under its own key, and without
// the secret nobody can even tell whether a module that they know is there.
//
// Any nonce opens. Those that are made here are 8 random bytes and a mark: the first 4 bytes of
// HMAC-SHA-256(secret, "mark" those bytes). By it a fleet knows its own entries without their keys.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "storage/digest.h"

namespace passmill::storage {

class Seal {
 public:
  explicit Seal(std::string secret) : secret_(std::move(secret)) {}

  [[nodiscard]] Digest nameOf(const Digest& key) const { return derive("name", bytesOf(key)); }
  // 16 hexadecimal digits that stand for the secret.
  [[nodiscard]] std::string fleetName() const { return toHex(derive("fleet", "")).substr(0, 16); }
  // Whether what starts with these bytes, 12 or more, has this secret's mark.
  [[nodiscard]] bool isMarked(std::string_view start) const;
  // Empty if OpenSSL fails.
  [[nodiscard]] std::string close(const Digest& key, std::string_view bytes) const;
  // Nothing, unless `sealed` is exactly what close made for this key, with this secret.
  [[nodiscard]] std::optional<std::string> open(const Digest& key, std::string_view sealed) const;

 private:
  [[nodiscard]] Digest derive(const char* purpose, std::string_view bytes) const;

  std::string secret_;
};

}  // namespace passmill::storage
