#include "compiler/llvm/checks.h"

#include <llvm/IR/Instructions.h>
#include <llvm/IR/Operator.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/llvm/operations.h"
#include "compiler/llvm/part_symbols.h"
#include "support/formatting.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

std::string printed(const Type& type) {
  std::string text;
  raw_string_ostream(text) << type;
  return text;
}

std::string conventionName(CallingConv::ID convention) {
  switch (convention) {
    case CallingConv::C:
      return "ccc";
    case CallingConv::Fast:
      return "fastcc";
    case CallingConv::Cold:
      return "coldcc";
    case CallingConv::AMDGPU_KERNEL:
      return "amdgpu_kernel";
    case CallingConv::PTX_Kernel:
      return "ptx_kernel";
    case CallingConv::PTX_Device:
      return "ptx_device";
    case CallingConv::SPIR_KERNEL:
      return "spir_kernel";
    case CallingConv::SPIR_FUNC:
      return "spir_func";
    default:
      return "cc " + std::to_string(convention);
  }
}

// Whose code or initializer uses `value`, and where.
struct Usage {
  std::string owner = "the module";
  Location location;
};

Usage firstUsage(const Value& value) {
  for (const Value* current = &value; !current->use_empty();) {
    current = *current->user_begin();
    if (const auto* instruction = dyn_cast<Instruction>(current)) {
      return {.owner = "function " + quoted(*instruction->getFunction()),
              .location = locationOf(*instruction)};
    }
    if (isa<GlobalValue>(current)) return {.owner = quoted(*current), .location = {}};
  }
  return {};
}

Error checkFunction(const Function& function, const Target& target) {
  if (function.isIntrinsic() && !function.use_empty()) {
    const bool unknown = function.getIntrinsicID() == Intrinsic::not_intrinsic;
    if (unknown || (function.isTargetIntrinsic() &&
                    !function.getName().starts_with(target.ir->intrinsic_prefix))) {
      const Usage usage = firstUsage(function);
      return compileError(
          usage.owner + " calls " + quoted(function) +
              (unknown ? ", which is not an intrinsic that LLVM knows"
                       : ", an intrinsic that " + target.name.str() + " does not have"),
          usage.location);
    }
  }
  const CallingConv::ID convention = function.getCallingConv();
  if (function.hasKernelCallingConv() && !target.abi->isKernel(function)) {
    return compileError("function " + quoted(function) + " has the calling convention " +
                        conventionName(convention) + ", which is not that of a kernel for " +
                        target.name.str());
  }
  return Error::success();
}

Error checkCast(const User& operation, const GlobalValue& owner, const Target& target) {
  const auto* cast = dyn_cast<AddrSpaceCastOperator>(&operation);
  if (cast == nullptr ||
      target.ir->isLegalCast(cast->getSrcAddressSpace(), cast->getDestAddressSpace())) {
    return Error::success();
  }
  const auto* instruction = dyn_cast<Instruction>(cast);
  return compileError("illegal address space cast from " + Twine(cast->getSrcAddressSpace()) +
                          " to " + Twine(cast->getDestAddressSpace()) + " in " + quoted(owner) +
                          ": no pointer into the one is a pointer into the other",
                      instruction != nullptr ? locationOf(*instruction) : Location{});
}

Error checkVariableSizes(const Module& module, const JobContext& job) {
  uint64_t total = 0;
  for (const GlobalVariable& variable : module.globals()) {
    if (!variable.hasInitializer() || isa<UndefValue>(variable.getInitializer()) ||
        (variable.getInitializer()->isNullValue() && !variable.isConstant())) {
      continue;
    }
    const uint64_t size = module.getDataLayout().getTypeAllocSize(variable.getValueType());
    total = SaturatingAdd(total, size);
    if (total > job.limits.output_bytes()) {
      return outputTooLarge(job.limits, "with the " + formatBytes(size) + " of variable " +
                                            quoted(variable) + ", the output");
    }
  }
  return Error::success();
}

