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
#include "compiler/split/partition.h"

#include <llvm/ADT/IntEqClasses.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Transforms/Utils/GlobalStatus.h>

#include "compiler/llvm/operations.h"
#include "compiler/split/metadata_growth.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

// Each part costs a few milliseconds to set up, and compiles the library code that it calls anew.
// Splitting pays if there are many parts of more than a few instructions, or if a good deal of work
// lies outside the largest part.
constexpr size_t kManyParts = 8;
constexpr uint64_t kMinMeanCost = 16;
constexpr uint64_t kMinParallelCost = 600;
constexpr uint64_t kLibraryCallCost = 30;
// Inlined code is compiled once for each caller, split or not. But it is also copied before that,
// and code that is not inlined is compiled more often and makes the binary larger.
constexpr uint64_t kMaxCopyFactor = 64;
constexpr uint64_t kMaxOutOfLineFactor = 1;
// The inliner leaves a larger function alone if it has several callers.
constexpr uint64_t kMaxInlinedCost = 1000;

enum class Role : uint8_t { kDeclared, kCopied, kNamed, kBinding };

struct Node {
  const GlobalValue* value = nullptr;
  Role role = Role::kDeclared;
  // It must be in the binary, whether a kernel reaches it or not.
  bool anchor = false;
  // It makes an indirect call, or may be the target of one.
  bool indirect = false;
  // A function whose address the host can look up, and give to a kernel.
  bool visible = false;
  bool stateful = false;
  bool out_of_line = false;
  uint64_t cost = 0;
  uint64_t growth = 1;
  SmallVector<unsigned> uses;
};

// A guess at how many copies of its code unrolling will make: where a loop asks to be unrolled, the
// largest small number that the function compares with.
uint64_t growthOf(const Function& function) {
  constexpr uint64_t kMaxTripCount = 64;
  bool unrolls = false;
  uint64_t trips = 1;
  for (const Instruction& instruction : instructions(function)) {
    if (MDNode* loop = instruction.getMetadata(LLVMContext::MD_loop)) {
      unrolls |= findOptionMDForLoopID(loop, "llvm.loop.unroll.enable") != nullptr ||
                 findOptionMDForLoopID(loop, "llvm.loop.unroll.full") != nullptr;
    }
    const auto* bound =
        isa<ICmpInst>(instruction) ? dyn_cast<ConstantInt>(instruction.getOperand(1)) : nullptr;
    if (bound != nullptr && bound->getLimitedValue() <= kMaxTripCount) {
      trips = std::max(trips, bound->getLimitedValue());
    }
  }
  return unrolls ? trips : 1;
}

// Such as the variable in which OpenCL's runtime puts the address of a kernel for enqueue_kernel.
const GlobalValue* associateOf(const GlobalValue& value) {
  const MDNode* node = cast<GlobalObject>(value).getMetadata(LLVMContext::MD_associated);
  const auto* partner =
      node ? mdconst::dyn_extract_or_null<Constant>(node->getOperand(0)) : nullptr;
  return partner != nullptr ? dyn_cast<GlobalValue>(partner->stripPointerCasts()) : nullptr;
}

class Graph {
 public:
  Graph(const Module& module, const Target& target, bool standalone)
      : module_(module), target_(target), rules_(*target.split), standalone_(standalone) {}

  std::vector<Part> partition() {
    if (!build()) return {};
    std::vector<Part> parts;
    uint64_t copied = 0;
    uint64_t out_of_line = 0;
    const std::optional<IntEqClasses> classes = bind();
    if (!classes) return {};
    for (const std::vector<unsigned>& anchors : findGroups(*classes)) {
      Part part = makePart(anchors, out_of_line);
      copied += part.cost;
      if (part.first_kernel != nullptr || (!standalone_ && !anchors.empty())) {
        parts.push_back(std::move(part));
      }
    }
    const auto kernel_parts = static_cast<size_t>(
        count_if(parts, [](const Part& part) { return part.first_kernel != nullptr; }));
    if (kernel_parts < 2) return {};
    if (standalone_) return parts;

    const uint64_t largest = std::ranges::max_element(parts, {}, &Part::cost)->cost;
    const bool pays = copied / kernel_parts >= kMinMeanCost &&
                      (kernel_parts >= kManyParts || copied - largest >= kMinParallelCost) &&
                      out_of_line <= (kMaxOutOfLineFactor * total_cost_) + kMinParallelCost &&
                      !multipliesMetadata(module_, parts);
    return pays ? std::move(parts) : std::vector<Part>();
  }

