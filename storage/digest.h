#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "worker/worker.pb.h"

namespace passmill::server {

// A SHA-256.
using Key = std::array<char, 32>;

inline std::string_view bytesOf(const Key& key) { return {key.data(), key.size()}; }

// Each field is preceded by its length, so two lists of fields never hash the same bytes.
Key hashFields(std::initializer_list<std::string_view> fields);

// `job` must be resolved: equal jobs are then equal messages. `input` is the hash of its input.
Key jobKey(std::string_view space, std::string_view toolchain, const worker::Job& job,
           const Key& input);

std::string toHex(const Key& key);
std::optional<Key> keyFromHex(std::string_view hex);

}  // namespace passmill::server
