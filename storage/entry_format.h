// A packed entry: compressed and checksummed, as it is kept outside the process. Format version 1:
//
//   entry    = magic checksum frame
//   magic    = "passmill" 0x01
//   checksum = SHA-256 of (length key length frame); each length is 64 bits, little-endian
//   frame    = one zstd frame that states its size, and holds the payload
//
// The checksum covers the key, so an entry under another's name does not open.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "storage/digest.h"

namespace passmill::storage {

std::string encodeEntry(const Digest& key, std::string_view payload);

// Nothing, unless `entry` is exactly what encodeEntry made for this key.
std::optional<std::string> decodeEntry(const Digest& key, std::string_view entry);

// Whether it has this key's checksum.
bool isIntact(const Digest& key, std::string_view entry);

// How large the entry says that its payload is, unchecked. 0 if that cannot be read.
size_t payloadSize(std::string_view entry);

}  // namespace passmill::storage
