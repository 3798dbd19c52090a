#include "compiler/llvm/device_libraries.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Transforms/IPO/Internalize.h>

#include <map>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/targets/target.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

constexpr size_t kMaxExtractBytes = size_t{8} << 20;

// Links what `module` needs, and internalizes what came in and is not to be kept.
Error linkNeeded(Module& module, std::unique_ptr<Module> library,
                 function_ref<bool(const GlobalValue&)> keep) {
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  const bool failed =
      Linker::linkModules(module, std::move(library), Linker::LinkOnlyNeeded,
                          [&](Module& linked, const StringSet<>& added) {
                            internalizeModule(linked, [&](const GlobalValue& value) {
                              return !added.contains(value.getName()) || keep(value);
                            });
                          });
  return failed ? compileError("cannot link a device library") : Error::success();
}

bool keepNothing(const GlobalValue& /*value*/) { return false; }

// A library's flags and versions say how it was built. They must not override the module's.
void dropNamedMetadata(Module& library) {
  for (NamedMDNode& node : make_early_inc_range(library.named_metadata())) {
    library.eraseNamedMetadata(&node);
  }
}

}  // namespace

std::vector<StringRef> undefinedSymbols(const Module& module) {
  std::vector<StringRef> names;
  for (const GlobalValue& value : module.global_values()) {
    if (value.isDeclaration() && !value.use_empty() && !value.getName().starts_with("llvm.")) {
      names.push_back(value.getName());
    }
  }
  sort(names);
  return names;
}

void DeviceLibraries::add(const std::string& name, std::string bitcode) {
  libraries_[name] = std::move(bitcode);
}

Expected<std::string> DeviceLibraries::makeExtract(const Module& module,
                                                   ArrayRef<std::string> names,
                                                   ArrayRef<StringRef> symbols) {
  LLVMContext context;
  Module extract("libraries", context);
  extract.setTargetTriple(module.getTargetTriple());
  extract.setDataLayout(module.getDataLayout());
  for (const StringRef symbol : symbols) {
    extract.getOrInsertFunction(symbol, Type::getVoidTy(context));
  }
  for (const std::string& name : names) {
    if (!has(name)) continue;
    auto library = getLazyBitcodeModule(MemoryBufferRef(libraries_[name], name), context);
    Error error = library ? (*library)->materializeMetadata() : library.takeError();
    if (error) {
      return compileError("cannot read the device library '" + name +
                          "': " + toString(std::move(error)));
    }
    dropNamedMetadata(**library);
    PASSMILL_TRY(linkNeeded(extract, std::move(*library), [](const GlobalValue&) { return true; }));
  }
  // The placeholders that no library replaced have the wrong type.
  for (Function& function : make_early_inc_range(extract)) {
    if (function.isDeclaration() && function.use_empty()) function.eraseFromParent();
  }
  std::string bitcode;
  raw_string_ostream out(bitcode);
  WriteBitcodeToFile(extract, out);
  return bitcode;
}

Expected<std::unique_ptr<Module>> DeviceLibraries::openExtract(const Module& module,
                                                               ArrayRef<std::string> names,
                                                               ArrayRef<StringRef> symbols) {
  const std::string key = module.getDataLayoutStr() + '\0' + join(names, " ") + '\0' +
                          join(symbols, StringRef("\0", 1));
  if (!extracts_.contains(key)) {
    std::string extract;
    PASSMILL_TRY(makeExtract(module, names, symbols).moveInto(extract));
    if (extract_bytes_ > kMaxExtractBytes) {
      extracts_.clear();
      extract_bytes_ = 0;
    }
    extract_bytes_ += key.size() + extract.size();
    extracts_[key] = std::move(extract);
  }
  return getLazyBitcodeModule(MemoryBufferRef(extracts_[key], "libraries"), module.getContext());
}

Error DeviceLibraries::link(Module& module, ArrayRef<std::string> names) {
  const std::vector<StringRef> symbols = undefinedSymbols(module);
  if (symbols.empty()) return Error::success();
  auto extract = openExtract(module, names, symbols);
  if (!extract) return extract.takeError();
  return linkNeeded(module, std::move(*extract), keepNothing);
}

Error DeviceLibraries::linkCopy(Module& module, ArrayRef<std::string> names,
                                ArrayRef<CallBase*> calls, function_ref<void(Module&)> adjust) {
  std::map<StringRef, std::vector<CallBase*>> by_symbol;
  for (CallBase* call : calls) by_symbol[call->getCalledOperand()->getName()].push_back(call);
  std::unique_ptr<Module> copy;
  PASSMILL_TRY(openExtract(module, names, to_vector(make_first_range(by_symbol))).moveInto(copy));
  PASSMILL_TRY(copy->materializeAll());
  if (adjust) adjust(*copy);

  // The copy must define nothing else that the module lacks. What the module defines wins.
  internalizeModule(*copy, [&](const GlobalValue& value) {
    const GlobalValue* own = module.getNamedValue(value.getName());
    return by_symbol.contains(value.getName()) ||
           (own != nullptr && !own->isDeclaration() && !own->hasLocalLinkage());
  });
  std::vector<std::pair<Function*, std::string>> redirected;
  for (const auto& [symbol, own_calls] : by_symbol) {
    Function* definition = copy->getFunction(symbol);
    if (definition == nullptr || definition->isDeclaration()) continue;
    Function* declared = module.getFunction(symbol);
    Function* stand_in =
        Function::Create(declared->getFunctionType(), GlobalValue::ExternalLinkage,
                         declared->getAddressSpace(), symbol + ".relaxed", &module);
    definition->setName(stand_in->getName());
    for (CallBase* call : own_calls) call->setCalledOperand(stand_in);
    redirected.emplace_back(declared, stand_in->getName());
  }
  PASSMILL_TRY(linkNeeded(module, std::move(copy), keepNothing));
  for (const auto& [declared, name] : redirected) {
    if (!declared->use_empty()) continue;
    module.getFunction(name)->takeName(declared);
    declared->eraseFromParent();
  }
  return Error::success();
}

Error linkUserLibrary(Module& module, std::unique_ptr<Module> library, const IrRules& rules) {
  return linkNeeded(module, std::move(library), [&](const GlobalValue& value) {
    return isa<GlobalVariable>(value) && !rules.isControl(value.getName());
  });
}

void dropUnusedResults(Module& module) {
  for (Function& callee : module) {
    for (User* user : make_early_inc_range(callee.users())) {
      auto* call = dyn_cast<CallInst>(user);
      if (call == nullptr || call->getCalledOperand() != &callee || !call->use_empty() ||
          call->getType() == callee.getReturnType() || callee.hasStructRetAttr() ||
          call->getFunctionType()->params() != callee.getFunctionType()->params()) {
        continue;
      }
      CallInst::Create(&callee, SmallVector<Value*>(call->args()), "", call->getIterator())
          ->setDebugLoc(call->getDebugLoc());
      call->eraseFromParent();
    }
  }
}

}  // namespace passmill::compiler