 private:
  // False if the module has something that we do not follow.
  bool build() {
    if (!module_.getModuleInlineAsm().empty() || !module_.alias_empty() || !module_.ifunc_empty()) {
      return false;
    }
    for (const GlobalObject& object : module_.global_objects()) {
      if (object.getName() == "llvm.used" || object.getName() == "llvm.compiler.used") continue;
      // Such as the list of constructors.
      if (object.hasAppendingLinkage()) return false;
      // The back end would give each part's the same name.
      if (!object.hasName() && !object.hasLocalLinkage()) return false;
      if (const GlobalValue* partner = associateOf(object)) annotated_.insert(partner);
      ids_[&object] = nodes_.size();
      nodes_.emplace_back().value = &object;
    }
    for (const bool compiler_used : {false, true}) {
      SmallVector<GlobalValue*> listed;
      collectUsedGlobalVariables(module_, listed, compiler_used);
      pinned_.insert_range(listed);
    }
    if (const NamedMDNode* annotations = module_.getNamedMetadata("nvvm.annotations")) {
      for (const MDNode* annotation : annotations->operands()) {
        if (annotation->getNumOperands() == 0) continue;
        annotated_.insert(mdconst::dyn_extract_or_null<GlobalValue>(annotation->getOperand(0)));
      }
    }
    for (unsigned id = 0; id < nodes_.size(); ++id) {
      if (!scan(nodes_[id])) return false;
      if (isControl(nodes_[id])) controls_.push_back(id);
      total_cost_ += nodes_[id].cost;
    }
    sortByName(controls_);
    return true;
  }

  bool scan(Node& node) {
    bool understood = true;
    cantFail(forEachOperation(*node.value, [&](const User& operation) {
      if (const auto* used = dyn_cast<GlobalValue>(&operation)) {
        const auto id = ids_.find(used);
        understood &= id != ids_.end();
        if (id != ids_.end()) node.uses.push_back(id->second);
      } else if (const auto* call = dyn_cast<CallBase>(&operation)) {
        const Function* callee = call->getCalledFunction();
        if (callee != nullptr && callee->isDeclaration() && !callee->isIntrinsic()) {
          node.cost += kLibraryCallCost;
        }
        const auto* assembly = dyn_cast<InlineAsm>(call->getCalledOperand());
        node.indirect |= callee == nullptr && assembly == nullptr;
        understood &= assembly == nullptr || isSelfContained(*assembly);
      }
      understood &= !isa<BlockAddress>(operation);
      node.cost += isa<Instruction>(operation) ? 1 : 0;
      return Error::success();
    }));

    const GlobalValue& value = *node.value;
    if (const auto partner = ids_.find(associateOf(value)); partner != ids_.end())
      node.uses.push_back(partner->second);
    node.stateful =
        !rules_.stateful_prefix.empty() && value.getName().starts_with(rules_.stateful_prefix);
    if (const auto* function = dyn_cast<Function>(&value)) {
      classify(*function, node);
    } else if (!value.isDeclaration()) {
      const auto& variable = cast<GlobalVariable>(value);
      node.role = roleOf(variable, node);
      node.anchor = node.role != Role::kCopied;
      node.out_of_line = true;
      if (variable.isConstant()) {
        constexpr uint64_t kBytesForOneInstruction = 32;
        node.cost += module_.getDataLayout().getTypeAllocSize(variable.getValueType()) /
                     kBytesForOneInstruction;
      }
    }
    return understood;
  }

