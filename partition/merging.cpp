// Each step merges the two parts whose cut gains least for what it costs. A cut that the budget
// would not allow even by itself goes first. Gains are compared in coarse steps, and names decide
// within a step, so that a small change of one piece seldom changes the order.
#include "partition/merging.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "partition/mangled_name.h"
#include "partition/stable_hash.h"
#include "partition/walker.h"

namespace passmill::partition {
namespace {

// A set of pieces, with a bit for each.
using Pieces = uint16_t;
static_assert(sizeof(Pieces) * 8 >= kMaxMergedPieces);

// An edit of a template changes all of its instantiations, so a cut between them gains less. It
// takes two of the coarse steps to keep a template together.
constexpr double kTemplateDiscount = 16;

class Merger {
 public:
  Merger(const Graph& graph, std::span<const Group> pieces, const Budget& budget, uint64_t percent)
      : budget_(budget), percent_(percent) {
    std::vector<Pieces> users(graph.size());
    std::unordered_map<std::string_view, Pieces> templates;
    Walker walker(graph);
    for (const Group& piece : pieces) {
      Draft& part = parts_.emplace_back(
          Draft{.pieces = static_cast<Pieces>(1U << parts_.size()), .anchors = piece});
      for (const Id id : walker.everything(piece)) {
        users[id] |= part.pieces;
        if (graph[id].kind == Node::Kind::kKernel) {
          templates[templateOf(graph[id].name)] |= part.pieces;
          part.hash = std::min(part.hash, stableHash(graph[id].name));
        }
        part.edits += budget.editsOf(id);
        part.work += budget.copyOf(id).work;
      }
    }
    for (Id id = 0; id < graph.size(); ++id) costs_[users[id]] += budget.copyOf(id);
    for (const auto& [name, holders] : templates) templates_.insert(holders);
  }

  std::vector<Group> run() && {
    while (parts_.size() > 1 && !budget_.allows(allCuts(), percent_)) mergeTwo();
    std::vector<Group> groups;
    groups.reserve(parts_.size());
    for (Draft& part : parts_) groups.push_back(std::move(part.anchors));
    return groups;
  }

 private:
  struct Draft {
    Pieces pieces;
    Group anchors;
    double edits = 0;
    uint64_t work = 0;
    // The lowest of its kernels' names.
    uint64_t hash = UINT64_MAX;
  };

  // Of a cut: whether it is allowed by itself, its gain for its cost as a power of four, and a
  // hash.
  using Worth = std::tuple<bool, int, uint64_t>;

  [[nodiscard]] Cost commonTo(Pieces one, Pieces other) const {
    Cost common;
    for (const auto& [users, cost] : costs_) {
      if ((users & one) != 0 && (users & other) != 0) common += cost;
    }
    return common;
  }

  [[nodiscard]] Cost allCuts() const {
    Cost cuts;
    Pieces before = 0;
    for (const Draft& part : parts_) {
      if (before != 0) cuts += budget_.start() + commonTo(before, part.pieces);
      before |= part.pieces;
    }
    return cuts;
  }

  // The lowest goes first.
  [[nodiscard]] Worth worthOfCut(const Draft& a, const Draft& b) const {
    const Cost common = commonTo(a.pieces, b.pieces);
    const Cost cut = budget_.start() + common;
    const double gain = budget_.delayOf(a.edits + b.edits, a.work + b.work - common.work) -
                        budget_.delayOf(a.edits, a.work) - budget_.delayOf(b.edits, b.work);
    const bool within_template = std::ranges::any_of(templates_, [&](Pieces holders) {
      return (holders & a.pieces) != 0 && (holders & b.pieces) != 0;
    });
    const double ratio = gain / cut.weight() / (within_template ? kTemplateDiscount : 1);
    // The lowest of many hashes begins with zeros, which this mixes away.
    constexpr uint64_t kMixer = 0x9E37'79B9'7F4A'7C15;
    return {budget_.allows(cut, percent_), std::ilogb(ratio) >> 1, (a.hash ^ b.hash) * kMixer};
  }

  void mergeTwo() {
    std::vector<std::tuple<Worth, size_t, size_t>> cuts;
    for (size_t b = 1; b < parts_.size(); ++b) {
      for (size_t a = 0; a < b; ++a) cuts.emplace_back(worthOfCut(parts_[a], parts_[b]), a, b);
    }
    const auto [worth, a, b] = std::ranges::min(cuts);
    Draft& kept = parts_[a];
    const Draft& other = parts_[b];
    kept.work += other.work - commonTo(kept.pieces, other.pieces).work;
    kept.hash = std::min(kept.hash, other.hash);
    kept.edits += other.edits;
    kept.pieces |= other.pieces;
    std::ranges::copy(other.anchors, std::back_inserter(kept.anchors));
    parts_.erase(parts_.begin() + static_cast<ptrdiff_t>(b));
  }

  const Budget& budget_;
  uint64_t percent_;
  std::vector<Draft> parts_;
  // Of a copy of the nodes that exactly these pieces reach.
  std::map<Pieces, Cost> costs_;
  // For each template, the pieces that have an instantiation.
  std::set<Pieces> templates_;
};

}  // namespace

std::vector<Group> mergeToFit(const Graph& graph, std::span<const Group> pieces,
                              const Budget& budget, uint64_t percent) {
  return Merger(graph, pieces, budget, percent).run();
}

}  // namespace passmill::partition
