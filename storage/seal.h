// An entry in the shared cache. Format version 1:
//
//   name   = "passmill:1:" hex(HMAC-SHA-256(secret, "name" key))
//   sealed = nonce ciphertext tag
//
// That is AES-256-GCM of the disk's form of the entry (entry_format.h), with a random nonce of 12
// bytes and a tag of 16, under HMAC-SHA-256(secret, "seal" key). So an entry opens only under its
// own key, and without the secret nobody can even tell whether a module that they know is there.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "storage/digest.h"

namespace passmill::server {

class Seal {
 public:
  static constexpr const char* kPrefix = "passmill:1:";
  static constexpr size_t kNonceBytes = 12;

  explicit Seal(std::string secret) : secret_(std::move(secret)) {}

  [[nodiscard]] std::string nameOf(const storage::Digest& key) const;
  [[nodiscard]] std::string close(const storage::Digest& key, std::string_view payload) const;
  // Nothing, unless `sealed` is exactly what close made for this key, with this secret.
  [[nodiscard]] std::optional<std::string> open(const storage::Digest& key,
                                                std::string_view sealed) const;

 private:
  [[nodiscard]] storage::Digest derive(const char* purpose, const storage::Digest& key) const;

  std::string secret_;
};

}  // namespace passmill::server
