#pragma once

#include <cstdint>
#include <string_view>

namespace passmill::partition {

// FNV-1a with its high bits mixed. It is the same on every machine, since parts follow from it.
constexpr uint64_t stableHash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return (hash ^ (hash >> 32)) * 0x9e3779b97f4a7c15;
}

}  // namespace passmill::partition