  void classify(const Function& function, Node& node) const {
    const bool kernel = target_.abi->isKernel(function);
    const bool address_taken = !kernel && !function.isIntrinsic() && function.hasAddressTaken();
    node.indirect |= address_taken;
    if (function.isDeclaration()) {
      node.role = address_taken ? Role::kBinding : Role::kDeclared;
      return;
    }
    node.growth = growthOf(function);
    node.out_of_line =
        function.hasFnAttribute(Attribute::NoInline) ||
        (node.cost > kMaxInlinedCost && !function.hasFnAttribute(Attribute::AlwaysInline));
    node.role =
        kernel || address_taken || pinned_.contains(&function) ? Role::kBinding : Role::kCopied;
    node.anchor = node.role == Role::kBinding || !function.isDiscardableIfUnused();
    node.visible = rules_.host_sees_functions && !kernel && !function.hasLocalLinkage() &&
                   !function.hasHiddenVisibility();
  }

  Role roleOf(const GlobalVariable& variable, const Node& node) const {
    if (annotated_.contains(&variable)) return Role::kBinding;
    if (isControl(node) || variable.hasAvailableExternallyLinkage()) return Role::kCopied;
    if (!pinned_.contains(&variable)) {
      if (variable.getAddressSpace() == rules_.workgroup_space) return Role::kCopied;
      if (variable.isConstant() && node.uses.empty() && variable.isDiscardableIfUnused()) {
        // Joining gives all copies of an inline constant one address, and one value.
        if (!standalone_ && variable.hasLinkOnceODRLinkage()) return Role::kCopied;
        GlobalStatus status;
        if (variable.hasDefinitiveInitializer() &&
            (variable.hasGlobalUnnamedAddr() ||
             (!GlobalStatus::analyzeGlobal(&variable, status) && !status.IsCompared))) {
          return Role::kCopied;
        }
      }
    }
    return !standalone_ && !variable.hasLocalLinkage() && node.uses.empty() &&
                   variable.getAddressSpace() != rules_.workgroup_space
               ? Role::kNamed
               : Role::kBinding;
  }

  [[nodiscard]] bool isControl(const Node& node) const {
    return isa<GlobalVariable>(node.value) && !node.value->isDeclaration() &&
           target_.ir->isControl(node.value->getName());
  }

  // Assembly can use a symbol by its name, which the IR does not show.
  bool isSelfContained(const InlineAsm& assembly) {
    if (!checked_assembly_.insert(&assembly).second) return true;
    SmallVector<StringRef> words;
    SplitString(assembly.getAsmString(), words, " \t\r\n,;:()[]{}+-*@=<>&|~!\"");
    return none_of(words, [&](StringRef word) {
      return module_.getNamedValue(word) != nullptr ||
             (rules_.directives_are_global && word.starts_with("."));
    });
  }

  // All that `roots` reach without passing through a named variable, in the order found.
  SetVector<unsigned> reach(ArrayRef<unsigned> roots, bool stop_at_binding) const {
    SetVector<unsigned> found(roots.begin(), roots.end());
    for (size_t next = 0; next < found.size(); ++next) {
      const Node& node = nodes_[found[next]];
      if (next < roots.size() || node.role == Role::kCopied || !stop_at_binding) {
        found.insert_range(node.uses);
      }
    }
    return found;
  }

  // Which nodes must be in one part. Nothing, if the parts together would be many times the
  // module's size.
  std::optional<IntEqClasses> bind() const {
    const unsigned indirect = nodes_.size();
    const unsigned stateful = indirect + 1;
    IntEqClasses classes(stateful + 1);
    const bool any_indirect = any_of(nodes_, [](const Node& node) { return node.indirect; });
    uint64_t visited = 0;
    for (unsigned id = 0; id < nodes_.size(); ++id) {
      if (!nodes_[id].anchor) continue;
      if (nodes_[id].visible && any_indirect) classes.join(id, indirect);
      for (const unsigned reached : reach({id}, /*stop_at_binding=*/true)) {
        const Node& node = nodes_[reached];
        if (node.role == Role::kBinding) classes.join(id, reached);
        if (node.indirect) classes.join(id, indirect);
        if (node.stateful) classes.join(id, stateful);
        if (node.role == Role::kCopied) visited += node.cost;
      }
      if (!standalone_ && visited > kMaxCopyFactor * total_cost_) return std::nullopt;
    }
    return classes;
  }

