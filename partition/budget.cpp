#include "partition/budget.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "partition/mangled_name.h"

namespace passmill::partition {

double Cost::weight() const {
  constexpr uint64_t kWorkForOneByte = 2;
  return static_cast<double>(work + (kWorkForOneByte * bytes));
}

Budget::Budget(const Graph& graph, const Prices& prices) : graph_(graph), prices_(prices) {
  std::unordered_map<std::string_view, size_t> instantiations;
  for (const Node& node : graph) {
    if (node.kind == Node::Kind::kKernel) ++instantiations[templateOf(node.name)];
    whole_ += {.work = node.work, .bytes = node.bytes - node.doubtful_bytes};
    fixed_.work += transferOf(node);
  }
  // In steps, so that one more instantiation seldom changes the others.
  for (const Node& node : graph) {
    edits_.push_back(
        node.kind != Node::Kind::kKernel
            ? 0
            : 1 / static_cast<double>(std::bit_floor(instantiations[templateOf(node.name)])));
  }
}

uint64_t Budget::transferOf(const Node& node) const {
  return prices_.transfer * node.length / 1000;
}

Cost Budget::copyOf(Id id) const {
  const Node& node = graph_[id];
  return {.work = node.work + transferOf(node), .bytes = node.bytes};
}

bool Budget::allows(const Cost& cuts, uint64_t percent) const {
  // The estimates of size are the rougher.
  constexpr uint64_t kSizePercent = 5;
  Cost added = fixed_ + cuts;
  // The price of a start was measured with this much of the openings in it.
  constexpr uint64_t kOpeningInAStart = 1000;
  const uint64_t openings = std::min(cuts.starts + 1, most_openings_) * opening_;
  added.work += openings - std::min(openings, cuts.starts * kOpeningInAStart);
  return 100 * added.work <= percent * whole_.work &&
         100 * added.bytes <= kSizePercent * whole_.bytes;
}

// Without the root, the cuts would all go to heavy kernels, and light ones would share a few parts.
// Unlike a logarithm, it is the same on every machine.
double Budget::delayOf(double edits, uint64_t work) const {
  return edits * std::sqrt(static_cast<double>(prices_.start + work));
}

}  // namespace passmill::partition
