#include "compiler/llvm/part_symbols.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/BLAKE3.h>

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

std::string nameAfter(const ConstantDataSequential& data) {
  return "data." + toHex(BLAKE3::hash<8>(arrayRefFromStringRef(data.getRawDataValues())));
}

// It becomes like a C++ inline constant, which the optimizer may read or drop, but not change.
void makeMergeable(GlobalVariable& constant) {
  if (constant.hasLocalLinkage()) {
    constant.setLinkage(GlobalValue::LinkOnceODRLinkage);
    constant.setVisibility(GlobalValue::HiddenVisibility);
    constant.addAttribute(kWasLocalAttribute);
    // The optimizer can no longer raise this for a wide load.
    constexpr Align kWidestLoad = Align::Constant<16>();
    const DataLayout& layout = constant.getDataLayout();
    if (isAligned(kWidestLoad, layout.getTypeAllocSize(constant.getValueType())))
      constant.setAlignment(std::max(layout.getPreferredAlign(&constant), kWidestLoad));
  }
  constant.setComdat(constant.getParent()->getOrInsertComdat(constant.getName()));
  markNameAsKept(constant);
}

void mergeLibraryTables(Module& part) {
  for (GlobalVariable& table : part.globals()) {
    if (!table.hasLocalLinkage() || !table.isConstant() || table.hasSection() || !isCopy(table))
      continue;
    if (const auto* data = dyn_cast<ConstantDataSequential>(table.getInitializer())) {
      table.setName("library." + nameAfter(*data) + "." + Twine(table.getAddressSpace()) + "." +
                    Twine(table.getAlign().valueOrOne().value()) + "b");
      makeMergeable(table);
    }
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
