#include "storage/disk_store.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "storage/owner.h"
#include "storage/room.h"
#include "support/files.h"
#include "support/unique_fd.h"

namespace passmill::storage {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTallyName = "written";
constexpr uint64_t kBlockBytes = 4096;
constexpr uint64_t kTrimsPerCapacity = 16;
constexpr time_t kAbandonedAfterSeconds = 600;
// Without this, an owner that has gone would keep its share for ever.
constexpr std::chrono::days kUnusedEntryLosesShare(14);
// Without O_NONBLOCK, a pipe in a file's place would hang the caller.
constexpr int kOpenFlags = O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW;

// Even an empty file costs something.
uint64_t diskBytes(uint64_t size) {
  return std::max<uint64_t>(1, (size + kBlockBytes - 1) / kBlockBytes) * kBlockBytes;
}

// A file's times of access and change. The kernel's own stamps are too coarse to order uses.
std::array<timespec, 2> usedNow() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return {now, now};
}

struct Stored {
  Digest key;
  int64_t used_nanos;
  uint64_t bytes;
};

// Lists the entries, and removes what a killed writer left half written. Other files are not ours.
std::vector<Stored> scan(const fs::path& root) {
  std::vector<Stored> entries;
  std::error_code error;
  for (fs::directory_iterator shard(root, error), end; shard != end; shard.increment(error)) {
    for (fs::directory_iterator file(*shard, error); file != end; file.increment(error)) {
      struct stat status{};
      if (lstat(file->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      const std::string name = file->path().filename();
      if (const std::optional<Digest> key = digestFromHex(name)) {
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

// The order in which a trim removes entries: those that are long unused, and then by owner.h.
class TrimOrder {
 public:
  explicit TrimOrder(std::vector<Stored> entries) {
    const std::chrono::nanoseconds cutoff =
        std::chrono::system_clock::now().time_since_epoch() - kUnusedEntryLosesShare;
    std::ranges::sort(entries, std::greater(), &Stored::used_nanos);
    for (const Stored& entry : entries) {
      Share& share = entry.used_nanos < cutoff.count() ? unused_ : shares_[ownerOf(entry.key)];
      share.entries.push_back(entry);
      share.bytes += entry.bytes;
    }
  }

  std::optional<Stored> next() {
    Share& share = unused_.bytes > 0 || shares_.empty() ? unused_ : largestShare(shares_);
    if (share.entries.empty()) return std::nullopt;
    const Stored entry = share.entries.back();
    share.entries.pop_back();
    share.bytes -= entry.bytes;
    return entry;
  }

 private:
  struct Share {
    // Most recent first.
    std::vector<Stored> entries;
    uint64_t bytes = 0;
  };

  Share unused_;
  std::map<Owner, Share> shares_;
};

// Returns the new total, or nothing if the tally cannot be kept.
std::optional<uint64_t> addToTally(const fs::path& tally, uint64_t bytes) {
  const UniqueFd fd(open(tally.c_str(), O_WRONLY | O_CREAT | O_APPEND | kOpenFlags, 0600));
  struct stat status{};
  if (!fd || !writeAll(fd.get(), std::string(bytes / kBlockBytes, '.')) ||
      fstat(fd.get(), &status) != 0) {
    return std::nullopt;
  }
  return static_cast<uint64_t>(status.st_size) * kBlockBytes;
}

absl::Status someRemain() {
  return absl::FailedPreconditionError("some entries of the disk cache cannot be removed");
}

}  // namespace

DiskStore::DiskStore(const fs::path& folder, uint64_t capacity, Trim when, SizeObserver on_size)
    : root_(folder / "v1"),
      capacity_(capacity),
      headroom_(capacity / kTrimsPerCapacity),
      on_size_(std::move(on_size)) {
  // A store that keeps nothing leaves the folder to those that do.
  if (when == Trim::kInBackground && capacity_ > 0) {
    trimmer_ = std::jthread([this](const std::stop_token& stop) { trimWhenDue(stop); });
  }
}

std::string DiskStore::pathOf(const Digest& key) const {
  const std::string name = toHex(key);
  return absl::StrCat(root_.native(), "/", name.substr(0, 2), "/", name);
}

std::vector<Lookup> DiskStore::get(std::span<const Digest> keys) {
  std::vector<Lookup> found;
  found.reserve(keys.size());
  for (const Digest& key : keys) found.push_back(read(key));
  return found;
}

Lookup DiskStore::read(const Digest& key) const {
  if (capacity_ == 0) return Bytes();
  const UniqueFd fd(open(pathOf(key).c_str(), O_RDONLY | kOpenFlags));
  if (!fd) return Bytes();
  const size_t limit = std::min<uint64_t>(capacity_, kMaxEntryBytes);
  struct stat status{};
  if (fstat(fd.get(), &status) != 0 || std::cmp_greater(status.st_size, limit))
    return damagedEntry();
  if (absl::Status room = askRoomToRead(status.st_size); !room.ok()) return room;
  std::string bytes;
  if (!readAll(fd.get(), bytes, limit + 1) || bytes.size() > limit) return damagedEntry();
  futimens(fd.get(), usedNow().data());
  return share(std::move(bytes));
}

void DiskStore::touch(const Digest& key) const {
  if (capacity_ > 0) utimensat(AT_FDCWD, pathOf(key).c_str(), usedNow().data(), 0);
}

// There is no fsync. After a power cut the checksum of a packed entry turns a torn one into a miss,
// which is cheaper than making every compile wait for the disk.
absl::Status DiskStore::put(const Digest& key, Bytes bytes) {
  const uint64_t cost = diskBytes(bytes->size());
  // What the key had must not outlive its replacement.
  if (cost > capacity_ / 2) return remove({&key, 1});
  const fs::path path = pathOf(key);
  bool written = replaceFile(path, *bytes, 0600);
  if (!written && errno == ENOENT) {
    std::error_code shows_below;
    fs::create_directories(root_.parent_path(), shows_below);
    mkdir(root_.c_str(), 0700);
    mkdir(path.parent_path().c_str(), 0700);
    written = replaceFile(path, *bytes, 0600);
  }
  if (!written) return absl::FailedPreconditionError("cannot write: " + lastError());
  touch(key);
  if (!countWritten(cost)) return absl::OkStatus();
  if (trimmer_.joinable()) {
    const std::scoped_lock lock(mutex_);
    trim_due_ = true;
    trim_became_due_.notify_one();
  } else {
    trim(capacity_ - headroom_);
  }
  return absl::OkStatus();
}

bool DiskStore::countWritten(uint64_t bytes) {
  const std::optional<uint64_t> by_all = addToTally(root_ / kTallyName, bytes);
  const std::scoped_lock lock(mutex_);
  put_since_trim_ += bytes;
  on_size_(trimmed_size_ + put_since_trim_);
  // If others did all the trims, the size that this store reports would only grow.
  return !by_all || *by_all > headroom_ || put_since_trim_ > headroom_;
}

bool DiskStore::removeFile(const Digest& key) const {
  return unlink(pathOf(key).c_str()) == 0 || errno == ENOENT;
}

absl::Status DiskStore::remove(std::span<const Digest> keys) {
  bool all = true;
  for (const Digest& key : keys) all = removeFile(key) && all;
  return all ? absl::OkStatus() : someRemain();
}

absl::Status DiskStore::clear() { return trim(0) == 0 ? absl::OkStatus() : someRemain(); }

uint64_t DiskStore::trim(uint64_t down_to) {
  const std::scoped_lock trimming(trim_mutex_);
  // An entry is in place before it is counted, so the scan sees all that the counts covered.
  std::error_code absent;
  fs::remove(root_ / kTallyName, absent);
  std::unique_lock lock(mutex_);
  trimmed_size_ += std::exchange(put_since_trim_, 0);
  trim_due_ = false;
  lock.unlock();

  std::vector<Stored> entries = scan(root_);
  uint64_t total = 0;
  for (const Stored& entry : entries) total += entry.bytes;
  if (total > down_to) {
    TrimOrder order(std::move(entries));
    for (auto entry = order.next(); entry && total > down_to; entry = order.next()) {
      if (removeFile(entry->key)) total -= entry->bytes;
    }
  }

  lock.lock();
  trimmed_size_ = total;
  on_size_(trimmed_size_ + put_since_trim_);
  return total;
}

void DiskStore::trimWhenDue(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    trim(capacity_ - headroom_);
    std::unique_lock lock(mutex_);
    trim_became_due_.wait(lock, stop, [&] { return trim_due_; });
  }
}

}  // namespace passmill::storage
