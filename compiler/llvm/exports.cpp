#include "compiler/llvm/exports.h"

#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>

namespace passmill::compiler {
namespace {

using namespace llvm;

void takePlaceOf(GlobalAlias& alias, GlobalObject& object) {
  object.takeName(&alias);
  object.setLinkage(alias.getLinkage());
  object.setDSOLocal(alias.isDSOLocal());
  object.setVisibility(alias.getVisibility());
  object.setUnnamedAddr(GlobalValue::UnnamedAddr::None);
  object.setComdat(nullptr);
}

Function& cloneKernel(Function& kernel) {
  ValueToValueMapTy map;
  return *CloneFunction(&kernel, map);
}

// A binary is complete, so nothing can replace an alias, and its uses are those of what it names.
void resolve(GlobalAlias& alias, const KernelAbi& abi) {
  auto* object = dyn_cast<GlobalObject>(alias.getAliasee()->stripPointerCastsAndAliases());
  if (object == nullptr || object->getAddressSpace() != alias.getAddressSpace()) return;
  alias.replaceAllUsesWith(object);
  auto* function = dyn_cast<Function>(object);
  const bool kernel = function != nullptr && abi.isKernel(*function);
  if (!alias.hasLocalLinkage()) {
    const bool nameless = object->hasPrivateLinkage() || (kernel && object->hasLocalLinkage());
    if (!nameless && !kernel) return;
    takePlaceOf(alias, nameless ? *object : cloneKernel(*function));
  }
  alias.eraseFromParent();
}

}  // namespace

void exportKernels(Module& module, const KernelAbi& abi) {
  for (GlobalAlias& alias : make_early_inc_range(module.aliases())) resolve(alias, abi);
  for (Function& function : module) {
    if (!abi.isKernel(function) || function.isDeclarationForLinker()) continue;
    if (!function.hasName()) function.setName("__unnamed_1");
    // This byte asks for no mangling, and would end up in a code object's metadata.
    if (function.getName().starts_with("\1")) function.setName(function.getName().substr(1).str());
    if (function.isDiscardableIfUnused()) function.setLinkage(GlobalValue::ExternalLinkage);
    if (function.hasHiddenVisibility()) function.setVisibility(GlobalValue::ProtectedVisibility);
  }
}

}  // namespace passmill::compiler
