#include "storage/digest.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <endian.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "support/unique_fd.h"

namespace passmill::storage {
namespace {

class Hash {
 public:
  Hash() {
    // Looking the algorithm up takes longer than hashing a small module.
    static const EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
    check(EVP_DigestInit_ex(state_.get(), sha256, nullptr));
  }

  void startField(uint64_t size) {
    const uint64_t length = htole64(size);
    check(EVP_DigestUpdate(state_.get(), &length, sizeof length));
  }

  void add(std::string_view bytes) {
    check(EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()));
  }

  Digest finish() {
    Digest digest{};
    check(
        EVP_DigestFinal_ex(state_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr));
    return digest;
  }

 private:
  // With digests that are all the same, the cache would return wrong binaries.
  static void check(int result) {
    if (result != 1) std::abort();
  }

  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state_{EVP_MD_CTX_new(),
                                                                 &EVP_MD_CTX_free};
};

}  // namespace

Digest hashFields(std::initializer_list<std::string_view> fields) {
  Hash hash;
  for (const std::string_view field : fields) {
    hash.startField(field.size());
    hash.add(field);
  }
  return hash.finish();
}

std::optional<Digest> hashFile(const std::filesystem::path& file) {
  const UniqueFd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!fd || fstat(fd.get(), &status) != 0) return std::nullopt;
  Hash hash;
  hash.startField(status.st_size);
  std::array<char, 65536> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (ssize_t size = 1; size > 0;) {
    size = TEMP_FAILURE_RETRY(read(fd.get(), piece.data(), piece.size()));
    if (size < 0) return std::nullopt;
    hash.add({piece.data(), static_cast<size_t>(size)});
  }
  return hash.finish();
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
