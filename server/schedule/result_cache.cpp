#include "server/schedule/result_cache.h"

#include "server/observe/log.h"
#include "storage/entry_format.h"
#include "support/files.h"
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

std::vector<Digest> withSources(const Digest& key, const std::optional<Cache::Hit>& hit) {
  std::vector<Digest> keys = {key};
  if (!hit) return keys;
  for (const std::string& source : hit->product->entry.sources()) {
    source.copy(keys.emplace_back().data(), sizeof(Digest));
  }
  return keys;
}

// Two fleets that share a cache folder must not pass each other's removals on.
std::filesystem::path removalsFile(const Settings& settings) {
  if (settings.cache_size == 0) return {};
  const Digest fleet = storage::hashFields({settings.shared_cache_secret_file.native()});
  return settings.cache_dir / ("removals-" + storage::toHex(fleet).substr(0, 16));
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
    removals_ = std::make_unique<Removals>(shared_->store(), removalsFile(settings),
                                           std::bind_front(&Cache::follow, this));
  }
}

std::optional<Cache::Hit> Cache::findInMemory(const Digest& key, const Account& account) {
  if (removals_) removals_->catchUp();
  return readMemory(key, account);
}

std::optional<Cache::Hit> Cache::readMemory(const Digest& key, const Account& account) {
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
  // One by one, so that no entry is read before the one before it is charged for.
  for (const Digest& key : keys) {
    if (removals_) removals_->catchUp();
    hits.push_back(findHere(key, account));
  }
  if (shared_) findIn(tiers_.size() - 1, keys, hits, account);
  return hits;
}

std::optional<Cache::Hit> Cache::findNewest(const Digest& key, const Account& account) {
  if (!shared_) return find(key, account);
  std::optional<Hit> hit;
  findIn(tiers_.size() - 1, {&key, 1}, {&hit, 1}, account);
  if (hit) return hit;
  removals_->catchUp();
  return findHere(key, account);
}

std::optional<Cache::Hit> Cache::findHere(const Digest& key, const Account& account) {
  std::optional<Hit> hit = readMemory(key, account);
  for (size_t tier = 0; tier < tiers_.size(); ++tier) {
    if (!hit && tiers_[tier].source == Source::kDisk) hit = readDisk(tier, key, account);
  }
  return hit;
}

std::optional<Cache::Hit> Cache::readDisk(size_t tier, const Digest& key, const Account& account) {
  constexpr uint64_t kSmallFileBytes = uint64_t{64} << 10;
  constexpr size_t kHeadBytes = 128;
  const std::string path = disk_.pathOf(key);
  std::error_code absent;
  const uint64_t file_bytes = std::filesystem::file_size(path, absent);
  std::optional<Hit> hit;
  if (absent || file_bytes <= kSmallFileBytes) {
    findIn(tier, {&key, 1}, {&hit, 1}, account);
    return hit;
  }
  // All at once and before the read. Readers that held a part each could keep each other waiting.
  const uint64_t bytes = storage::payloadSize(readFile(path, kHeadBytes).value_or(""));
  absl::StatusOr<Charge> charge = account.take(bytes, bytes + file_bytes);
  // It may be damaged, or from a larger daemon, and a compile needs less room.
  if (absl::IsOutOfRange(charge.status())) return std::nullopt;
  if (!charge.ok()) return Hit{.product = charge.status(), .source = Source::kDisk};
  findIn(tier, {&key, 1}, {&hit, 1}, Account());
  if (!hit || !hit->product.ok()) return hit;
  Product& product = *hit->product;
  charge->settle(product.output->size() + product.bytesOfCopy());
  product.output = std::move(*charge).attachTo(std::move(product.output));
  return hit;
}

void Cache::findIn(size_t tier, std::span<const Digest> keys, std::span<std::optional<Hit>> hits,
                   const Account& account) {
  std::vector<Digest> missing;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!hits[i]) missing.push_back(keys[i]);
  }
  const Epoch begun = epoch();
  if (missing.empty() || (tiers_[tier].source == Source::kDisk && disk_clears_ > 0)) return;
  std::vector<storage::Lookup> found = tiers_[tier].store->get(missing);
  for (size_t i = 0, next = 0; i < keys.size(); ++i) {
    // Each packed entry is let go as soon as it is unpacked.
    if (!hits[i])
      hits[i] =
          unpack(tier, keys[i], std::exchange(found[next++], storage::Bytes()), begun, account);
  }
}

