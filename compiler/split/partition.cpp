// Describes a module to the partitioner, and hands its plan back in LLVM's terms.
#include "compiler/split/partition.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Transforms/Utils/GlobalStatus.h>

#include "compiler/llvm/operations.h"
#include "partition/inline_assembly.h"

namespace passmill::compiler {
namespace {

using namespace llvm;
using partition::Node;

// Joined ISA numbers the files anew, and a part has one byte for each such number.
constexpr size_t kMaxFiles = 250;

// Such as the variable in which OpenCL's runtime puts the address of a kernel for enqueue_kernel.
const GlobalValue* associateOf(const GlobalValue& value) {
  const MDNode* node = cast<GlobalObject>(value).getMetadata(LLVMContext::MD_associated);
  const auto* partner =
      node ? mdconst::dyn_extract_or_null<Constant>(node->getOperand(0)) : nullptr;
  return partner != nullptr ? dyn_cast<GlobalValue>(partner->stripPointerCasts()) : nullptr;
}

// Whether nothing can tell the constant's address from that of a copy.
bool isAnonymous(const GlobalVariable& constant) {
  GlobalStatus status;
  return constant.hasDefinitiveInitializer() &&
         (constant.hasGlobalUnnamedAddr() ||
          (!GlobalStatus::analyzeGlobal(&constant, status) && !status.IsCompared));
}

class ModuleGraph {
 public:
  ModuleGraph(const Module& module, const Compilation& compilation)
      : module_(module),
        compilation_(compilation),
        target_(compilation.target),
        rules_(*target_.split) {}

  std::vector<Part> divide(Division division) {
    using enum partition::Purpose;
    const partition::Purpose purpose = division == Division::kStandalone ? kStandalone : kJoined;
    if (!build()) return {};
    BumpPtrAllocator memory;
    StringSaver names(memory);
    const size_t files = estimateCosts(values_, compilation_, names, graph_);
    if (purpose == kJoined && files > kMaxFiles) return {};
    std::vector<Part> parts;
    for (const partition::Part& planned :
         planParts(graph_, purpose, division == Division::kByCost ? rules_.prices : nullptr)) {
      Part& part = parts.emplace_back();
      for (const auto [id, share] : planned.members) {
        part.members[values_[id]] = share;
        if (graph_[id].kind == Node::Kind::kKernel && !graph_[id].declared)
          part.kernels.insert(cast<Function>(values_[id]));
      }
      part.likely_work = planned.work;
    }
    return parts;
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
      ids_[&object] = values_.size();
      values_.push_back(&object);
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
    return all_of(values_,
                  [&](const GlobalValue* value) { return scan(*value, graph_.emplace_back()); });
  }

  bool scan(const GlobalValue& value, Node& node) {
    bool understood = true;
    cantFail(forEachOperation(value, [&](const User& operation) {
      if (const auto* used = dyn_cast<GlobalValue>(&operation)) {
        const auto id = ids_.find(used);
        understood &= id != ids_.end();
        if (id != ids_.end()) node.uses.push_back(id->second);
      } else if (const auto* call = dyn_cast<CallBase>(&operation)) {
        const Function* callee = call->getCalledFunction();
        const auto* assembly = dyn_cast<InlineAsm>(call->getCalledOperand());
        node.calls_indirectly |= callee == nullptr && assembly == nullptr;
        understood &= assembly == nullptr || isSelfContained(*assembly);
      }
      understood &= !isa<BlockAddress>(operation);
      return Error::success();
    }));

    if (const auto partner = ids_.find(associateOf(value)); partner != ids_.end())
      node.uses.push_back(partner->second);
    node.name = value.getName();
    node.declared = value.isDeclaration();
    node.local = value.hasLocalLinkage();
    node.discardable = value.isDiscardableIfUnused();
    node.pinned = pinned_.contains(&value);
    node.stateful =
        !rules_.stateful_prefix.empty() && value.getName().starts_with(rules_.stateful_prefix);
    if (const auto* function = dyn_cast<Function>(&value)) {
      describe(*function, node);
    } else {
      describe(cast<GlobalVariable>(value), node);
    }
    return understood;
  }

  void describe(const Function& function, Node& node) const {
    const bool kernel = target_.abi->isKernel(function);
    node.kind = kernel ? Node::Kind::kKernel : Node::Kind::kFunction;
    node.address_taken = !kernel && !function.isIntrinsic() && function.hasAddressTaken();
    if (node.declared) return;
    node.visible = rules_.host_sees_functions && !kernel && !function.hasLocalLinkage() &&
                   !function.hasHiddenVisibility();
  }

  void describe(const GlobalVariable& variable, Node& node) const {
    node.kind = Node::Kind::kVariable;
    if (node.declared) return;
    node.constant = variable.isConstant();
    node.workgroup = variable.getAddressSpace() == rules_.workgroup_space;
    node.annotated = annotated_.contains(&variable);
    node.control = target_.ir->isControl(variable.getName());
    node.borrowed = variable.hasAvailableExternallyLinkage();
    node.for_compiler = variable.getSection() == "llvm.metadata";
    node.inline_variable = variable.hasLinkOnceODRLinkage();
    node.anonymous = node.constant && node.discardable && isAnonymous(variable);
  }

  bool isSelfContained(const InlineAsm& assembly) {
    return !checked_assembly_.insert(&assembly).second ||
           partition::isSelfContained(
               assembly.getAsmString(), rules_.directives_are_global,
               [&](std::string_view word) { return module_.getNamedValue(word) != nullptr; });
  }

  const Module& module_;
  const Compilation& compilation_;
  const Target& target_;
  const SplitRules& rules_;
  partition::Graph graph_;
  // By their places in the graph.
  std::vector<const GlobalObject*> values_;
  DenseMap<const GlobalValue*, unsigned> ids_;
  DenseSet<const GlobalValue*> pinned_;
  DenseSet<const GlobalValue*> annotated_;
  DenseSet<const InlineAsm*> checked_assembly_;
};

}  // namespace

std::vector<Part> divide(const Module& module, const Compilation& compilation, Division division) {
  const SplitRules* rules = compilation.target.split;
  if (rules == nullptr || !rules->allows(module)) return {};
  return ModuleGraph(module, compilation).divide(division);
}

}  // namespace passmill::compiler
