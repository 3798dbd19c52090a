// The groups stand in a row, sorted by a key: a hash of the template's name, then one of the
// kernel's. The row is cut in two, and each half again, for as long as both halves have much more
// work than the cut adds. Of the places that allow it, a cut goes where the neighbours' keys differ
// in the highest bit.
//
// So the instantiations of a template, which tend to change together, are parted last. And the
// names choose the cuts, while the sizes only allow them: an edit moves none unless it takes a half
// across the limit, and then none outside that stretch of the row.
//
// A stretch that cannot be halved may still be mostly one template's. The few other kernels in it
// then get a part of their own, so that an edit of them does not recompile that template.
#include "partition/packing.h"

#include <algorithm>
#include <bit>

#include "partition/mangled_name.h"
#include "partition/stable_hash.h"

namespace passmill::partition {
namespace {

// Starting Clang, in units of Node::work.
constexpr uint64_t kStartWork = 1200;
// Each half of a cut has this many times the work that the cut adds.
constexpr uint64_t kWorkForOverhead = 8;
// Reading and simplifying an instruction once more is this much cheaper than compiling it.
constexpr uint64_t kCopyDiscount = 4;
// No part has less than this share of the module's work. Smaller ones would hardly shorten a
// rebuild, which runs the front end in any case.
constexpr uint64_t kLeastShare = 32;
// A template is parted from lighter kernels if it has this many times their work, and the cut's.
constexpr uint64_t kHeavyFactor = 4;
// Bounds the recursion. Hashes hardly ever come near it.
constexpr unsigned kMaxDepth = 48;

struct Entry {
  uint64_t key;
  const Group* group;
  uint64_t work;
};

Entry entryFor(const Graph& graph, const Group& group) {
  Entry entry = {.key = UINT64_MAX, .group = &group, .work = 0};
  for (const Id id : group) {
    const Node& node = graph[id];
    entry.work += node.work;
    if (node.kind != Node::Kind::kKernel) continue;
    entry.key = std::min(
        entry.key, (stableHash(templateOf(node.name)) >> 32 << 32) | (stableHash(node.name) >> 32));
  }
  return entry;
}

uint64_t workOf(std::span<const Entry> row) {
  uint64_t work = 0;
  for (const Entry& entry : row) work += entry.work;
  return work;
}

Group merged(std::span<const Entry> row) {
  Group all;
  for (const Entry& entry : row) all.insert(all.end(), entry.group->begin(), entry.group->end());
  return all;
}

// The work that a cut between the two adds.
uint64_t overheadOf(const Graph& graph, std::span<const Entry> left, std::span<const Entry> right) {
  NodeSet one;
  NodeSet other;
  one.addReach(graph, merged(left));
  other.addReach(graph, merged(right));
  uint64_t copied = 0;
  uint64_t compiled = 0;
  for (const Id id : one.ids()) {
    if (!other.contains(id)) continue;
    copied += graph[id].cost;
    compiled += graph[id].work;
  }
  return kStartWork + (copied / kCopyDiscount) + compiled;
}

// The best place that leaves `least` work on each side, or 0.
size_t findCut(std::span<const Entry> row, uint64_t least) {
  uint64_t right = workOf(row);
  uint64_t left = 0;
  uint64_t best_rank = 0;
  size_t best = 0;
  for (size_t at = 1; at < row.size(); ++at) {
    left += row[at - 1].work;
    right -= row[at - 1].work;
    const uint64_t rank = row[at - 1].key ^ row[at].key;
    if (std::min(left, right) >= least && rank > best_rank) {
      best_rank = rank;
      best = at;
    }
  }
  return best;
}

void finishRow(const Graph& graph, std::span<const Entry> row, std::vector<Group>& packed) {
  // Each holds the instantiations of one template.
  std::span<const Entry> heaviest;
  for (std::span<const Entry> rest = row; !rest.empty();) {
    const auto end = std::ranges::find_if(
        rest, [&](const Entry& entry) { return entry.key >> 32 != rest.front().key >> 32; });
    const std::span<const Entry> run(rest.begin(), end);
    if (workOf(run) > workOf(heaviest)) heaviest = run;
    rest = rest.subspan(run.size());
  }
  std::vector<Entry> others;
  std::ranges::copy_if(row, std::back_inserter(others), [&](const Entry& entry) {
    return heaviest.empty() || entry.key >> 32 != heaviest.front().key >> 32;
  });
  const uint64_t least =
      kHeavyFactor * std::max(workOf(others), overheadOf(graph, heaviest, others));
  if (others.empty() || workOf(heaviest) < least) {
    packed.push_back(merged(row));
  } else {
    packed.insert(packed.end(), {merged(heaviest), merged(others)});
  }
}

void cutRow(const Graph& graph, std::span<const Entry> row, uint64_t floor, unsigned depth,
            std::vector<Group>& packed) {
  // What the halves share is known only once they are chosen. The limit rises in coarse steps.
  for (uint64_t least = floor; depth < kMaxDepth; least += least / 4) {
    const size_t at = findCut(row, least);
    if (at == 0) break;
    if (kWorkForOverhead * overheadOf(graph, row.first(at), row.subspan(at)) > least + (least / 8))
      continue;
    cutRow(graph, row.first(at), floor, depth + 1, packed);
    cutRow(graph, row.subspan(at), floor, depth + 1, packed);
    return;
  }
  finishRow(graph, row, packed);
}

}  // namespace

std::vector<Group> pack(const Graph& graph, std::span<const Group> groups) {
  std::vector<Entry> row;
  for (const Group& group : groups.subspan(1)) row.push_back(entryFor(graph, group));
  std::ranges::sort(row, {}, [](const Entry& entry) { return std::pair(entry.key, entry.group); });
  std::vector<Group> packed;
  const uint64_t floor =
      std::max(kWorkForOverhead * kStartWork, std::bit_floor(workOf(row)) / kLeastShare);
  cutRow(graph, row, floor, 0, packed);

  NodeSet reached;
  reached.addReach(graph, merged(row));
  std::ranges::copy_if(groups.front(), std::back_inserter(packed.front()),
                       [&](Id id) { return !reached.contains(id); });
  return packed;
}

}  // namespace passmill::partition