std::optional<Cache::Hit> Cache::unpack(size_t tier, const Digest& key,
                                        const storage::Lookup& found, Epoch begun,
                                        const Account& account) {
  if (found.ok() && !*found) return std::nullopt;
  const uint64_t bytes = found.ok() ? storage::payloadSize(**found) : 0;
  absl::StatusOr<Charge> charge = account.take(bytes, found.ok() ? bytes + (*found)->size() : 0);
  // A damaged entry may claim any size, and is a miss.
  if (!charge.ok() && found.ok() && storage::isIntact(key, **found))
    return Hit{.product = charge.status(), .source = tiers_[tier].source};
  std::optional<std::string> payload =
      found.ok() ? storage::decodeEntry(key, **found) : std::nullopt;
  if (!payload) {
    tiers_[tier].on_fault(key, found.ok() ? storage::damagedEntry() : found.status());
    return std::nullopt;
  }
  std::optional<Hit> hit =
      parse(*payload, tiers_[tier].source, std::move(charge).value_or(Charge()));
  if (hit)
    fence_.storing(key, hit->product->entry, begun,
                   [&] { fill(tier, key, std::move(payload).value_or(""), *found); });
  return hit;
}

absl::Status Cache::store(const Digest& key, const Product& product, Epoch begun,
                          const Account& account) {
  const absl::StatusOr<Charge> copies = account.take(0, 2 * product.output->size());
  if (!copies.ok()) return copies.status();
  std::string payload = product.serialized();
  const storage::Bytes packed =
      tiers_.empty() ? nullptr : storage::share(storage::encodeEntry(key, payload));
  fence_.storing(key, product.entry, begun,
                 [&] { fill(tiers_.size(), key, std::move(payload), packed); });
  return absl::OkStatus();
}

absl::Status Cache::replace(const Digest& key, const Product& product, const Account& account) {
  // The shared tier does not say when an entry is too large for it, and would go on serving the old
  // one. Beside so large an upload, one more round trip costs little.
  constexpr size_t kSurelyKeptBytes = size_t{1} << 20;
  if (shared_ && product.output->size() > kSurelyKeptBytes) removeShared({&key, 1}).IgnoreError();
  return store(key, product, epoch(), account);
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
  std::vector<Digest> doomed = withSources(key, hit);
  if (absl::Status status = remove(doomed, reach); !status.ok()) return status;
  return Evicted{.found = hit.has_value(), .keys = std::move(doomed)};
}

absl::Status Cache::clear(Reach reach) { return remove({}, reach); }

void Cache::discard(const Digest& key) {
  const std::vector<Digest> doomed = withSources(key, find(key));
  if (shared_) removeShared(doomed).IgnoreError();
  disk_.remove(doomed).IgnoreError();
  memory_.remove(doomed).IgnoreError();
}

absl::Status Cache::remove(Removals::Keys keys, Reach reach) {
  if (!shared_ || reach == Reach::kThisMachine) return removeHere(keys);
  // Until a replica has heard of the first round, it can still write to the shared tier what it had
  // queued, or what it links from its own copies of the parts. The second round removes that.
  constexpr int kRounds = 2;
  absl::Status here;
  for (int round = 0; round < kRounds; ++round) {
    // The last tier goes first, or a lookup could copy the entry back from it.
    absl::Status status = removeShared(keys);
    here = removeHere(keys);
    if (status.ok()) status = removals_->announce(keys);
    if (!status.ok()) return status;
  }
  return here;
}

absl::Status Cache::removeShared(Removals::Keys keys) {
  storage::Store& store = shared_->store();
  return SharedCache::explainRemoval(keys.empty() ? store.clear() : store.remove(keys));
}

absl::Status Cache::removeHere(Removals::Keys keys) {
  absl::Status status;
  if (!keys.empty()) {
    fence_.removing(keys, [&] {
      disk_.remove(keys).IgnoreError();
      status = memory_.remove(keys);
    });
    return status;
  }
  ++disk_clears_;
  fence_.removing(keys, [&] { status = memory_.clear(); });
  status.Update(disk_.clear());
  --disk_clears_;
  return status;
}

void Cache::follow(Removals::Keys keys) {
  std::vector<Digest> doomed(keys.begin(), keys.end());
  // The replica that was asked may not have had the entry, and so not have known its sources.
  if (keys.size() == 1) doomed = withSources(keys.front(), findHere(keys.front(), {}));
  if (doomed.size() > keys.size()) removeShared(doomed).IgnoreError();
  if (const absl::Status fault = removeHere(doomed); !fault.ok()) onDiskFault({}, fault);
  shared_->cancelWrites(doomed);
  logInfo(keys.empty() ? "cache cleared by the fleet" : "cache entry evicted by the fleet");
}

}  // namespace passmill::server
