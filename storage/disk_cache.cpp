#include "storage/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <vector>

#include "compiler/worker/frame.h"
#include "server/observe/log.h"
#include "storage/entry_format.h"
#include "support/files.h"
#include "support/unique_fd.h"

namespace passmill::server {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kBlockBytes = 4096;
// What other daemons write shows only in a scan, so one follows each such share of the capacity.
constexpr uint64_t kScansPerCapacity = 16;
constexpr time_t kAbandonedAfterSeconds = 600;

uint64_t diskBytes(uint64_t size) { return (size + kBlockBytes - 1) / kBlockBytes * kBlockBytes; }

// The kernel's own stamps are too coarse to order uses.
void markUsed(const fs::path& file) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  const std::array times = {now, now};
  utimensat(AT_FDCWD, file.c_str(), times.data(), 0);
}

struct Stored {
  storage::Digest key;
  int64_t used_nanos;
  uint64_t bytes;
};

// Lists the entries, and removes what a killed daemon left half written. Other files are not ours.
std::vector<Stored> scan(const fs::path& root) {
  std::vector<Stored> entries;
  std::error_code error;
  for (fs::directory_iterator shard(root, error), end; shard != end; shard.increment(error)) {
    for (fs::directory_iterator file(*shard, error); file != end; file.increment(error)) {
      struct stat status{};
      if (lstat(file->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      const std::string name = file->path().filename();
      if (const std::optional<storage::Digest> key = storage::digestFromHex(name)) {
        entries.push_back(
            {.key = *key,
             .used_nanos = (status.st_mtim.tv_sec * 1'000'000'000) + status.st_mtim.tv_nsec,
             .bytes = diskBytes(static_cast<uint64_t>(status.st_size))});
      } else if (name.starts_with(kPartialFilePrefix) &&
                 status.st_mtime + kAbandonedAfterSeconds < time(nullptr)) {
        unlink(file->path().c_str());
      }
    }
  }
  return entries;
}

}  // namespace

DiskCache::DiskCache(const fs::path& folder, uint64_t capacity, Metrics& metrics)
    : root_(folder / "v1"), capacity_(capacity), metrics_(metrics) {
  if (capacity_ > 0) {
    trimmer_ = std::jthread([this](const std::stop_token& stop) { trimWhenNeeded(stop); });
  }
}

fs::path DiskCache::pathOf(const storage::Digest& key) const {
  const std::string name = storage::toHex(key);
  return root_ / name.substr(0, 2) / name;
}

void DiskCache::fault(std::string_view what) {
  metrics_.cache_faults.Increment();
  const auto now = std::chrono::steady_clock::now();
  const std::scoped_lock lock(mutex_);
  if (now < next_warning_) return;
  next_warning_ = now + std::chrono::minutes(1);
  logWarning("disk cache fault", {{"folder", root_.native()}, {"cause", what}});
}

std::optional<std::string> DiskCache::find(const storage::Digest& key) {
  if (capacity_ == 0) return std::nullopt;
  const fs::path path = pathOf(key);
  // Without O_NONBLOCK, a pipe in an entry's place would hang the request.
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
  if (!fd) return std::nullopt;
  std::string file;
  std::optional<std::string> payload;
  if (readAll(fd.get(), file, std::min<uint64_t>(capacity_, worker::kMaxFrameBytes))) {
    payload = decodeEntry(key, file);
  }
  if (payload) {
    markUsed(path);
  } else {
    fault("an entry is corrupt");
    unlink(path.c_str());
  }
  return payload;
}

void DiskCache::touch(const storage::Digest& key) {
  if (capacity_ > 0) markUsed(pathOf(key));
}

// There is no fsync. After a power cut the checksum turns a torn entry into a miss, which is
// cheaper than making every compile wait for the disk.
void DiskCache::store(const storage::Digest& key, std::string_view payload) {
  if (capacity_ == 0) return;
  const std::string file = encodeEntry(key, payload);
  if (diskBytes(file.size()) > capacity_ / 2) return;
  const fs::path path = pathOf(key);
  bool written = replaceFile(path, file, 0600);
  if (!written && errno == ENOENT) {
    std::error_code shows_below;
    fs::create_directories(root_.parent_path(), shows_below);
    mkdir(root_.c_str(), 0700);
    mkdir(path.parent_path().c_str(), 0700);
    written = replaceFile(path, file, 0600);
  }
  if (!written) {
    fault("cannot write: " + lastError());
    return;
  }
  markUsed(path);
  const std::scoped_lock lock(mutex_);
  new_bytes_ += diskBytes(file.size());
  metrics_.disk_cache_bytes.Set(static_cast<double>(scanned_bytes_ + new_bytes_));
  written_.notify_one();
}

bool DiskCache::erase(const storage::Digest& key) { return unlink(pathOf(key).c_str()) == 0; }

bool DiskCache::clear() { return trim(0) == 0; }

uint64_t DiskCache::trim(uint64_t down_to) {
  const std::scoped_lock scanning(scan_mutex_);
  std::unique_lock lock(mutex_);
  const uint64_t covered = new_bytes_;
  lock.unlock();

  std::vector<Stored> entries = scan(root_);
  uint64_t total = 0;
  for (const Stored& entry : entries) total += entry.bytes;
  if (total > down_to) {
    std::ranges::sort(entries, {}, &Stored::used_nanos);
    for (const Stored& entry : entries) {
      if (total <= down_to) break;
      if (erase(entry.key) || errno == ENOENT) total -= entry.bytes;
    }
  }

  lock.lock();
  scanned_bytes_ = total;
  new_bytes_ -= covered;
  metrics_.disk_cache_bytes.Set(static_cast<double>(scanned_bytes_ + new_bytes_));
  return total;
}

void DiskCache::trimWhenNeeded(const std::stop_token& stop) {
  // Trimming leaves room for all that is written before the next scan.
  const uint64_t step = capacity_ / kScansPerCapacity;
  while (!stop.stop_requested()) {
    trim(capacity_ - step);
    std::unique_lock lock(mutex_);
    written_.wait(lock, stop, [&] { return new_bytes_ > step; });
  }
}

}  // namespace passmill::server
