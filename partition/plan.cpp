// Each definition in the module gets one of three roles.
//
//  - Copied: nothing can tell one copy from another, so every part that reaches it gets its own.
//    These are functions that are only ever called, workgroup memory, which exists once for each
//    block anyway, and constants whose address does not matter and that hold no addresses. The
//    copies of a constant become one again when the parts are joined.
//  - Named: a variable that the host can see and that holds no addresses. One part defines it, and
//    the others import it by name.
//  - Binding: everything else. Kernels, variables that are private to the module or hold addresses,
//    and functions whose address is taken, even if a library will define them. Whatever reaches one
//    of these is in the same part.
//
// Two more things bind. Indirect calls and the functions that they may reach all go together,
// because a kernel's registers must cover every possible callee. So do the callers of library
// functions that share state.
//
// The parts are the connected groups. All the groups without a kernel make one more part.
//
// Exact parts differ in three ways. The optimizer must see each definition as it would in the whole
// module, so a named variable is copied too, and merged in the joining. What it would fit to all
// its users binds them: a function that is not inlined, and private workgroup memory that several
// functions use. And since a part costs a process, small groups are packed together.
#include "partition/plan.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "partition/packing.h"

namespace passmill::partition {
namespace {

// Each part costs a few milliseconds to set up, and compiles the library code that it calls anew.
// Splitting pays if there are many parts of more than a few instructions, or if a good deal of work
// lies outside the largest part.
constexpr size_t kManyParts = 8;
constexpr uint64_t kMinMeanCost = 16;
constexpr uint64_t kMinParallelCost = 600;
// Inlined code is compiled once for each caller, split or not. But it is also copied before that,
// and code that is not inlined is compiled more often and makes the binary larger.
constexpr uint64_t kMaxCopyFactor = 64;
constexpr uint64_t kMaxOutOfLineFactor = 1;

enum class Role : uint8_t { kDeclared, kCopied, kNamed, kBinding };

// Union and find.
class Classes {
 public:
  explicit Classes(size_t size) : parent_(size) { std::iota(parent_.begin(), parent_.end(), 0); }

  Id leader(Id id) {
    while (parent_[id] != id) id = parent_[id] = parent_[parent_[id]];
    return id;
  }

  void join(Id a, Id b) {
    const Id kept = leader(a);
    parent_[leader(b)] = kept;
  }

 private:
  std::vector<Id> parent_;
};

class Planner {
 public:
  Planner(const Graph& graph, Purpose purpose)
      : graph_(graph), purpose_(purpose), users_(graph.size()) {
    for (const Node& node : graph) {
      NodeSet used;
      used.add(node.uses);
      for (const Id id : used.ids()) ++users_[id];
      total_cost_ += node.cost;
    }
    for (Id id = 0; id < graph.size(); ++id) {
      roles_.push_back(roleOf(id));
      if (graph[id].control) controls_.push_back(id);
    }
    sortByName(controls_);
  }

  [[nodiscard]] std::vector<Part> plan() const {
    std::optional<Classes> classes = bind();
    if (!classes) return {};
    std::vector<Group> groups = findGroups(*classes);
    if (purpose_ == Purpose::kExact) groups = pack(graph_, groups);
    std::vector<Part> parts;
    for (const Group& anchors : groups) {
      Part part = makePart(anchors);
      if (part.first_kernel || (purpose_ != Purpose::kStandalone && !anchors.empty()))
        parts.push_back(std::move(part));
    }
    const auto kernel_parts = static_cast<size_t>(std::ranges::count_if(
        parts, [](const Part& part) { return part.first_kernel.has_value(); }));
    if (kernel_parts < 2) return {};
    if (purpose_ == Purpose::kJoined && !pays(parts, kernel_parts)) return {};
    return parts;
  }

 private:
  [[nodiscard]] Role roleOf(Id id) const {
    const Node& node = graph_[id];
    if (node.kind == Node::Kind::kVariable)
      return node.declared ? Role::kDeclared : variableRole(id);
    if (node.declared) return node.address_taken ? Role::kBinding : Role::kDeclared;
    return node.kind == Node::Kind::kKernel || node.address_taken || node.pinned ||
                   (purpose_ == Purpose::kExact && node.out_of_line)
               ? Role::kBinding
               : Role::kCopied;
  }

  [[nodiscard]] Role variableRole(Id id) const {
    const Node& node = graph_[id];
    const bool exact = purpose_ == Purpose::kExact;
    const bool joined = purpose_ != Purpose::kStandalone;
    if (node.annotated) return Role::kBinding;
    if (node.control || node.borrowed) return Role::kCopied;
    if (node.workgroup) {
      return node.pinned || (exact && node.local && users_[id] > 1) ? Role::kBinding
                                                                    : Role::kCopied;
    }
    if (!node.uses.empty()) return Role::kBinding;
    // Joining gives all copies of an inline constant one address, and one value.
    if (!node.pinned && node.constant && node.discardable &&
        (node.anonymous || exact || (joined && node.inline_variable))) {
      return Role::kCopied;
    }
    if (!joined || node.local) return Role::kBinding;
    return exact ? Role::kCopied : Role::kNamed;
  }

  // Whether it must be in the binary, whether a kernel reaches it or not.
  [[nodiscard]] bool isAnchor(Id id) const {
    const Node& node = graph_[id];
    if (node.declared) return false;
    if (roles_[id] != Role::kCopied) return true;
    if (node.kind == Node::Kind::kVariable && purpose_ != Purpose::kExact) return false;
    return !node.discardable || node.pinned;
  }

