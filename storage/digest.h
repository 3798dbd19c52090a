#pragma once

#include <array>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace passmill::storage {

// A SHA-256.
using Digest = std::array<char, 32>;

inline std::string_view bytesOf(const Digest& digest) { return {digest.data(), digest.size()}; }

// Each field is preceded by its length, so two lists of fields never hash the same bytes.
Digest hashFields(std::initializer_list<std::string_view> fields);
// The same as hashFields({its contents}), without holding them all. On failure errno says why.
std::optional<Digest> hashFile(const std::filesystem::path& file);

std::string toHex(const Digest& digest);
std::optional<Digest> digestFromHex(std::string_view hex);

}  // namespace passmill::storage