  // The anchors of each part. The first is the part without kernels, and may be empty.
  std::vector<std::vector<unsigned>> findGroups(const IntEqClasses& classes) const {
    MapVector<unsigned, std::vector<unsigned>> by_class;
    for (unsigned id = 0; id < nodes_.size(); ++id) {
      if (isKernel(id)) by_class.try_emplace(classes.findLeader(id));
    }
    std::vector<std::vector<unsigned>> groups(1);
    for (unsigned id = 0; id < nodes_.size(); ++id) {
      if (!nodes_[id].anchor) continue;
      auto* const group = by_class.find(classes.findLeader(id));
      (group != by_class.end() ? group->second : groups.front()).push_back(id);
    }
    for (auto& [leader, anchors] : by_class) groups.push_back(std::move(anchors));
    return groups;
  }

  Part makePart(const std::vector<unsigned>& anchors, uint64_t& out_of_line_cost) const {
    // Private names are not content, so such anchors are placed by who reaches them, if anyone
    // does.
    std::vector<unsigned> roots;
    copy_if(anchors, std::back_inserter(roots),
            [&](unsigned id) { return !nodes_[id].value->hasLocalLinkage(); });
    sortByName(roots);
    SetVector<unsigned> members = reach(roots, /*stop_at_binding=*/false);
    members.insert_range(reach(anchors, /*stop_at_binding=*/false));
    members.insert_range(controls_);

    Part part;
    const DenseSet<unsigned> owned(llvm::from_range, anchors);
    for (const unsigned id : members) {
      const Node& node = nodes_[id];
      part.members[node.value] = shareOf(node, owned.contains(id));
      if (part.first_kernel == nullptr && isKernel(id))
        part.first_kernel = cast<Function>(node.value);
      part.cost += node.cost;
      part.likely_work += node.cost * node.growth;
      if (node.out_of_line && !owned.contains(id)) out_of_line_cost += node.cost;
    }
    return part;
  }

  [[nodiscard]] Share shareOf(const Node& node, bool owned) const {
    if (node.role == Role::kNamed) return owned ? Share::kExported : Share::kImported;
    if (owned) return Share::kOwned;
    const auto* variable = dyn_cast<GlobalVariable>(node.value);
    const bool merged = !standalone_ && variable != nullptr && variable->isConstant() &&
                        !variable->isDeclarationForLinker() && !isControl(node) &&
                        variable->getAddressSpace() != rules_.workgroup_space &&
                        variable->getSection() != "llvm.metadata";
    return merged ? Share::kMergedCopy : Share::kCopy;
  }

  [[nodiscard]] bool isKernel(unsigned id) const {
    const auto* function = dyn_cast<Function>(nodes_[id].value);
    return function != nullptr && !function->isDeclaration() && target_.abi->isKernel(*function);
  }

  void sortByName(std::vector<unsigned>& ids) const {
    std::ranges::sort(ids, {},
                      [&](unsigned id) { return std::string_view(nodes_[id].value->getName()); });
  }

  const Module& module_;
  const Target& target_;
  const SplitRules& rules_;
  bool standalone_;
  std::vector<Node> nodes_;
  DenseMap<const GlobalValue*, unsigned> ids_;
  DenseSet<const GlobalValue*> pinned_;
  DenseSet<const GlobalValue*> annotated_;
  DenseSet<const InlineAsm*> checked_assembly_;
  std::vector<unsigned> controls_;
  uint64_t total_cost_ = 0;
};

}  // namespace

std::vector<Part> partition(const Module& module, const Target& target, bool standalone) {
  if (target.split == nullptr || !target.split->allows(module)) return {};
  return Graph(module, target, standalone).partition();
}

}  // namespace passmill::compiler
