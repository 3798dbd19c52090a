#include "support/files.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "support/unique_fd.h"

namespace passmill {
namespace {

// A surrogate without its partner is kept, so nothing is lost of bytes that only look like UTF-16.
std::string fromUtf16(std::string_view bytes) {
  const size_t low = bytes.front() == '\xFF' ? 0 : 1;
  std::string text;
  const auto add = [&](unsigned byte) { text += static_cast<char>(byte); };
  const auto unit = [&](size_t at) {
    return static_cast<uint8_t>(bytes[at + low]) +
           (256U * static_cast<uint8_t>(bytes[at + 1 - low]));
  };
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    unsigned code = unit(at);
    if (at + 3 < bytes.size() && (code & 0xFC00) == 0xD800 && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit(at) & 0x3FF);
      add(0xF0 | (code >> 18));
    }
    if (code >= 0x800) add((code >= 0x10000 ? 0x80 : 0xE0) | ((code >> 12) & 0x3F));
    if (code >= 0x80) add((code >= 0x800 ? 0x80 : 0xC0) | ((code >> 6) & 0x3F));
    add(code >= 0x80 ? 0x80 | (code & 0x3F) : code);
  }
  return text;
}

}  // namespace

bool readAll(int fd, std::string& contents, size_t limit) {
  struct stat status{};
  if (fstat(fd, &status) != 0) return false;
  // One byte more than the file holds lets the read that meets its end go without growing.
  const size_t expected = std::max<size_t>(static_cast<size_t>(status.st_size) + 1, 4096);
  size_t size = contents.size();
  ssize_t got = 1;
  while (size < limit && got > 0) {
    if (size == contents.size()) contents.resize(std::min(limit, std::max(expected, 2 * size)));
    got = TEMP_FAILURE_RETRY(read(fd, &contents[size], contents.size() - size));
    if (got > 0) size += static_cast<size_t>(got);
  }
  contents.resize(size);
  return got >= 0;
}

std::optional<std::string> readFile(const std::filesystem::path& path, size_t limit) {
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string contents;
  if (!fd || !readAll(fd.get(), contents, limit)) return std::nullopt;
  return contents;
}

bool writeAll(int fd, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd, contents.data(), contents.size()));
    if (written < 0) return false;
    contents.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

bool replaceFile(const std::filesystem::path& path, std::string_view contents, mode_t mode) {
  uint64_t nonce = 0;
  if (getrandom(&nonce, sizeof nonce, 0) < 0) return false;
  const auto partial =
      path.parent_path() / (std::string(kPartialFilePrefix) + std::to_string(nonce));
  const int fd = open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (fd < 0) return false;
  const bool written = writeAll(fd, contents);
  // Network file systems report a failed write only at close.
  if (close(fd) == 0 && written && std::rename(partial.c_str(), path.c_str()) == 0) return true;
  const int cause = errno;
  unlink(partial.c_str());
  errno = cause;
  return false;
}

std::string plainText(std::string_view contents) {
  const bool utf16 = contents.starts_with("\xFF\xFE") || contents.starts_with("\xFE\xFF");
  std::string text = utf16 ? fromUtf16(contents) : std::string(contents);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') plain += text[at] == '\r' ? '\n' : text[at];
  }
  return plain;
}

std::string lastError() { return std::generic_category().message(errno); }

}  // namespace passmill
