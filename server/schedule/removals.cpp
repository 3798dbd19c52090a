#include "server/schedule/removals.h"

#include <algorithm>
#include <random>
#include <set>

#include "server/observe/log.h"
#include "storage/entry_format.h"
#include "support/files.h"
#include "support/repeating.h"

namespace passmill::server {
namespace {

constexpr size_t kMaxRecordBytes = size_t{128} << 10;
// In intervals.
constexpr int kAnnouncePatience = 20;
constexpr int kRepairPause = 10;

// It has fewer fields than the key of a job or of a published entry, so it meets neither.
storage::Digest recordKey() { return storage::hashFields({"removals"}); }

// Empty if it is damaged.
cache::Removals unpackRecord(std::string_view packed) {
  cache::Removals record;
  const std::optional<std::string> payload = storage::decodeEntry(recordKey(), packed);
  if (payload && !record.ParseFromString(*payload)) record.Clear();
  return record;
}

std::string packRecord(const cache::Removals& record) {
  return storage::encodeEntry(recordKey(), record.SerializeAsString());
}

std::vector<uint64_t> newestFirst(const cache::Removals& record) {
  std::vector<uint64_t> stamps;
  stamps.reserve(record.keys().size());
  for (const auto& removal : record.keys()) stamps.push_back(removal.first);
  std::ranges::sort(stamps, std::greater());
  return stamps;
}

bool covers(const cache::Removals& record, uint64_t stamp) {
  return stamp <= record.forgotten() || record.keys().contains(stamp);
}

void forgetOldest(cache::Removals& record) {
  constexpr size_t kStampBytes = 16;
  // One command may reach many replicas, and each adds the same keys. Those compress well.
  constexpr size_t kRepeatRatio = 64;
  const std::vector<uint64_t> stamps = newestFirst(record);
  std::set<std::string_view> seen;
  size_t bytes = 0;
  for (const uint64_t stamp : stamps) {
    const std::string& keys = record.keys().at(stamp);
    bytes += kStampBytes + (seen.insert(keys).second ? keys.size() : keys.size() / kRepeatRatio);
    if (bytes > kMaxRecordBytes) record.set_forgotten(std::max(record.forgotten(), stamp));
  }
  for (const uint64_t stamp : stamps) {
    if (stamp <= record.forgotten()) record.mutable_keys()->erase(stamp);
  }
}

std::vector<storage::Digest> splitKeys(std::string_view joined) {
  std::vector<storage::Digest> keys(joined.size() / sizeof(storage::Digest));
  for (size_t i = 0; i < keys.size(); ++i) {
    joined.copy(keys[i].data(), sizeof(storage::Digest), i * sizeof(storage::Digest));
  }
  return keys;
}

}  // namespace

Removals::Removals(storage::Store& shared, std::filesystem::path file, Apply apply,
                   std::chrono::milliseconds interval)
    : shared_(shared),
      file_(std::move(file)),
      apply_(std::move(apply)),
      interval_(interval),
      known_(unpackRecord(readFile(file_, 4 * kMaxRecordBytes).value_or(""))) {
  poll();
  poller_ = repeatEvery(interval_, [this] { poll(); });
}

cache::Removals Removals::readRecord() {
  const storage::Bytes packed = shared_.getOne(recordKey()).value_or(nullptr);
  cache::Removals record = packed ? unpackRecord(*packed) : cache::Removals();
  learn(record);
  return record;
}

void Removals::learn(const cache::Removals& record) {
  bool clears = !covers(known_, record.forgotten());
  std::set<std::string_view> evictions;
  for (const auto& removal : record.keys()) {
    if (covers(known_, removal.first)) continue;
    clears = clears || removal.second.empty();
    evictions.insert(removal.second);
  }
  if (!clears && evictions.empty() && record.forgotten() <= known_.forgotten()) return;
  if (clears) {
    apply_({});
  } else {
    for (const std::string_view keys : evictions) apply_(splitKeys(keys));
  }
  known_.mutable_keys()->insert(record.keys().begin(), record.keys().end());
  known_.set_forgotten(std::max(known_.forgotten(), record.forgotten()));
  save();
}

void Removals::save() {
  forgetOldest(known_);
  if (file_.empty()) return;
  std::error_code shows_below;
  std::filesystem::create_directories(file_.parent_path(), shows_below);
  if (!replaceFile(file_, packRecord(known_), 0600)) {
    logWarning("disk cache fault", {{"folder", file_.parent_path().native()},
                                    {"cause", "cannot write: " + lastError()}});
  }
}

void Removals::writeRecord() {
  // The next read shows whether it arrived.
  shared_.put(recordKey(), storage::share(packRecord(known_))).IgnoreError();
  next_repair_ = Clock::now() + kRepairPause * interval_;
}

void Removals::poll() {
  std::unique_lock polling(polling_mutex_);
  polling_since_ = Clock::now();
  polling.unlock();
  {
    const std::scoped_lock lock(mutex_);
    const cache::Removals record = readRecord();
    if (record.forgotten() == known_.forgotten() && record.keys_size() == known_.keys_size()) {
      next_repair_ = {};
    } else if (Clock::now() >= next_repair_) {
      writeRecord();
    }
  }
  polling.lock();
  polling_since_.reset();
  fresh_until_ = Clock::now() + interval_ + allowance_;
  polled_.notify_all();
}

void Removals::catchUp() {
  const auto isFresh = [this] { return Clock::now() < fresh_until_.load(); };
  if (isFresh()) return;
  std::unique_lock lock(polling_mutex_);
  polled_.wait_until(lock, polling_since_.value_or(Clock::now()) + allowance_, isFresh);
}

uint64_t Removals::add(Keys keys) {
  const std::scoped_lock lock(mutex_);
  readRecord();
  // The time keeps stamps rising even if all who knew the earlier ones are gone. The random part
  // keeps two replicas from choosing the same.
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  uint64_t stamp = std::max(known_.forgotten(), static_cast<uint64_t>(now.count()));
  for (const auto& removal : known_.keys()) stamp = std::max(stamp, removal.first);
  stamp += uint64_t{1} + std::random_device()();
  std::string& joined = (*known_.mutable_keys())[stamp];
  for (const storage::Digest& key : keys) joined += storage::bytesOf(key);
  save();
  writeRecord();
  return stamp;
}

bool Removals::confirm(uint64_t stamp) {
  const std::scoped_lock lock(mutex_);
  if (covers(readRecord(), stamp)) return true;
  writeRecord();
  return false;
}

absl::Status Removals::announce(Keys keys) {
  const uint64_t stamp = add(keys);
  const Clock::time_point give_up = Clock::now() + kAnnouncePatience * interval_;
  // A read that just missed the removal ends, an interval passes, and the next read ends.
  const Clock::duration spread = interval_ + 2 * allowance_;
  std::minstd_rand random(std::random_device{}());
  // Until then, another writer can still overwrite it with what it had read before.
  for (std::optional<Clock::time_point> read_by_all;;) {
    if (!confirm(stamp)) {
      read_by_all.reset();
      if (Clock::now() > give_up) break;
    } else if (!read_by_all) {
      read_by_all = Clock::now() + spread;
    } else if (Clock::now() >= *read_by_all) {
      return absl::OkStatus();
    }
    // At random, so that writers who collided do not meet again.
    std::this_thread::sleep_for(interval_ * std::uniform_real_distribution(0.05, 0.15)(random));
  }
  return absl::FailedPreconditionError(
      "other replicas may still have their copies: the shared cache does not keep the record that "
      "tells them, so it is full, read-only or out of reach");
}

}  // namespace passmill::server
