// Whole-file input and output. On failure these leave the cause in errno.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace passmill {

// Appends to `contents` until the file ends or `contents` holds `limit` bytes.
bool readAll(int fd, std::string& contents, size_t limit = SIZE_MAX);

std::optional<std::string> readFile(const std::filesystem::path& path, size_t limit = SIZE_MAX);

bool writeAll(int fd, std::string_view contents);

// What the name of a file starts with while replaceFile is writing it.
inline constexpr std::string_view kPartialFilePrefix = ".passmill-partial-";

// Others see the old file or the whole new one, never a part.
bool replaceFile(const std::filesystem::path& path, std::string_view contents, mode_t mode);

// The message for errno.
std::string lastError();

}  // namespace passmill
