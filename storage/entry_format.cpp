#include "storage/entry_format.h"

#include <zstd.h>

#include "compiler/worker/frame.h"

namespace passmill::server {
namespace {

constexpr std::string_view kMagic = "passmill\x01";
constexpr size_t kHeaderBytes = kMagic.size() + sizeof(storage::Digest);
// The entry is written before the reply is sent.
constexpr int kCompressionLevel = 1;

std::string headerFor(const storage::Digest& key, std::string_view frame) {
  return std::string(kMagic).append(
      storage::bytesOf(storage::hashFields({storage::bytesOf(key), frame})));
}

}  // namespace

std::string encodeEntry(const storage::Digest& key, std::string_view payload) {
  std::string frame(ZSTD_compressBound(payload.size()), '\0');
  const size_t size =
      ZSTD_compress(frame.data(), frame.size(), payload.data(), payload.size(), kCompressionLevel);
  frame.resize(ZSTD_isError(size) != 0 ? 0 : size);
  return headerFor(key, frame) + frame;
}

std::optional<std::string> decodeEntry(const storage::Digest& key, std::string_view file) {
  if (file.size() < kHeaderBytes) return std::nullopt;
  const std::string_view frame = file.substr(kHeaderBytes);
  if (!file.starts_with(headerFor(key, frame))) return std::nullopt;
  // The two error values are larger than this, too.
  const unsigned long long size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > worker::kMaxFrameBytes) return std::nullopt;
  std::string payload(size, '\0');
  if (ZSTD_decompress(payload.data(), payload.size(), frame.data(), frame.size()) != size) {
    return std::nullopt;
  }
  return payload;
}

}  // namespace passmill::server
