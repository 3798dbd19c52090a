#include "compiler/mlir/lowering/noalias.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include "compiler/mlir/analysis/accesses.h"
#include "compiler/mlir/kernel_module.h"

namespace passmill::compiler::portable {
namespace {

constexpr StringLiteral kNoalias = "llvm.noalias";

// Whether it is a noalias argument of the host, which the kernel can reach in no other way.
bool isPassedAlone(Value buffer, gpu::LaunchFuncOp launch) {
  const auto argument = dyn_cast<BlockArgument>(buffer);
  auto host = dyn_cast<func::FuncOp>(buffer.getParentBlock()->getParentOp());
  return isa<MemRefType>(buffer.getType()) && argument && host &&
         argument.getOwner()->isEntryBlock() &&
         host.getArgAttr(argument.getArgNumber(), kNoalias) && !launch.getAsyncToken() &&
         llvm::count(launch.getKernelOperands(), buffer) == 1 &&
         llvm::all_of(buffer.getUsers(), llvm::IsaPred<gpu::LaunchFuncOp, memref::DimOp>);
}

void inheritNoalias(ModuleOp module) {
  llvm::MapVector<gpu::GPUFuncOp, llvm::BitVector> promised;
  module.walk([&](gpu::LaunchFuncOp launch) {
    const gpu::GPUFuncOp kernel = kernelOf(launch);
    if (!kernel) return;
    llvm::BitVector& positions =
        promised.try_emplace(kernel, launch.getNumKernelOperands(), true).first->second;
    for (const auto [position, operand] : llvm::enumerate(launch.getKernelOperands())) {
      if (!isPassedAlone(operand, launch)) positions.reset(position);
    }
  });
  for (auto& [kernel, positions] : promised) {
    for (const unsigned position : positions.set_bits())
      kernel.setArgAttr(position, kNoalias, UnitAttr::get(module.getContext()));
  }
}

bool isOrderedAccess(Operation* op) {
  return llvm::TypeSwitch<Operation*, bool>(op)
      .Case<LLVM::LoadOp, LLVM::StoreOp>([](auto access) {
        return access.getVolatile_() || access.getOrdering() != LLVM::AtomicOrdering::not_atomic;
      })
      .Default(false);
}

// Until then, the kernel before this one may still be writing the buffers.
bool waitsForAnotherKernel(Operation* op) {
  return op->getName().getStringRef().contains("griddepcontrol");
}

// Whether it may order accesses between threads, or wait for asynchronous ones.
bool maySynchronize(Operation* op) {
  const StringRef name = op->getName().getStringRef();
  constexpr std::array kWords = {"atomic",  "barrier", "call_intrinsic",
                                 "cmpxchg", "fence",   "inline_"};
  auto function = dyn_cast<FunctionOpInterface>(op);
  return llvm::any_of(kWords, [&](StringRef word) { return name.contains(word); }) ||
         isListedIn(op, &VendorDialect::other_barriers) ||
         isListedIn(op, &VendorDialect::asynchronous) || isOrderedAccess(op) ||
         (function && function.isExternal());
}

// In it, or in a function that it calls.
bool mayRun(gpu::GPUFuncOp kernel, function_ref<bool(Operation*)> wanted) {
  SetVector<Operation*> functions;
  functions.insert(kernel);
  bool found = false;
  for (size_t next = 0; next < functions.size(); ++next) {
    functions[next]->walk([&](Operation* op) {
      found |= wanted(op);
      auto call = dyn_cast<CallOpInterface>(op);
      if (Operation* callee = call ? call.resolveCallable() : nullptr) functions.insert(callee);
    });
  }
  return found;
}

}  // namespace

void settleNoalias(ModuleOp module, const VendorFacts& vendor) {
  inheritNoalias(module);
  if (!vendor.has_pointers) return;
  module.walk([](gpu::GPUFuncOp kernel) {
    if (!kernel.isKernel() || !kernel.getArgAttrsAttr()) return;
    const bool overlaps = mayRun(kernel, waitsForAnotherKernel);
    if (!overlaps && !mayRun(kernel, maySynchronize)) return;
    // Moving the accesses is harmless if they are all reads, since no thread changes the buffer.
    for (const unsigned position : llvm::seq<unsigned>(kernel.getArgumentTypes().size())) {
      const bool only_read =
          kernel.getArgAttr(position, "llvm.readonly") || isOnlyRead(kernel.getArgument(position));
      if (overlaps || !only_read) kernel.removeArgAttr(position, kNoalias);
    }
  });
}

}  // namespace passmill::compiler::portable
