#include "server/schedule/result_cache.h"

#include "server/observe/log.h"
#include "storage/entry_format.h"
#include "support/large_strings.h"

namespace passmill::server {
namespace {

using storage::Digest;

std::optional<Cache::Hit> parse(const std::string& payload, Source source) {
  Cache::Hit hit{.entry = {}, .source = source};
  // So large an entry is nearly all output.
  if (constexpr size_t kLarge = size_t{4} << 20; payload.size() > kLarge) {
    reserveLarge(*hit.entry.mutable_result()->mutable_output(), payload.size());
  }
  if (!hit.entry.MergeFromString(payload)) return std::nullopt;
  return hit;
}

storage::SizeObserver shownIn(prometheus::Gauge& gauge) {
  return [&gauge](uint64_t bytes) { gauge.Set(static_cast<double>(bytes)); };
}

}  // namespace

Cache::Cache(const Settings& settings, std::unique_ptr<SharedCache> shared, Metrics& metrics)
    : faults_(metrics.cache_faults),
      memory_(settings.memory_cache_size, shownIn(metrics.memory_cache_bytes)),
      disk_(settings.cache_dir, settings.cache_size, storage::DiskStore::Trim::kInBackground,
            shownIn(metrics.disk_cache_bytes)),
      shared_(std::move(shared)) {
  if (settings.cache_size > 0) {
    tiers_.push_back({&disk_, Source::kDisk, std::bind_front(&Cache::onDiskFault, this)});
  }
  if (shared_) {
    tiers_.push_back({&shared_->store(), Source::kShared,
                      [this](const Digest&, const auto& fault) { shared_->countFault(fault); }});
  }
}

std::optional<Cache::Hit> Cache::findInMemory(const Digest& key) {
  const storage::Bytes payload = memory_.getOne(key).value_or(nullptr);
  if (!payload) return std::nullopt;
  disk_.touch(key);
  return parse(*payload, Source::kMemory);
}

std::optional<Cache::Hit> Cache::find(const Digest& key) {
  return std::move(find(std::span(&key, 1)).front());
}

std::vector<std::optional<Cache::Hit>> Cache::find(std::span<const Digest> keys) {
  std::vector<std::optional<Hit>> hits;
  hits.reserve(keys.size());
  for (const Digest& key : keys) hits.push_back(findInMemory(key));
  for (size_t tier = 0; tier < tiers_.size(); ++tier) findIn(tier, keys, hits);
  return hits;
}

std::optional<Cache::Hit> Cache::findNewest(const Digest& key) {
  if (!shared_) return find(key);
  std::optional<Hit> hit;
  findIn(tiers_.size() - 1, {&key, 1}, {&hit, 1});
  if (!hit) hit = findInMemory(key);
  for (size_t tier = 0; tier + 1 < tiers_.size(); ++tier) findIn(tier, {&key, 1}, {&hit, 1});
  return hit;
}

void Cache::findIn(size_t tier, std::span<const Digest> keys, std::span<std::optional<Hit>> hits) {
  std::vector<Digest> missing;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!hits[i]) missing.push_back(keys[i]);
  }
  if (missing.empty()) return;
  std::vector<storage::Lookup> found = tiers_[tier].store->get(missing);
  for (size_t i = 0, next = 0; i < keys.size(); ++i) {
    // Each packed entry is let go as soon as it is unpacked.
    if (!hits[i]) hits[i] = unpack(tier, keys[i], std::exchange(found[next++], storage::Bytes()));
  }
}

std::optional<Cache::Hit> Cache::unpack(size_t tier, const Digest& key,
                                        const storage::Lookup& found) {
  if (found.ok() && !*found) return std::nullopt;
  std::optional<std::string> payload =
      found.ok() ? storage::decodeEntry(key, **found) : std::nullopt;
  if (!payload) {
    tiers_[tier].on_fault(key, found.ok() ? storage::damagedEntry() : found.status());
    return std::nullopt;
  }
  std::optional<Hit> hit = parse(*payload, tiers_[tier].source);
  if (hit) fill(tier, key, *std::move(payload), *found);
  return hit;
}

void Cache::store(const Digest& key, const cache::Entry& entry) {
  std::string payload = entry.SerializeAsString();
  const storage::Bytes packed =
      tiers_.empty() ? nullptr : storage::share(storage::encodeEntry(key, payload));
  fill(tiers_.size(), key, std::move(payload), packed);
}

void Cache::fill(size_t tiers, const Digest& key, std::string payload,
                 const storage::Bytes& packed) {
  for (const Tier& tier : std::span(tiers_).first(tiers)) {
    if (const absl::Status fault = tier.store->put(key, packed); !fault.ok()) {
      tier.on_fault(key, fault);
    }
  }
  memory_.put(key, storage::share(std::move(payload))).IgnoreError();
}

void Cache::onDiskFault(const Digest& key, const absl::Status& fault) {
  const bool corrupt = absl::IsDataLoss(fault);
  if (corrupt) disk_.remove({&key, 1}).IgnoreError();
  faults_.Increment();
  const auto now = std::chrono::steady_clock::now();
  auto due = next_disk_warning_.load();
  if (now < due || !next_disk_warning_.compare_exchange_strong(due, now + std::chrono::minutes(1)))
    return;
  logWarning("disk cache fault",
             {{"folder", disk_.root().native()},
              {"cause", corrupt ? "an entry is corrupt" : std::string(fault.message())}});
}

absl::StatusOr<Cache::Evicted> Cache::evict(const Digest& key, Reach reach) {
  const std::optional<Hit> hit = find(key);
  std::vector<Digest> doomed = {key};
  if (hit) {
    for (const std::string& source : hit->entry.sources()) {
      source.copy(doomed.emplace_back().data(), sizeof(Digest));
    }
  }
  // The last tier goes first, or a lookup could copy the entry back from it.
  absl::Status status;
  if (shared_ && reach == Reach::kAllTiers) {
    status = SharedCache::explainRemoval(shared_->store().remove(doomed));
  }
  disk_.remove(doomed).IgnoreError();
  memory_.remove(doomed).IgnoreError();
  if (!status.ok()) return status;
  return Evicted{.found = hit.has_value(), .keys = std::move(doomed)};
}

absl::Status Cache::clear(Reach reach) {
  absl::Status status;
  if (shared_ && reach == Reach::kAllTiers) {
    status = SharedCache::explainRemoval(shared_->store().clear());
  }
  status.Update(disk_.clear());
  status.Update(memory_.clear());
  return status;
}

}  // namespace passmill::server
