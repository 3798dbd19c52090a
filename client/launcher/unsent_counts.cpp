#include "client/launcher/unsent_counts.h"

#include <fcntl.h>
#include <sys/file.h>

#include "storage/digest.h"
#include "support/files.h"
#include "support/places.h"
#include "support/unique_fd.h"

namespace passmill::launcher {
namespace {

std::filesystem::path unsentFileOf(const std::string& address) {
  return defaultCacheFolder() / "launcher/unsent" / storage::toHex(storage::hashFields({address}));
}

// Locks the file until it is closed, and reads it. A damaged one holds nothing.
bool lockAndRead(const UniqueFd& file, v1::CountCommandRequest& counts, size_t& size) {
  constexpr size_t kMaxBytes = 4096;
  std::string bytes;
  if (!file || flock(file.get(), LOCK_EX) != 0 || !readAll(file.get(), bytes, kMaxBytes)) {
    return false;
  }
  if (!counts.ParseFromString(bytes)) counts.Clear();
  size = bytes.size();
  return true;
}

}  // namespace

void addCounts(v1::CountCommandRequest& sum, const v1::CountCommandRequest& more) {
  sum.set_own_hits(sum.own_hits() + more.own_hits());
  for (const auto& [step, seconds] : more.saved_seconds()) {
    (*sum.mutable_saved_seconds())[step] += seconds;
  }
}

void keepUnsentCounts(const std::string& address, const v1::CountCommandRequest& counts) {
  const std::filesystem::path path = unsentFileOf(address);
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  const UniqueFd file(open(path.c_str(), O_RDWR | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0600));
  v1::CountCommandRequest sum;
  size_t old_size = 0;
  if (!lockAndRead(file, sum, old_size)) return;
  addCounts(sum, counts);
  const std::string bytes = sum.SerializeAsString();
  if (lseek(file.get(), 0, SEEK_SET) == 0 && writeAll(file.get(), bytes) &&
      bytes.size() < old_size) {
    std::filesystem::resize_file(path, bytes.size(), ignored);
  }
}

v1::CountCommandRequest takeUnsentCounts(const std::string& address) {
  const UniqueFd file(open(unsentFileOf(address).c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  v1::CountCommandRequest counts;
  size_t size = 0;
  if (!lockAndRead(file, counts, size) || size == 0 || ftruncate(file.get(), 0) != 0) return {};
  return counts;
}

}  // namespace passmill::launcher
