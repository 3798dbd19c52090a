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
// The connected groups are then packed into parts, unless each is to be a binary of its own. All
// the groups without a kernel make one more part.
//
// Exact parts differ in three ways. The optimizer must see each definition as it would in the whole
// module, so a named variable is copied too, and merged in the joining. What it would fit to all
// its users binds them: a function that is not inlined, and private workgroup memory that several
// functions use. And since a part costs a process, what belongs to no kernel goes into the first.
#include "partition/plan.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "partition/packing.h"
#include "partition/walker.h"

namespace passmill::partition {
namespace {

// Smaller exact parts would hardly shorten a rebuild, which runs the front end in any case.
constexpr uint64_t kLeastShareToCut = 16;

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
    Walker walker(graph);
    for (Id id = 0; id < graph.size(); ++id) {
      for (const Id used : walker.uses({&id, 1}, [](Id) { return false; }).subspan(1))
        ++users_[used];
    }
    for (Id id = 0; id < graph.size(); ++id) {
      roles_.push_back(roleOf(id));
      if (graph[id].control) controls_.push_back(id);
    }
    sortByName(controls_);
  }

  [[nodiscard]] std::vector<Part> plan(const Prices* prices) const {
    std::optional<Classes> classes = bind();
    if (!classes) return {};
    Groups groups = findGroups(*classes);
    if (purpose_ == Purpose::kExact) dropReached(groups);
    if (prices != nullptr) groups.with_kernels = pack(graph_, groups, termsOf(groups, *prices));
    if (groups.with_kernels.size() < 2) return {};

    std::vector<Part> parts;
    if (purpose_ == Purpose::kJoined && !groups.rest.empty())
      parts.push_back(makePart(groups.rest));
    if (purpose_ == Purpose::kExact)
      std::ranges::copy(groups.rest, std::back_inserter(groups.with_kernels.front()));
    for (const Group& anchors : groups.with_kernels) parts.push_back(makePart(anchors));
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
    const auto isCopied = [&](Id id) { return roles_[id] == Role::kCopied; };
    Walker walker(graph_);
    for (Id id = 0; id < graph_.size(); ++id) {
      if (!isAnchor(id)) continue;
      if (graph_[id].visible && any_indirect) classes.join(id, indirect);
      for (const Id reached : walker.uses({&id, 1}, isCopied)) {
        const Node& node = graph_[reached];
        if (roles_[reached] == Role::kBinding) classes.join(id, reached);
        if (isIndirect(node)) classes.join(id, indirect);
        if (node.stateful) classes.join(id, stateful);
      }
      if (purpose_ != Purpose::kStandalone && walker.exhausted()) return std::nullopt;
    }
    return classes;
  }

  [[nodiscard]] Groups findGroups(Classes& classes) const {
    std::unordered_map<Id, size_t> by_class;
    for (Id id = 0; id < graph_.size(); ++id) {
      if (isKernel(id)) by_class.try_emplace(classes.leader(id), by_class.size());
    }
    Groups groups = {.with_kernels = std::vector<Group>(by_class.size()), .rest = {}};
    for (Id id = 0; id < graph_.size(); ++id) {
      if (!isAnchor(id)) continue;
      const auto group = by_class.find(classes.leader(id));
      (group != by_class.end() ? groups.with_kernels[group->second] : groups.rest).push_back(id);
    }
    return groups;
  }

  // Exact parts define what they reach, so it needs no other place.
  void dropReached(Groups& groups) const {
    NodeSet reached;
    for (const Group& group : groups.with_kernels) reached.addReach(graph_, group);
    std::erase_if(groups.rest, [&](Id id) { return reached.contains(id); });
  }

  [[nodiscard]] Terms termsOf(const Groups& groups, const Prices& prices) const {
    if (purpose_ == Purpose::kExact) {
      return {.prices = prices, .starts = 0, .least_share = kLeastShareToCut};
    }
    // The jobs that split and join are about one start together.
    return {.prices = prices, .starts = groups.rest.empty() ? 1U : 2U};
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
};

}  // namespace

std::vector<Part> planParts(const Graph& graph, Purpose purpose, const Prices* prices) {
  return Planner(graph, purpose).plan(prices);
}

}  // namespace passmill::partition
