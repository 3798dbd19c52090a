#include "storage/seal.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <climits>
#include <memory>
#include <span>

namespace passmill::storage {
namespace {

constexpr size_t kNonceBytes = 12;
constexpr size_t kRandomBytes = 8;
constexpr size_t kMarkBytes = kNonceBytes - kRandomBytes;
constexpr size_t kTagBytes = 16;

unsigned char* raw(char* bytes) { return reinterpret_cast<unsigned char*>(bytes); }
const unsigned char* raw(const char* bytes) {
  return reinterpret_cast<const unsigned char*>(bytes);
}

// `out` has the size of `in`. Encrypting writes the tag, and decrypting checks it.
bool gcm(bool encrypt, const Digest& cipher_key, const char* nonce, std::span<const char> in,
         char* out, char* tag) {
  static const EVP_CIPHER* const aes = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> cipher(EVP_CIPHER_CTX_new(),
                                                                               EVP_CIPHER_CTX_free);
  const auto pass_tag = [&](int action) {
    return EVP_CIPHER_CTX_ctrl(cipher.get(), action, kTagBytes, tag) == 1;
  };
  int written = 0;
  return in.size() <= INT_MAX &&
         EVP_CipherInit_ex2(cipher.get(), aes, raw(cipher_key.data()), raw(nonce), encrypt ? 1 : 0,
                            nullptr) == 1 &&
         EVP_CipherUpdate(cipher.get(), raw(out), &written, raw(in.data()),
                          static_cast<int>(in.size())) == 1 &&
         (encrypt || pass_tag(EVP_CTRL_GCM_SET_TAG)) &&
         EVP_CipherFinal_ex(cipher.get(), raw(out) + written, &written) == 1 &&
         (!encrypt || pass_tag(EVP_CTRL_GCM_GET_TAG));
}

}  // namespace

Digest Seal::derive(const char* purpose, std::string_view bytes) const {
  const std::string message = std::string(purpose).append(bytes);
  Digest derived{};
  // A key of zeros would seal nothing.
  if (HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()), raw(message.data()),
           message.size(), raw(derived.data()), nullptr) == nullptr) {
    std::abort();
  }
  return derived;
}

std::string Seal::close(const Digest& key, std::string_view bytes) const {
  std::string sealed(kNonceBytes + bytes.size() + kTagBytes, '\0');
  char* nonce = sealed.data();
  char* text = nonce + kNonceBytes;
  if (RAND_bytes(raw(nonce), kRandomBytes) != 1) return "";
  bytesOf(derive("mark", {nonce, kRandomBytes})).copy(nonce + kRandomBytes, kMarkBytes);
  if (!gcm(/*encrypt=*/true, derive("seal", bytesOf(key)), nonce, bytes, text,
           text + bytes.size())) {
    sealed.clear();
  }
  return sealed;
}

bool Seal::isMarked(std::string_view start) const {
  return start.size() >= kNonceBytes && bytesOf(derive("mark", start.substr(0, kRandomBytes)))
                                            .starts_with(start.substr(kRandomBytes, kMarkBytes));
}

std::optional<std::string> Seal::open(const Digest& key, std::string_view sealed) const {
  if (sealed.size() < kNonceBytes + kTagBytes) return std::nullopt;
  std::string bytes(sealed.size() - kNonceBytes - kTagBytes, '\0');
  const char* nonce = &sealed.front();
  const std::string_view text = sealed.substr(kNonceBytes, bytes.size());
  std::string tag(sealed.substr(kNonceBytes + bytes.size()));
  if (!gcm(/*encrypt=*/false, derive("seal", bytesOf(key)), nonce, text, bytes.data(),
           tag.data())) {
    return std::nullopt;
  }
  return bytes;
}

}  // namespace passmill::storage
