#include "storage/entry_format.h"

#include <zstd.h>

#include <memory>

#include "storage/store.h"

namespace passmill::storage {
namespace {

constexpr std::string_view kMagic = "passmill\x01";
constexpr size_t kHeaderBytes = kMagic.size() + sizeof(Digest);
// A compile waits while its entry is written.
constexpr int kCompressionLevel = 1;

std::string headerFor(const Digest& key, std::string_view frame) {
  return std::string(kMagic).append(bytesOf(hashFields({bytesOf(key), frame})));
}

}  // namespace

std::string encodeEntry(const Digest& key, std::string_view payload) {
  std::string entry(kHeaderBytes + ZSTD_compressBound(payload.size()), '\0');
  // Setting one up is a sixth of the work for a small entry. It stays under 1 MB.
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  &ZSTD_freeCCtx);
  const size_t size =
      ZSTD_compressCCtx(context.get(), &entry[kHeaderBytes], entry.size() - kHeaderBytes,
                        payload.data(), payload.size(), kCompressionLevel);
  entry.resize(kHeaderBytes + (ZSTD_isError(size) != 0 ? 0 : size));
  // It may wait in a queue, which counts only its size.
  entry.shrink_to_fit();
  headerFor(key, std::string_view(entry).substr(kHeaderBytes)).copy(entry.data(), kHeaderBytes);
  return entry;
}

size_t payloadSize(std::string_view entry) {
  const std::string_view frame = entry.substr(std::min(kHeaderBytes, entry.size()));
  const unsigned long long size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  return size > kMaxEntryBytes ? 0 : size;
}

bool isIntact(const Digest& key, std::string_view entry) {
  return entry.size() >= kHeaderBytes &&
         entry.starts_with(headerFor(key, entry.substr(kHeaderBytes)));
}

std::optional<std::string> decodeEntry(const Digest& key, std::string_view entry) {
  if (!isIntact(key, entry)) return std::nullopt;
  const std::string_view frame = entry.substr(kHeaderBytes);
  // The two error values are larger than this, too.
  const unsigned long long size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > kMaxEntryBytes) return std::nullopt;
  std::string payload(size, '\0');
  if (ZSTD_decompress(payload.data(), payload.size(), frame.data(), frame.size()) != size) {
    return std::nullopt;
  }
  return payload;
}

}  // namespace passmill::storage