// HIP's headers declare some of the libraries' pointers as integers, which travel the same way.
bool passAlike(const FunctionType& call, const FunctionType& callee, const DataLayout& layout) {
  return call.isVarArg() == callee.isVarArg() &&
         std::ranges::equal(call.subtypes(), callee.subtypes(), [&](Type* a, Type* b) {
           return a == b ||
                  (a->isIntOrPtrTy() && b->isIntOrPtrTy() && a->isPointerTy() != b->isPointerTy() &&
                   layout.getTypeSizeInBits(a) == layout.getTypeSizeInBits(b));
         });
}

bool isImport(const GlobalValue& value) {
  const auto* variable = dyn_cast<GlobalVariable>(&value);
  return variable != nullptr && variable->hasAttribute(kImportAttribute);
}

// Whether anything is called, loaded or stored at this address or a constant offset from it.
bool isAccessed(const Value& address) {
  return any_of(address.uses(), [](const Use& use) {
    const User* user = use.getUser();
    if (const auto* call = dyn_cast<CallBase>(user)) return call->isCallee(&use);
    if (isa<GEPOperator, AddrSpaceCastOperator>(user)) return isAccessed(*user);
    return getLoadStorePointerOperand(user) == use.get() ||
           isa<AtomicRMWInst, AtomicCmpXchgInst>(user);
  });
}

std::string explainUndefined(StringRef name, const IrRules& rules) {
  std::string reason = rules.explainUndefined != nullptr ? rules.explainUndefined(name) : "";
  if (!reason.empty()) return reason;
  return "neither the module nor a device library defines it; --link adds a library of your own";
}

}  // namespace

Error checkInput(const Module& module, const Target& target, const JobContext& job) {
  for (const Function& function : module) PASSMILL_TRY(checkFunction(function, target));
  for (const GlobalValue& owner : module.global_values()) {
    // The lists of used symbols hold casts that are never executed.
    if (owner.getName().starts_with("llvm.")) continue;
    PASSMILL_TRY(forEachOperation(
        owner, [&](const User& operation) { return checkCast(operation, owner, target); }));
  }
  return checkVariableSizes(module, job);
}

Error checkCalls(const Module& module) {
  for (const Function& caller : module) {
    for (const Instruction& instruction : instructions(caller)) {
      const auto* call = dyn_cast<CallBase>(&instruction);
      const auto* callee =
          call != nullptr
              ? dyn_cast<Function>(call->getCalledOperand()->stripPointerCastsAndAliases())
              : nullptr;
      if (callee == nullptr) continue;
      const auto mismatch = [&](StringRef what, const std::string& used, const std::string& own) {
        return compileError("function " + quoted(caller) + " calls " + quoted(*callee) +
                                " with the " + what + " '" + used + "', but it has '" + own + "'",
                            locationOf(instruction));
      };
      // The optimizer leaves a call of a declaration alone.
      if (call->getCallingConv() != callee->getCallingConv() && !callee->isDeclaration()) {
        return mismatch("calling convention", conventionName(call->getCallingConv()),
                        conventionName(callee->getCallingConv()));
      }
      if (!passAlike(*call->getFunctionType(), *callee->getFunctionType(),
                     module.getDataLayout())) {
        return mismatch("signature", printed(*call->getFunctionType()),
                        printed(*callee->getFunctionType()));
      }
    }
  }
  return Error::success();
}

Error checkOptimized(Module& module, const Target& target) {
  for (GlobalValue& value : module.global_values()) {
    value.removeDeadConstantUsers();
    if (!value.isDeclaration() || value.use_empty() || value.getName().starts_with("llvm.") ||
        target.ir->isProvided(value) || isImport(value)) {
      continue;
    }
    if (value.hasExternalWeakLinkage() && !isAccessed(value)) {
      value.replaceAllUsesWith(Constant::getNullValue(value.getType()));
      continue;
    }
    const Usage usage = firstUsage(value);
    return compileError("undefined symbol " + quoted(value) + ", used by " + usage.owner + ": " +
                            explainUndefined(value.getName(), *target.ir),
                        usage.location);
  }
  for (const Function& function : module) {
    if (!function.isDeclaration() && target.abi->isKernel(function) &&
        isa<UnreachableInst>(function.front().front())) {
      return compileError("kernel " + quoted(function) +
                          " has undefined behaviour on every path, so no code is left of it");
    }
  }
  return Error::success();
}

}  // namespace passmill::compiler
