// One command of the manifest, whose buffers are files that it rewrites.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

namespace gpu_kit {

// Of 32-bit elements. cases.py explains the fields.
struct Buffer {
  std::string name;
  bool floats = false;
  double tolerance = 0;
  size_t repeat = 1;
  // What follows the file's name in the command.
  std::string suffix;
  // Files of the kit. With no `after`, anything is right.
  std::string before;
  std::string after;
};

using Word = std::variant<std::string, Buffer>;

// Returns what the command printed. Throws if it fails or leaves a wrong answer.
std::string runAndCompare(const std::vector<Word>& command, const std::filesystem::path& scratch);

// Throws if the file cannot be read.
std::string readFile(const std::filesystem::path& path);

// The CRC-32 of zlib.
uint32_t checksum(const std::string& bytes);

}  // namespace gpu_kit
