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

std::string lastError() { return std::generic_category().message(errno); }

}  // namespace passmill
