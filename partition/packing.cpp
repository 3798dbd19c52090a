// A cut between two sets of kernels has a cost: one more start, and a second copy of all that both
// reach. It also has a gain: an edit on one side no longer recompiles the other. Packing spends a
// fixed share of the module's work on the cuts that gain most.
//
//  1. The groups stand in a row, sorted by a key: the costliest definition that the group shares
//     with another, its template if that has other instantiations, its work to the nearest power of
//     two, and its kernel's name. Names are hashed, except to order instantiations.
//  2. The keys make a binary trie. So the users of a helper are parted late, the instantiations of
//     a template later, and those of like weight and with the same first arguments last.
//
//                 ┌─────────┴─────────┐          helper, or none
//             ┌───┴───┐           ┌───┴───┐      template
//            a(f)    b(f)       c<…>    d<…>
//                              ┌──┴──┐           weight, then arguments
//                           c<1>    c<2>
//
//  3. At a given rate, the best pruning of the trie is found bottom up. It minimizes the parts'
//     delays plus the rate times the cost of the cuts.
//  4. The rate rises in steps until the budget allows the cuts. If only a few parts are left before
//     that, merging.cpp takes over: the top of a trie is too lopsided to choose a few cuts well.
//
// Keys choose where a cut can be, and sizes only whether it is made. So an edited, added or removed
// kernel changes its own part, and may divide it or merge it with another. It reaches further if it
// takes the module across a step of the rate, or changes the order of the merges.
#include "partition/packing.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <numeric>
#include <set>
#include <string>

#include "partition/mangled_name.h"
#include "partition/merging.h"
#include "partition/stable_hash.h"
#include "partition/walker.h"

namespace passmill::partition {
namespace {

constexpr double kLowestRate = 1e-3;
constexpr double kRateStep = 1.25;

// A node of the trie: a stretch of the row.
struct Stretch {
  size_t begin;
  size_t end;
  double edits = 0;
  // Of compiling it as one part.
  uint64_t work = 0;
  // Unless it is one group: its halves, and what a cut between them adds.
  size_t left = 0;
  size_t right = 0;
  Cost cut = {};
};

// The hash of a name, without the numbers that make it unique in its module.
std::string hashOf(std::string_view name) {
  const uint64_t hash = stableHash(name.substr(0, name.find('.', 1)));
  return {static_cast<char>(hash >> 56), static_cast<char>(hash >> 48),
          static_cast<char>(hash >> 40), static_cast<char>(hash >> 32)};
}

size_t commonBits(std::string_view a, std::string_view b) {
  const auto [one, other] = std::ranges::mismatch(a, b);
  const size_t bits = CHAR_BIT * (one - a.begin());
  if (one == a.end() || other == b.end()) return bits;
  return bits + 1 + std::countl_zero(static_cast<uint8_t>(*one ^ *other));
}

class Packer {
 public:
  Packer(const Graph& graph, const Groups& groups, const Terms& terms)
      : graph_(graph),
        groups_(groups),
        terms_(terms),
        budget_(graph, terms.prices),
        walker_(graph) {
    budget_.addFixed({.work = terms.starts * terms.prices.start});
  }

  std::vector<Group> run() && {
    if (groups_.with_kernels.size() < 2 ||
        !budget_.allows(budget_.start(), terms_.prices.allowance) || !sortRow())
      return {};
    priceLibraries();
    buildTrie();
    Pruning pruning = prune(0);
    if (pruning.parts.size() > kMaxMergedPieces &&
        budget_.allows(pruning.cuts, terms_.prices.allowance_for_all_cuts))
      return groupsOf(pruning);
    for (double rate = kLowestRate; pruning.parts.size() > kMaxMergedPieces; rate *= kRateStep) {
      pruning = prune(rate);
      if (budget_.allows(pruning.cuts, terms_.prices.allowance)) return groupsOf(pruning);
    }
    return mergeToFit(graph_, groupsOf(pruning), budget_, terms_.prices.allowance);
  }

 private:
  struct Entry {
    std::string key;
    const Group* group;
  };

  struct Pruning {
    std::vector<const Stretch*> parts;
    Cost cuts;
  };

  [[nodiscard]] std::string keyOf(const Group& group, uint64_t work) const {
    const Id kernel = std::ranges::max(group, {}, [&](Id id) {
      return std::pair(graph_[id].kind == Node::Kind::kKernel, graph_[id].name);
    });
    const std::string_view name = graph_[kernel].name;
    const std::string source = hashOf(templateOf(name));
    const auto weight = static_cast<char>(std::bit_width(work / terms_.prices.start));
    return (budget_.editsOf(kernel) < 1 ? source : hashOf("")) + weight + source +
           std::string(name);
  }

  // False if the groups reach too much to follow.
  bool sortRow() {
    std::vector<std::vector<Id>> costly;
    std::vector<uint64_t> works;
    std::vector<uint32_t> users(graph_.size());
    for (const Group& group : groups_.with_kernels) {
      std::vector<Id>& own = costly.emplace_back();
      uint64_t& work = works.emplace_back();
      for (const Id id : walker_.everything(group)) {
        work += budget_.copyOf(id).work;
        if (2 * budget_.copyOf(id).work < terms_.prices.start) continue;
        own.push_back(id);
        ++users[id];
      }
      if (walker_.exhausted()) return false;
    }
    for (const Group& group : groups_.with_kernels) {
      std::pair<uint64_t, std::string_view> shared;
      for (const Id id : costly[row_.size()]) {
        if (users[id] > 1) shared = std::max(shared, {budget_.copyOf(id).work, graph_[id].name});
      }
      row_.push_back(
          {.key = hashOf(shared.second) + keyOf(group, works[row_.size()]), .group = &group});
    }
    std::ranges::sort(row_, {},
                      [](const Entry& entry) { return std::tie(entry.key, entry.group); });
    return true;
  }

