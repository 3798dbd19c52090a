// A key can name its entry's owner, so that a full store can be fair without keeping an index:
//
//   key = 25 bytes of the digest, "own", the 32-bit FNV-1a hash of the owner's name
//
// All other keys count as those of one more owner.
//
// A full store drops the least recently used entry of the owner that holds the most bytes. So one
// owner alone can fill it, and none loses an entry while another holds more (max-min fairness).
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "storage/digest.h"

namespace passmill::storage {

using Owner = uint32_t;

inline constexpr std::string_view kOwnerMark = "own";
inline constexpr size_t kOwnerOffset = sizeof(Digest) - sizeof(Owner);
inline constexpr size_t kOwnerMarkOffset = kOwnerOffset - kOwnerMark.size();

// The empty name leaves the key as it is.
inline Digest ownedBy(std::string_view name, Digest key) {
  if (name.empty()) return key;
  kOwnerMark.copy(&key[kOwnerMarkOffset], kOwnerMark.size());
  // Every hit pays for this, and names come from the operator. So it is no second SHA-256.
  Owner owner = 2166136261U;
  for (const char letter : name) owner = (owner ^ static_cast<uint8_t>(letter)) * 16777619U;
  std::memcpy(&key[kOwnerOffset], &owner, sizeof owner);
  return key;
}

inline Owner ownerOf(const Digest& key) {
  Owner owner = 0;
  if (bytesOf(key).substr(kOwnerMarkOffset).starts_with(kOwnerMark)) {
    std::memcpy(&owner, &key[kOwnerOffset], sizeof owner);
  }
  return owner;
}

// `shares` maps each owner to something with `bytes`, and is not empty.
template <class Shares>
auto& largestShare(Shares& shares) {
  return std::ranges::max_element(shares, {}, [](const auto& each) { return each.second.bytes; })
      ->second;
}

}  // namespace passmill::storage
