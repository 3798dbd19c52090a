#pragma once

#include "partition/graph.h"
#include "partition/prices.h"

namespace passmill::partition {

struct Cost {
  uint64_t work = 0;
  uint64_t bytes = 0;
  uint64_t starts = 0;

  friend Cost operator+(const Cost& a, const Cost& b) {
    return {.work = a.work + b.work, .bytes = a.bytes + b.bytes, .starts = a.starts + b.starts};
  }
  void operator+=(const Cost& other) { *this = *this + other; }
  // As one number.
  [[nodiscard]] double weight() const;
};

// What cutting a module costs and gains, and how much it may cost.
class Budget {
 public:
  Budget(const Graph& graph, const Prices& prices);

  // Counts something that any split adds.
  void addFixed(const Cost& cost) { fixed_ += cost; }
  // Counts this work for each part, up to so many parts.
  void setOpenings(uint64_t most, uint64_t work) {
    most_openings_ = most;
    opening_ = work;
  }

  // What one more part adds, and one more copy of a node.
  [[nodiscard]] Cost start() const { return {.work = prices_.start, .starts = 1}; }
  [[nodiscard]] Cost copyOf(Id id) const;
  // Whether cuts that cost this much add at most that many percent to the module's work, and little
  // to its size.
  [[nodiscard]] bool allows(const Cost& cuts, uint64_t percent) const;
  // A kernel's share of the edits of its source: 1, or less if it is one instantiation of several.
  // 0 for other nodes.
  [[nodiscard]] double editsOf(Id id) const { return edits_[id]; }
  // How bad a part is for those who edit its kernels. Cuts are made to lower the sum of these.
  [[nodiscard]] double delayOf(double edits, uint64_t work) const;
  [[nodiscard]] uint64_t wholeWork() const { return whole_.work; }

 private:
  [[nodiscard]] uint64_t transferOf(const Node& node) const;

  const Graph& graph_;
  const Prices& prices_;
  std::vector<double> edits_;
  // Its size is a low estimate, so that an error costs parts and does not pay for copies.
  Cost whole_;
  Cost fixed_;
  uint64_t most_openings_ = 0;
  uint64_t opening_ = 0;
};

}  // namespace passmill::partition