  // Parts that ask the libraries for the same functions as the whole module find them ready.
  void priceLibraries() {
    std::set<std::vector<Id>> requests;
    uint64_t opening = 0;
    for (const Group& group : groups_.with_kernels) {
      std::vector<Id> request;
      for (const Id id : walker_.uses(group, [](Id) { return true; })) {
        if (graph_[id].opening != 0) request.push_back(id);
        opening = std::max(opening, graph_[id].opening);
      }
      std::ranges::sort(request);
      if (!request.empty()) requests.insert(std::move(request));
    }
    if (requests.size() > 1) budget_.setOpenings(requests.size(), opening);
  }

  // Adds the trie's leaves. Returns, for each place in the row, what the halves have in common that
  // meet just before it. `depths` is how far down in the trie that is.
  std::vector<Cost> addLeaves(std::span<const size_t> depths) {
    constexpr size_t kNever = SIZE_MAX;
    std::vector<Cost> common(row_.size());
    std::vector<size_t> last_user(graph_.size(), kNever);
    // The places where the way from the root to this leaf turns right.
    std::vector<size_t> turns;
    for (size_t at = 0; at < row_.size(); ++at) {
      while (!turns.empty() && depths[turns.back()] >= depths[at]) turns.pop_back();
      turns.push_back(at);
      Stretch& leaf = trie_.emplace_back(Stretch{.begin = at, .end = at + 1});
      for (const Id id : walker_.everything(*row_[at].group)) {
        leaf.edits += budget_.editsOf(id);
        leaf.work += budget_.copyOf(id).work;
        if (last_user[id] != kNever)
          common[*std::ranges::upper_bound(turns, last_user[id])] += budget_.copyOf(id);
        last_user[id] = at;
      }
    }
    for (const Id id : walker_.everything(groups_.rest)) {
      if (last_user[id] != kNever) budget_.addFixed(budget_.copyOf(id));
    }
    return common;
  }

  // Each stretch comes after its halves.
  void buildTrie() {
    std::vector<size_t> depths(row_.size());
    for (size_t at = 1; at < row_.size(); ++at)
      depths[at] = commonBits(row_[at - 1].key, row_[at].key);
    const std::vector<Cost> common = addLeaves(depths);

    // The largest stretch so far that begins at each group, and the one that ends at it.
    std::vector<size_t> beginning(row_.size());
    std::iota(beginning.begin(), beginning.end(), 0);
    std::vector<size_t> ending = beginning;
    std::vector<size_t> places(beginning.begin() + 1, beginning.end());
    std::ranges::sort(places, [&](size_t a, size_t b) {
      return std::pair(depths[b], a) < std::pair(depths[a], b);
    });
    for (const size_t at : places) {
      const Stretch& left = trie_[ending[at - 1]];
      const Stretch& right = trie_[beginning[at]];
      const Stretch both = {.begin = left.begin,
                            .end = right.end,
                            .edits = left.edits + right.edits,
                            .work = left.work + right.work - common[at].work,
                            .left = ending[at - 1],
                            .right = beginning[at],
                            .cut = budget_.start() + common[at]};
      beginning[both.begin] = ending[both.end - 1] = trie_.size();
      trie_.push_back(both);
    }
  }

  // For each stretch, whether it is best divided at this rate.
  [[nodiscard]] std::vector<bool> chooseCuts(double rate) const {
    const uint64_t least_work = std::bit_floor(budget_.wholeWork()) / terms_.least_share;
    std::vector<bool> cuts;
    std::vector<double> scores;
    for (const Stretch& stretch : trie_) {
      const double whole = budget_.delayOf(stretch.edits, stretch.work);
      const double divided =
          stretch.end - stretch.begin > 1 && stretch.work >= least_work
              ? scores[stretch.left] + scores[stretch.right] + (rate * stretch.cut.weight())
              : whole;
      cuts.push_back(divided < whole);
      scores.push_back(std::min(whole, divided));
    }
    return cuts;
  }

  [[nodiscard]] Pruning prune(double rate) const {
    const std::vector<bool> cuts = chooseCuts(rate);
    Pruning pruning;
    for (std::vector<size_t> pending = {trie_.size() - 1}; !pending.empty();) {
      const size_t index = pending.back();
      pending.pop_back();
      const Stretch& stretch = trie_[index];
      if (cuts[index]) {
        pruning.cuts += stretch.cut;
        pending.insert(pending.end(), {stretch.right, stretch.left});
      } else {
        pruning.parts.push_back(&stretch);
      }
    }
    return pruning;
  }

  [[nodiscard]] std::vector<Group> groupsOf(const Pruning& pruning) const {
    std::vector<Group> groups;
    for (const Stretch* part : pruning.parts) {
      Group& all = groups.emplace_back();
      for (size_t at = part->begin; at < part->end; ++at)
        std::ranges::copy(*row_[at].group, std::back_inserter(all));
    }
    return groups;
  }

  const Graph& graph_;
  const Groups& groups_;
  const Terms& terms_;
  Budget budget_;
  Walker walker_;
  std::vector<Entry> row_;
  std::vector<Stretch> trie_;
};

}  // namespace

std::vector<Group> pack(const Graph& graph, const Groups& groups, const Terms& terms) {
  return Packer(graph, groups, terms).run();
}

}  // namespace passmill::partition
