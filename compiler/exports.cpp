#include "compiler/exports.h"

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
void resolve(GlobalAlias& alias, const Backend& backend) {
  alias.replaceUsesWithIf(alias.getAliasee(), [](const Use& use) {
    // What keeps the alias alive must go on doing so.
    return none_of(use.getUser()->users(), [](const User* user) {
      return isa<GlobalVariable>(user) && user->getName().starts_with("llvm.");
    });
  });
  auto* object = dyn_cast<GlobalObject>(alias.getAliasee()->stripPointerCastsAndAliases());
  if (object == nullptr || alias.hasLocalLinkage() ||
      object->getAddressSpace() != alias.getAddressSpace()) {
    return;
  }
  auto* function = dyn_cast<Function>(object);
  const bool kernel = function != nullptr && backend.isKernel(*function);
  if (object->hasPrivateLinkage() || (kernel && object->hasLocalLinkage())) {
    takePlaceOf(alias, *object);
  } else if (kernel) {
    object = &cloneKernel(*function);
    takePlaceOf(alias, *object);
  } else {
    return;
  }
  alias.replaceAllUsesWith(object);
  alias.eraseFromParent();
}

}  // namespace

void exportKernels(Module& module, const Backend& backend) {
  for (GlobalAlias& alias : make_early_inc_range(module.aliases())) resolve(alias, backend);
  for (Function& function : module) {
    if (!backend.isKernel(function) || function.isDeclarationForLinker()) continue;
    if (function.isDiscardableIfUnused()) function.setLinkage(GlobalValue::ExternalLinkage);
    if (function.hasHiddenVisibility()) function.setVisibility(GlobalValue::ProtectedVisibility);
  }
}

}  // namespace passmill::compiler