  // The anchor, and all that it reaches through copies.
  [[nodiscard]] NodeSet reachOf(Id anchor) const {
    NodeSet found;
    found.add({&anchor, 1});
    for (size_t next = 0; next < found.ids().size(); ++next) {
      const Id id = found.ids()[next];
      if (next == 0 || roles_[id] == Role::kCopied) found.add(graph_[id].uses);
    }
    return found;
  }

  // Which nodes must be in one part. Nothing, if the parts together would be many times the
  // module's size.
  [[nodiscard]] std::optional<Classes> bind() const {
    const Id indirect = graph_.size();
    const Id stateful = indirect + 1;
    Classes classes(stateful + 1);
    const auto isIndirect = [](const Node& node) {
      return node.calls_indirectly || node.address_taken;
    };
    const bool any_indirect = std::ranges::any_of(graph_, isIndirect);
    uint64_t visited = 0;
    for (Id id = 0; id < graph_.size(); ++id) {
      if (!isAnchor(id)) continue;
      if (graph_[id].visible && any_indirect) classes.join(id, indirect);
      const NodeSet found = reachOf(id);
      for (const Id reached : found.ids()) {
        const Node& node = graph_[reached];
        if (roles_[reached] == Role::kBinding) classes.join(id, reached);
        if (isIndirect(node)) classes.join(id, indirect);
        if (node.stateful) classes.join(id, stateful);
        // Packing limits the copies of exact parts, so there this only bounds the search.
        if (roles_[reached] == Role::kCopied)
          visited += purpose_ == Purpose::kExact ? node.uses.size() : node.cost;
      }
      if (purpose_ != Purpose::kStandalone && visited > kMaxCopyFactor * total_cost_)
        return std::nullopt;
    }
    return classes;
  }

  // The first group is the one without kernels, and may be empty.
  [[nodiscard]] std::vector<Group> findGroups(Classes& classes) const {
    std::unordered_map<Id, size_t> by_class;
    for (Id id = 0; id < graph_.size(); ++id) {
      if (isKernel(id)) by_class.try_emplace(classes.leader(id), by_class.size() + 1);
    }
    std::vector<Group> groups(by_class.size() + 1);
    for (Id id = 0; id < graph_.size(); ++id) {
      if (!isAnchor(id)) continue;
      const auto group = by_class.find(classes.leader(id));
      groups[group != by_class.end() ? group->second : 0].push_back(id);
    }
    return groups;
  }

  [[nodiscard]] Part makePart(const Group& anchors) const {
    // Private names are not content, so such anchors are placed by who reaches them, if anyone
    // does.
    std::vector<Id> roots;
    std::ranges::copy_if(anchors, std::back_inserter(roots),
                         [&](Id id) { return !graph_[id].local; });
    sortByName(roots);
    NodeSet members;
    members.addReach(graph_, roots);
    members.addReach(graph_, anchors);
    members.add(controls_);

    Part part;
    NodeSet owned;
    owned.add(anchors);
    for (const Id id : members.ids()) {
      part.members.push_back({.id = id, .share = shareOf(id, owned.contains(id))});
      if (!part.first_kernel && isKernel(id)) part.first_kernel = id;
      part.cost += graph_[id].cost;
      part.work += graph_[id].work;
    }
    return part;
  }

  [[nodiscard]] Share shareOf(Id id, bool owned) const {
    const Node& node = graph_[id];
    const bool exact = purpose_ == Purpose::kExact;
    if (roles_[id] == Role::kNamed) return owned ? Share::kExported : Share::kImported;
    if (owned && (!exact || roles_[id] == Role::kBinding)) return Share::kOwned;
    const bool merged = purpose_ != Purpose::kStandalone && node.kind == Node::Kind::kVariable &&
                        (node.constant || exact) && !node.declared && !node.borrowed &&
                        !node.control && !node.workgroup && !node.for_compiler;
    return merged ? Share::kMergedCopy : Share::kCopy;
  }

  [[nodiscard]] bool pays(const std::vector<Part>& parts, size_t kernel_parts) const {
    uint64_t copied = 0;
    uint64_t out_of_line = 0;
    for (const Part& part : parts) {
      copied += part.cost;
      for (const auto& [id, share] : part.members) {
        const Node& node = graph_[id];
        const bool data = node.kind == Node::Kind::kVariable && !node.declared;
        if ((data || node.out_of_line) && share != Share::kOwned && share != Share::kExported)
          out_of_line += node.cost;
      }
    }
    const uint64_t largest = std::ranges::max_element(parts, {}, &Part::cost)->cost;
    return copied / kernel_parts >= kMinMeanCost &&
           (kernel_parts >= kManyParts || copied - largest >= kMinParallelCost) &&
           out_of_line <= (kMaxOutOfLineFactor * total_cost_) + kMinParallelCost;
  }

  [[nodiscard]] bool isKernel(Id id) const {
    return graph_[id].kind == Node::Kind::kKernel && !graph_[id].declared;
  }

  void sortByName(std::vector<Id>& ids) const {
    std::ranges::sort(ids, {}, [&](Id id) { return graph_[id].name; });
  }

  const Graph& graph_;
  Purpose purpose_;
  // How many definitions mention each.
  std::vector<uint32_t> users_;
  std::vector<Role> roles_;
  std::vector<Id> controls_;
  uint64_t total_cost_ = 0;
};

}  // namespace

std::vector<Part> planParts(const Graph& graph, Purpose purpose) {
  return Planner(graph, purpose).plan();
}

}  // namespace passmill::partition
