#include "compiler/split/isolate.h"

#include <llvm/IR/Module.h>

namespace passmill::compiler {
namespace {

using namespace llvm;

// Its value is the name, since what the optimizer derives from a global inherits its attributes.
constexpr StringLiteral kKeptNameAttribute = "passmill-name";

bool isCopy(const GlobalObject& object) {
  const auto* function = dyn_cast<Function>(&object);
  const Attribute kept = function != nullptr
                             ? function->getFnAttribute(kKeptNameAttribute)
                             : cast<GlobalVariable>(object).getAttribute(kKeptNameAttribute);
  return object.isDiscardableIfUnused() && !object.isDeclarationForLinker() &&
         !(kept.isValid() && kept.getValueAsString() == object.getName());
}

}  // namespace

void markNameAsKept(GlobalObject& object) {
  if (auto* function = dyn_cast<Function>(&object)) {
    function->addFnAttr(kKeptNameAttribute, object.getName());
  } else {
    cast<GlobalVariable>(object).addAttribute(kKeptNameAttribute, object.getName());
  }
}

void sealPart(Module& part) {
  for (GlobalVariable& variable : part.globals()) {
    if (!variable.hasAttribute(kImportAttribute)) continue;
    variable.setInitializer(nullptr);
    variable.setLinkage(GlobalValue::ExternalLinkage);
  }
  for (Function& function : part) {
    if (function.hasLinkOnceLinkage() && isCopy(function))
      function.setLinkage(GlobalValue::InternalLinkage);
  }
}

void renameCopies(Module& part, function_ref<std::string(StringRef)> rename) {
  for (GlobalObject& object : part.global_objects()) {
    if (isCopy(object)) object.setName(rename(object.getName()));
  }
}

}  // namespace passmill::compiler
