#include "storage/digest.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <endian.h>
#include <openssl/evp.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace passmill::storage {

Digest hashFields(std::initializer_list<std::string_view> fields) {
  // Looking the algorithm up takes longer than hashing a small module.
  static const EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(),
                                                                     &EVP_MD_CTX_free);
  bool ok = EVP_DigestInit_ex(hash.get(), sha256, nullptr) == 1;
  for (const std::string_view field : fields) {
    const uint64_t length = htole64(field.size());
    ok = ok && EVP_DigestUpdate(hash.get(), &length, sizeof length) == 1 &&
         EVP_DigestUpdate(hash.get(), field.data(), field.size()) == 1;
  }
  Digest digest{};
  // With digests that are all the same, the cache would return wrong binaries.
  if (!ok || EVP_DigestFinal_ex(hash.get(), reinterpret_cast<unsigned char*>(digest.data()),
                                nullptr) != 1) {
    std::abort();
  }
  return digest;
}

std::string toHex(const Digest& digest) {
  return absl::BytesToHexString({digest.data(), digest.size()});
}

std::optional<Digest> digestFromHex(std::string_view hex) {
  Digest digest{};
  if (hex.size() != 2 * digest.size() || !std::ranges::all_of(hex, absl::ascii_isxdigit)) {
    return std::nullopt;
  }
  absl::HexStringToBytes({hex.data(), hex.size()}).copy(digest.data(), digest.size());
  return digest;
}

}  // namespace passmill::storage
