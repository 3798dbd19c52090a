#pragma once

#include "partition/graph.h"

namespace passmill::partition {

// Finds what nodes reach, many times over. Each walk costs only what it visits, but together they
// may take the square of the graph's size, so they are counted.
class Walker {
 public:
  explicit Walker(const Graph& graph) : graph_(graph), seen_in_(graph.size()) {
    // A step takes a few nanoseconds, and compiling an instruction tens of microseconds.
    constexpr uint64_t kStepsForOneInstruction = 256;
    for (const Node& node : graph) max_steps_ += kStepsForOneInstruction * (node.length + 1);
  }

  // The roots, and what they use. From there it goes on through the nodes that `enters` accepts.
  // The result lasts until the next walk.
  template <class Enters>
  std::span<const Id> uses(std::span<const Id> roots, Enters enters) {
    begin(roots);
    for (size_t next = 0; next < found_.size(); ++next) {
      if (next < roots.size() || enters(found_[next])) add(graph_[found_[next]].uses);
    }
    return found_;
  }

  // All that a part with these roots would compile.
  std::span<const Id> everything(std::span<const Id> roots) {
    begin(roots);
    for (size_t next = 0; next < found_.size();) {
      const Node& node = graph_[found_[next++]];
      add(node.uses);
      add(node.implied);
    }
    return found_;
  }

  // Whether the walks have taken a noticeable share of the time to compile the module.
  [[nodiscard]] bool exhausted() const { return steps_ > max_steps_; }

 private:
  void begin(std::span<const Id> roots) {
    ++walk_;
    found_.clear();
    add(roots);
  }

  void add(std::span<const Id> ids) {
    steps_ += ids.size();
    for (const Id id : ids) {
      if (seen_in_[id] == walk_) continue;
      seen_in_[id] = walk_;
      found_.push_back(id);
    }
  }

  const Graph& graph_;
  std::vector<uint32_t> seen_in_;
  std::vector<Id> found_;
  uint32_t walk_ = 0;
  uint64_t steps_ = 0;
  uint64_t max_steps_ = 0;
};

}  // namespace passmill::partition
