// Describes a module to the partitioner, and hands its plan back in LLVM's terms.
#include "compiler/split/partition.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Transforms/Utils/GlobalStatus.h>

#include "compiler/llvm/operations.h"
#include "compiler/split/metadata_growth.h"
#include "partition/inline_assembly.h"

namespace passmill::compiler {
namespace {

using namespace llvm;
using partition::Node;

// A part compiles the library code that it calls anew.
constexpr uint64_t kLibraryCallCost = 30;
// The inliner leaves a larger function alone if it has several callers.
constexpr uint64_t kMaxInlinedCost = 1000;
constexpr uint64_t kBytesForOneInstruction = 32;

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

// Whether nothing can tell the constant's address from that of a copy.
bool isAnonymous(const GlobalVariable& constant) {
  GlobalStatus status;
  return constant.hasDefinitiveInitializer() &&
         (constant.hasGlobalUnnamedAddr() ||
          (!GlobalStatus::analyzeGlobal(&constant, status) && !status.IsCompared));
}

class ModuleGraph {
 public:
  ModuleGraph(const Module& module, const Target& target)
      : module_(module), target_(target), rules_(*target.split) {}

  std::vector<Part> divide(partition::Purpose purpose) {
    if (!build()) return {};
    std::vector<Part> parts;
    for (const partition::Part& planned : planParts(graph_, purpose)) {
      Part& part = parts.emplace_back();
      for (const auto [id, share] : planned.members) part.members[values_[id]] = share;
      if (const auto kernel = planned.first_kernel)
        part.first_kernel = cast<Function>(values_[*kernel]);
      part.cost = planned.cost;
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
        if (callee != nullptr && callee->isDeclaration() && !callee->isIntrinsic()) {
          node.cost += kLibraryCallCost;
        }
        const auto* assembly = dyn_cast<InlineAsm>(call->getCalledOperand());
        node.calls_indirectly |= callee == nullptr && assembly == nullptr;
        understood &= assembly == nullptr || isSelfContained(*assembly);
      }
      understood &= !isa<BlockAddress>(operation);
      node.cost += isa<Instruction>(operation) ? 1 : 0;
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
    node.work = node.cost * growthOf(function);
    node.out_of_line =
        function.hasFnAttribute(Attribute::NoInline) ||
        (node.cost > kMaxInlinedCost && !function.hasFnAttribute(Attribute::AlwaysInline));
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
    if (!node.constant) return;
    node.anonymous = node.discardable && isAnonymous(variable);
    node.cost +=
        module_.getDataLayout().getTypeAllocSize(variable.getValueType()) / kBytesForOneInstruction;
    node.work = node.cost;
  }

  bool isSelfContained(const InlineAsm& assembly) {
    return !checked_assembly_.insert(&assembly).second ||
           partition::isSelfContained(
               assembly.getAsmString(), rules_.directives_are_global,
               [&](std::string_view word) { return module_.getNamedValue(word) != nullptr; });
  }

  const Module& module_;
  const Target& target_;
  const SplitRules& rules_;
  partition::Graph graph_;
  // By their places in the graph.
  std::vector<const GlobalValue*> values_;
  DenseMap<const GlobalValue*, unsigned> ids_;
  DenseSet<const GlobalValue*> pinned_;
  DenseSet<const GlobalValue*> annotated_;
  DenseSet<const InlineAsm*> checked_assembly_;
};

}  // namespace

std::vector<Part> divide(const Module& module, const Target& target, bool standalone) {
  if (target.split == nullptr || !target.split->allows(module)) return {};
  using enum partition::Purpose;
  std::vector<Part> parts = ModuleGraph(module, target).divide(standalone ? kStandalone : kJoined);
  if (!standalone && !parts.empty() && multipliesMetadata(module, parts)) return {};
  return parts;
}

}  // namespace passmill::compiler
