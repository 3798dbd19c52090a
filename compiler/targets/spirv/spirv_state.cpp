// LLVM 22's SPIR-V back end has static variables that outlast a module, and no call that resets
// them. A process for each module would double the time of a small compile. Instead, each variable
// is made harmless through LLVM's public interfaces:
//
// 1. The labels of blocks, by the address of their MachineFunction and their number. A function at
//    the address of an earlier one would get that one's labels. So no address is used twice.
// 2. The numbers of the scopes "subgroup", "workgroup" and "device" in the first context that had
//    an atomic. A context numbers scopes as it meets them, so a later module's "device" could be
//    taken for "subgroup". So every context meets them in the same order.
// 3. The names in !opencl.used.extensions, which all later modules would list too. Clang writes
//    none. A module that has some is the last one of its process.
// 4. Fast-math defaults, by the address of their function. They are empty without the extension
//    SPV_KHR_float_controls2, which a request cannot turn on.
//
// The first costs about a kilobyte for each function, until the worker is replaced for its size.
// With another LLVM, read SPIRVModuleAnalysis::setBaseInfo again, and the list of writable symbols
// that nm prints for libLLVMSPIRVCodeGen.a.
#include "compiler/targets/spirv/spirv_state.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/MachineModuleInfo.h>
#include <llvm/CodeGen/StackProtector.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/RegisterTargetPassConfigCallback.h>

namespace passmill::compiler {
namespace {

using namespace llvm;

// Memory for a MachineFunction, at an address that this function has not returned before.
void* allocateAtNewAddress() {
  static_assert(alignof(MachineFunction) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__);
  // Never destroyed, so that a leak checker still finds the blocks that are held back.
  static auto& used = *new DenseSet<void*>;
  while (true) {
    // A block at a used address is never freed, so the allocator does not offer it again.
    void* block = ::operator new(sizeof(MachineFunction));
    if (used.insert(block).second) return block;
  }
}

// Makes each function's MachineFunction, which the first machine pass would otherwise do.
class PlaceMachineFunctions : public FunctionPass {
 public:
  PlaceMachineFunctions() : FunctionPass(id) {}

  [[nodiscard]] StringRef getPassName() const override { return "place-machine-functions"; }

  void getAnalysisUsage(AnalysisUsage& usage) const override {
    usage.addRequired<MachineModuleInfoWrapperPass>();
    usage.setPreservesAll();
  }

  bool runOnFunction(Function& function) override {
    // These get no code.
    if (function.hasAvailableExternallyLinkage()) return false;
    MachineModuleInfo& owner = getAnalysis<MachineModuleInfoWrapperPass>().getMMI();
    const TargetMachine& machine = owner.getTarget();
    const TargetSubtargetInfo& subtarget = *machine.getSubtargetImpl(function);
    std::unique_ptr<MachineFunction> made(new (allocateAtNewAddress()) MachineFunction(
        function, machine, subtarget, owner.getContext(), count_++));
    made->initTargetMachineFunctionInfo(subtarget);
    machine.registerMachineRegisterInfoCallback(*made);
    owner.insertFunction(function, std::move(made));
    return false;
  }

 private:
  static inline char id;
  unsigned count_ = 0;
};

}  // namespace

void isolateSpirvBackend(LLVMContext& context) {
  // Earlier passes replace functions. The stack protector is the last one to change the IR.
  static const RegisterTargetPassConfigCallback placement(
      [](TargetMachine& machine, PassManagerBase& /*passes*/, TargetPassConfig* pipeline) {
        if (machine.getTargetTriple().isSPIRV())
          pipeline->insertPass(&StackProtector::ID, new PlaceMachineFunctions);
      });
  for (const char* scope : {"subgroup", "workgroup", "device"})
    context.getOrInsertSyncScopeID(scope);
}

bool taintsSpirvBackend(const Module& module) {
  const NamedMDNode* lists = module.getNamedMetadata("opencl.used.extensions");
  return lists != nullptr &&
         any_of(lists->operands(), [](const MDNode* list) { return list->getNumOperands() > 0; });
}

}  // namespace passmill::compiler
