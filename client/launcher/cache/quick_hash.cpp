#include "client/launcher/cache/quick_hash.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>

#include "support/files.h"
#include "support/unique_fd.h"

namespace passmill::launcher {

std::optional<std::string> quickHashOfProgram(const std::string& path) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string magic;
  if (!fd || !readAll(fd.get(), magic, SELFMAG) || magic != ELFMAG) return std::nullopt;
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  alignas(64) std::array<char, 65536> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (off_t at = 0;;) {
    const ssize_t size = TEMP_FAILURE_RETRY(pread(fd.get(), piece.data(), piece.size(), at));
    if (size < 0) return std::nullopt;
    if (size == 0) break;
    XXH3_128bits_update(&state, piece.data(), static_cast<size_t>(size));
    at += size;
  }
  XXH128_canonical_t hash{};
  XXH128_canonicalFromHash(&hash, XXH3_128bits_digest(&state));
  return std::string(std::begin(hash.digest), std::end(hash.digest));
}

}  // namespace passmill::launcher
