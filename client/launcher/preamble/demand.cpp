#include "client/launcher/preamble/demand.h"

#include <algorithm>
#include <ranges>

#include "client/launcher/drivers/clang_lines.h"
#include "support/files.h"

namespace passmill::launcher {
namespace {

namespace fs = std::filesystem;
using Sighting = cache::Sightings::Sighting;

constexpr int kMaxSightings = 32;
constexpr size_t kMaxNeighbours = 64;
constexpr size_t kNeighbourBytes = 1 << 20;
// A prefix is in demand after one other source, if this many in the folder start with it,
constexpr size_t kManyNeighbours = 6;
// or after this many other sources,
constexpr size_t kEnoughSources = 3;
// or after this many compiles, which may be edits of one file.
constexpr size_t kEnoughCompiles = 4;

// For each prefix, how many sources in the folder have it. The empty one counts only those that
// share no other with many.
std::map<uint64_t, size_t> countNeighbours(const Command& front_end) {
  const std::string& source = front_end.back();
  const std::string folder = source.substr(0, source.rfind('/') + 1);
  std::set<std::string> neighbours;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end; entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == fs::path(source).extension() && entry->is_regular_file(error))
      neighbours.insert(folder + entry->path().filename().native());
  }
  PrefixFinder finder(front_end, [](const std::string& path) {
    return readFile(path, kNeighbourBytes).value_or("");
  });
  std::map<uint64_t, size_t> counts;
  std::vector<std::set<uint64_t>> all;
  // Those that follow it by name are the likeliest to come next.
  auto next = neighbours.lower_bound(source);
  while (all.size() < std::min(neighbours.size(), kMaxNeighbours)) {
    if (next == neighbours.end()) next = neighbours.begin();
    std::set<uint64_t>& ids = all.emplace_back();
    for (const Prefix& prefix : finder.prefixesOf(*next++)) {
      if (!prefix.items.empty() && ids.insert(prefix.id()).second) ++counts[prefix.id()];
    }
  }
  counts[Prefix().id()] = std::ranges::count_if(all, [&](const std::set<uint64_t>& ids) {
    return std::ranges::none_of(ids, [&](uint64_t id) { return counts[id] >= kManyNeighbours; });
  });
  return counts;
}

struct Evidence {
  const Prefix* prefix = nullptr;
  // The latest first.
  std::vector<const Sighting*> compiles;
  std::vector<const Sighting*> other_sources;
  size_t neighbours = 0;

  [[nodiscard]] size_t users() const { return std::max(neighbours, other_sources.size() + 1); }

  // The earliest of the sightings that make it worth precompiling. Null if it is not.
  [[nodiscard]] const Sighting* decidingSighting() const {
    if (neighbours >= kManyNeighbours && !other_sources.empty()) return other_sources.front();
    if (other_sources.size() >= kEnoughSources) return other_sources[kEnoughSources - 1];
    return compiles.size() >= kEnoughCompiles ? compiles[kEnoughCompiles - 1] : nullptr;
  }
};

Evidence evidenceFor(const Prefix& prefix, const std::string& source,
                     const cache::Sightings& sightings) {
  Evidence evidence;
  evidence.prefix = &prefix;
  const uint64_t id = prefix.id();
  std::set<std::string_view> sources = {source};
  for (int at = sightings.sightings_size(); at-- > 0;) {
    const Sighting& sighting = sightings.sightings(at);
    if (std::ranges::count(sighting.prefixes(), id) == 0) continue;
    evidence.compiles.push_back(&sighting);
    if (sources.insert(sighting.source()).second) evidence.other_sources.push_back(&sighting);
  }
  return evidence;
}

}  // namespace

std::optional<Demand> demandFor(std::span<const Prefix* const> candidates, bool extends,
                                const Command& front_end, const cache::Sightings& sightings) {
  std::vector<Evidence> all;
  for (const Prefix* prefix : candidates)
    all.push_back(evidenceFor(*prefix, front_end.back(), sightings));
  const auto isShared = [](const Evidence& one) { return !one.other_sources.empty(); };
  if (!extends && std::ranges::any_of(all, isShared)) {
    std::map<uint64_t, size_t> neighbours = countNeighbours(front_end);
    for (Evidence& one : all) one.neighbours = neighbours[one.prefix->id()];
  }
  size_t most = 0;
  for (const Evidence& one : all) {
    if (!one.prefix->items.empty()) most = std::max(most, one.users());
  }
  // The longest that leaves few of the others out. If its time has not come, it is worth the wait.
  for (const Evidence& one : std::views::reverse(all)) {
    if (!one.prefix->items.empty() && one.users() * 4 < most * 3) continue;
    if (const Sighting* const deciding = one.decidingSighting())
      return Demand{one.prefix, *one.compiles.front(), deciding->nanos()};
    if (one.neighbours >= kManyNeighbours && one.compiles.empty()) break;
  }
  return std::nullopt;
}

std::string addSighting(const Command& front_end, std::span<const Prefix> prefixes, int64_t nanos,
                        cache::Sightings& sightings) {
  auto& list = *sightings.mutable_sightings();
  if (list.size() >= kMaxSightings) list.erase(list.begin());
  Sighting& sighting = *list.Add();
  sighting.set_source(front_end.back());
  for (const Prefix& prefix : prefixes) sighting.add_prefixes(prefix.id());
  sighting.set_nanos(nanos);
  sighting.set_main_file_name(valueOf(front_end, "-main-file-name"));
  sighting.set_id(unitIdWordOf(front_end));
  return nameOf(sighting);
}

std::string nameOf(const Sighting& sighting) {
  return std::to_string(sighting.nanos()) + ' ' + sighting.source();
}

void forget(const Prefix& prefix, bool served, cache::Sightings& sightings) {
  const uint64_t id = prefix.id();
  for (Sighting& sighting : *sightings.mutable_sightings()) {
    auto& ids = *sighting.mutable_prefixes();
    const auto found = std::find(ids.begin(), ids.end(), id);
    if (found != ids.end()) ids.erase(served ? ids.begin() : found, ids.end());
  }
}

}  // namespace passmill::launcher
