#include "server/schedule/result_cache.h"

#include "server/observe/log.h"
#include "storage/entry_format.h"
#include "support/large_strings.h"

namespace passmill::server {
namespace {

using storage::Digest;

std::optional<Cache::Hit> parse(const std::string& payload, Source source, Charge charge) {
  cache::Entry entry;
  // So large an entry is nearly all output.
  if (constexpr size_t kLarge = size_t{4} << 20; payload.size() > kLarge) {
    reserveLarge(*entry.mutable_result()->mutable_output(), payload.size());
  }
  if (!entry.MergeFromString(payload)) return std::nullopt;
  return Cache::Hit{.product = productOf(std::move(entry), std::move(charge)), .source = source};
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

std::optional<Cache::Hit> Cache::findInMemory(const Digest& key, const Account& account) {
  const storage::Bytes payload = memory_.getOne(key).value_or(nullptr);
  if (!payload) return std::nullopt;
  disk_.touch(key);
  absl::StatusOr<Charge> charge = account.take(payload->size());
  if (!charge.ok()) return Hit{.product = charge.status(), .source = Source::kMemory};
  return parse(*payload, Source::kMemory, *std::move(charge));
}

std::optional<Cache::Hit> Cache::find(const Digest& key, const Account& account) {
  return std::move(find(std::span(&key, 1), account).front());
}

std::vector<std::optional<Cache::Hit>> Cache::find(std::span<const Digest> keys,
                                                   const Account& account) {
  std::vector<std::optional<Hit>> hits;
  hits.reserve(keys.size());
  for (const Digest& key : keys) hits.push_back(findInMemory(key, account));
  for (size_t tier = 0; tier < tiers_.size(); ++tier) findIn(tier, keys, hits, account);
  return hits;
}

std::optional<Cache::Hit> Cache::findNewest(const Digest& key, const Account& account) {
  if (!shared_) return find(key, account);
  std::optional<Hit> hit;
  findIn(tiers_.size() - 1, {&key, 1}, {&hit, 1}, account);
  if (!hit) hit = findInMemory(key, account);
  for (size_t tier = 0; tier + 1 < tiers_.size(); ++tier)
    findIn(tier, {&key, 1}, {&hit, 1}, account);
  return hit;
}

void Cache::findIn(size_t tier, std::span<const Digest> keys, std::span<std::optional<Hit>> hits,
                   const Account& account) {
  std::vector<Digest> missing;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!hits[i]) missing.push_back(keys[i]);
  }
  if (missing.empty()) return;
  std::vector<storage::Lookup> found = tiers_[tier].store->get(missing);
  for (size_t i = 0, next = 0; i < keys.size(); ++i) {
    // Each packed entry is let go as soon as it is unpacked.
    if (!hits[i])
      hits[i] = unpack(tier, keys[i], std::exchange(found[next++], storage::Bytes()), account);
  }
}

std::optional<Cache::Hit> Cache::unpack(size_t tier, const Digest& key,
                                        const storage::Lookup& found, const Account& account) {
  if (found.ok() && !*found) return std::nullopt;
  const uint64_t bytes = found.ok() ? storage::payloadSize(**found) : 0;
  absl::StatusOr<Charge> charge = account.take(bytes, found.ok() ? bytes + (*found)->size() : 0);
  if (!charge.ok()) return Hit{.product = charge.status(), .source = tiers_[tier].source};
  std::optional<std::string> payload =
      found.ok() ? storage::decodeEntry(key, **found) : std::nullopt;
  if (!payload) {
    tiers_[tier].on_fault(key, found.ok() ? storage::damagedEntry() : found.status());
    return std::nullopt;
  }
  std::optional<Hit> hit = parse(*payload, tiers_[tier].source, *std::move(charge));
  if (hit) fill(tier, key, *std::move(payload), *found);
  return hit;
}

absl::Status Cache::store(const Digest& key, const Product& product, const Account& account) {
  const absl::StatusOr<Charge> copies = account.take(0, 2 * product.output->size());
  if (!copies.ok()) return copies.status();
  std::string payload = product.serialized();
  const storage::Bytes packed =
      tiers_.empty() ? nullptr : storage::share(storage::encodeEntry(key, payload));
  fill(tiers_.size(), key, std::move(payload), packed);
  return absl::OkStatus();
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
    for (const std::string& source : hit->product->entry.sources()) {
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
