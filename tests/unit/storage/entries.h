#pragma once

#include <chrono>
#include <optional>
#include <random>
#include <thread>

#include "storage/store.h"

namespace passmill::storage {

inline Digest key(std::string_view name) { return hashFields({name}); }

inline Digest key(size_t number) { return key(std::to_string(number)); }

// Bytes that do not compress.
inline std::string noise(size_t size, unsigned seed = 1) {
  std::minstd_rand random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random() >> 8);
  return bytes;
}

// Nothing for a miss. A fault fails the test.
inline std::optional<std::string> contentsOf(const Lookup& found) {
  return found.value() ? std::optional(**found) : std::nullopt;
}

inline std::optional<std::string> find(Store& store, const Digest& key) {
  return contentsOf(store.getOne(key));
}

inline bool eventually(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

// Also waits for a put that is queued.
inline bool keep(Store& store, const Digest& key, const std::string& bytes) {
  return store.put(key, share(bytes)).ok() && eventually([&] { return find(store, key) == bytes; });
}

}  // namespace passmill::storage
