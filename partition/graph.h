// A module as the partitioner sees it: its functions and variables, and which of them each one
// mentions. The worker fills it from LLVM's data structures, and the launcher from IR text.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace passmill::partition {

// An index into a Graph.
using Id = uint32_t;

struct Node {
  enum class Kind : uint8_t { kKernel, kFunction, kVariable };

  std::string_view name;
  Kind kind = Kind::kFunction;
  std::vector<Id> uses;
  // What a part that has this node must compile too, although its module does not define it: a
  // library's code, or debug information. Such nodes are `declared`.
  std::vector<Id> implied;
  // How much there is of it to write into a part, in instructions.
  uint64_t length = 0;
  // A guess at the microseconds that compiling it takes, with what is inlined into it.
  uint64_t work = 0;
  // A guess at what each copy of it adds to the binary.
  uint64_t bytes = 0;
  // Those of them that the optimizer may well remove, or never make.
  uint64_t doubtful_bytes = 0;
  // Of a library's function that the module calls: the work of opening the libraries, which is done
  // once for each set of such functions that a part asks for.
  uint64_t opening = 0;

  // The module does not define it.
  bool declared = false;
  // Other modules cannot name it.
  bool local = false;
  // The compiler may drop it if nothing uses it.
  bool discardable = false;
  // It is in llvm.used or llvm.compiler.used.
  bool pinned = false;

  // Of functions:
  bool address_taken = false;
  bool calls_indirectly = false;
  // The host can look up its address, and give that to a kernel.
  bool visible = false;
  // It shares hidden state with the others that have this set.
  bool stateful = false;
  // The inliner will probably leave it alone.
  bool out_of_line = false;

  // Of variables:
  bool constant = false;
  // It exists once for each block.
  bool workgroup = false;
  // Something besides the code refers to it, or says where it goes.
  bool annotated = false;
  // It sets a mode of the device libraries, so every part needs it.
  bool control = false;
  // Its definition is only there for the optimizer to read.
  bool borrowed = false;
  // It is a note for the compiler, and never reaches the binary.
  bool for_compiler = false;
  // Like a C++ inline variable, it has the same definition wherever it has one.
  bool inline_variable = false;
  // Nothing can tell its address from that of a copy.
  bool anonymous = false;
};

using Graph = std::vector<Node>;

// A set of nodes that keeps the order in which they came. Its cost does not grow with the graph.
class NodeSet {
 public:
  void add(std::span<const Id> ids) {
    for (const Id id : ids) {
      if (known_.insert(id).second) order_.push_back(id);
    }
  }

  // Adds `roots` and all that they reach, breadth first.
  void addReach(const Graph& graph, std::span<const Id> roots) {
    size_t next = order_.size();
    add(roots);
    for (; next < order_.size(); ++next) add(graph[order_[next]].uses);
  }

  [[nodiscard]] bool contains(Id id) const { return known_.contains(id); }
  [[nodiscard]] const std::vector<Id>& ids() const { return order_; }

 private:
  std::unordered_set<Id> known_;
  std::vector<Id> order_;
};

}  // namespace passmill::partition
