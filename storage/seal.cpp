#include "storage/seal.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <climits>
#include <memory>

#include "storage/entry_format.h"

namespace passmill::server {
namespace {

constexpr size_t kTagBytes = 16;

unsigned char* raw(char* bytes) { return reinterpret_cast<unsigned char*>(bytes); }
const unsigned char* raw(const char* bytes) {
  return reinterpret_cast<const unsigned char*>(bytes);
}

// Works in place on nonce, text and tag. Encrypting writes the tag, and decrypting checks it.
bool gcm(bool encrypt, const storage::Digest& cipher_key, std::string& whole) {
  static const EVP_CIPHER* const aes = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> cipher(EVP_CIPHER_CTX_new(),
                                                                               EVP_CIPHER_CTX_free);
  if (whole.size() < Seal::kNonceBytes + kTagBytes || whole.size() > INT_MAX) return false;
  unsigned char* text = raw(whole.data()) + Seal::kNonceBytes;
  const auto size = static_cast<int>(whole.size() - Seal::kNonceBytes - kTagBytes);
  const auto tag = [&](int action) {
    return EVP_CIPHER_CTX_ctrl(cipher.get(), action, kTagBytes, text + size) == 1;
  };
  int written = 0;
  return EVP_CipherInit_ex2(cipher.get(), aes, raw(cipher_key.data()), raw(whole.data()),
                            encrypt ? 1 : 0, nullptr) == 1 &&
         EVP_CipherUpdate(cipher.get(), text, &written, text, size) == 1 &&
         (encrypt || tag(EVP_CTRL_GCM_SET_TAG)) &&
         EVP_CipherFinal_ex(cipher.get(), text + written, &written) == 1 &&
         (!encrypt || tag(EVP_CTRL_GCM_GET_TAG));
}

}  // namespace

storage::Digest Seal::derive(const char* purpose, const storage::Digest& key) const {
  const std::string message = std::string(purpose).append(storage::bytesOf(key));
  storage::Digest derived{};
  // A key of zeros would seal nothing.
  if (HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()), raw(message.data()),
           message.size(), raw(derived.data()), nullptr) == nullptr) {
    std::abort();
  }
  return derived;
}

std::string Seal::nameOf(const storage::Digest& key) const {
  return kPrefix + storage::toHex(derive("name", key));
}

std::string Seal::close(const storage::Digest& key, std::string_view payload) const {
  std::string sealed =
      std::string(kNonceBytes, '\0') + encodeEntry(key, payload) + std::string(kTagBytes, '\0');
  const bool done = RAND_bytes(raw(sealed.data()), kNonceBytes) == 1 &&
                    gcm(/*encrypt=*/true, derive("seal", key), sealed);
  return done ? sealed : "";
}

std::optional<std::string> Seal::open(const storage::Digest& key, std::string_view sealed) const {
  std::string opened(sealed);
  if (!gcm(/*encrypt=*/false, derive("seal", key), opened)) return std::nullopt;
  return decodeEntry(
      key, std::string_view(opened).substr(kNonceBytes, opened.size() - kNonceBytes - kTagBytes));
}

}  // namespace passmill::server
