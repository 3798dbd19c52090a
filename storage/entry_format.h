// A cache entry as a file. Format version 1:
//
//   file     = magic checksum frame
//   magic    = "passmill" 0x01
//   checksum = SHA-256 of (length key length frame), 32 bytes; each length is 64 bits,
//   little-endian frame    = one zstd frame that states its size, holding a passmill.cache.Entry
//
// The checksum covers the key, so a file under another's name does not open.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "storage/digest.h"

namespace passmill::server {

std::string encodeEntry(const storage::Digest& key, std::string_view payload);

// Nothing, unless `file` is exactly what encodeEntry made for this key.
std::optional<std::string> decodeEntry(const storage::Digest& key, std::string_view file);

}  // namespace passmill::server
