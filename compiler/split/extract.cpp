// A part's bytes are its cache key, so they must not show where it came from. Bitcode numbers
// types, metadata and attributes by first use. What remains is taken out here: the file's name, the
// names of structures, comdats and private symbols, the numbers that make internal names unique,
// and offsets into the source file.
#include "compiler/split/extract.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "compiler/llvm/part_symbols.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

// Metadata may mention a global that the part does not use.
class NullForStrangers final : public ValueMaterializer {
 public:
  Value* materialize(Value* value) override {
    return isa<GlobalValue>(value) ? Constant::getNullValue(value->getType()) : nullptr;
  }
};

// Whether the global has the same name in the output as from the whole module.
bool keepsName(const GlobalValue& value, const Part& part) {
  if (!value.hasLocalLinkage()) return true;
  return value.hasName() && part.members.lookup(&value) != Share::kCopy;
}

StringRef withoutNumbers(StringRef name) {
  while (name.contains('.') && all_of(name.rsplit('.').second, isDigit))
    name = name.rsplit('.').first;
  return name;
}

// An internal function keeps the stem of its name, for diagnostics and profilers.
std::string canonicalName(const GlobalValue& value, const Part& part, const Module& target) {
  if (keepsName(value, part)) return value.getName().str();
  StringRef stem = withoutNumbers(value.getName());
  if (value.hasPrivateLinkage() || stem.empty()) stem = "private";
  // The name must also stay clear of symbols that are added to the part after it.
  const GlobalValue* rival = value.getParent()->getNamedValue(stem);
  const bool free = target.getNamedValue(stem) == nullptr && (!rival || !keepsName(*rival, part));
  return free ? stem.str() : (stem + ".part." + Twine(target.size() + target.global_size())).str();
}

// Copies of a constant find each other by its name. Front ends number their strings, so those are
// named after their contents instead.
void nameConstants(Module& module) {
  for (GlobalVariable& variable : module.globals()) {
    const StringRef name = variable.getName();
    const bool numbered = variable.hasPrivateLinkage() && variable.hasGlobalUnnamedAddr() &&
                          (name.starts_with(".") || withoutNumbers(name) != name);
    // To a linker, what follows "@" is a version.
    const bool unfit = name.empty() || (variable.hasLocalLinkage() && name.contains('@'));
    if (!variable.isConstant() || !variable.hasInitializer() || !(numbered || unfit)) continue;
    if (const auto* data = dyn_cast<ConstantDataSequential>(variable.getInitializer())) {
      variable.setName(nameAfter(*data));
    } else if (unfit || name.starts_with(".")) {
      variable.setName("data");
    }
  }
}

GlobalValue::LinkageTypes linkageOf(const GlobalValue& value, Share share) {
  if (share == Share::kImported) {
    const auto& variable = cast<GlobalVariable>(value);
    return variable.isConstant() && variable.hasDefinitiveInitializer()
               ? GlobalValue::AvailableExternallyLinkage
               : GlobalValue::ExternalLinkage;
  }
  // It may have no use in this part.
  if (share == Share::kExported && value.hasLinkOnceLinkage())
    return GlobalValue::getWeakLinkage(value.hasLinkOnceODRLinkage());
  if (share != Share::kCopy || value.isDeclaration() || value.isDiscardableIfUnused())
    return value.getLinkage();
  return isa<Function>(value) ? GlobalValue::InternalLinkage : GlobalValue::LinkOnceODRLinkage;
}

// Creates the symbol, without its body or its initializer.
GlobalObject* declare(const GlobalValue& value, const Part& part, Module& target) {
  const std::string name = canonicalName(value, part, target);
  if (const auto* function = dyn_cast<Function>(&value)) {
    Function* copy = Function::Create(function->getFunctionType(), GlobalValue::ExternalLinkage,
                                      function->getAddressSpace(), name, &target);
    copy->copyAttributesFrom(function);
    return copy;
  }
  const auto& variable = cast<GlobalVariable>(value);
  auto* copy = new GlobalVariable(target, variable.getValueType(), variable.isConstant(),
                                  GlobalValue::ExternalLinkage, nullptr, name, nullptr,
                                  variable.getThreadLocalMode(), variable.getAddressSpace());
  copy->copyAttributesFrom(&variable);
  if (part.members.lookup(&value) == Share::kImported) copy->addAttribute(kImportAttribute);
  return copy;
}

void copyBody(const Function& from, Function& to, ValueToValueMapTy& map) {
  for (const auto [own, copied] : zip(from.args(), to.args())) {
    copied.setName(own.getName());
    map[&own] = &copied;
  }
  SmallVector<ReturnInst*> returns;
  NullForStrangers strangers;
  CloneFunctionInto(&to, &from, map, CloneFunctionChangeType::ClonedModule, returns, "", nullptr,
                    nullptr, &strangers);
}

// Gives the same bytes as a copy, in a fraction of the time.
void moveBody(Function& from, Function& to, ValueToValueMapTy& map) {
  to.stealArgumentListFrom(from);
  to.splice(to.end(), &from);
  to.copyMetadata(&from, 0);
  NullForStrangers strangers;
  RemapFunction(to, map, RF_IgnoreMissingLocals, nullptr, &strangers);
}

void define(const GlobalValue& value, const Part& part, ValueToValueMapTy& map) {
  NullForStrangers strangers;
  auto* copy = cast<GlobalObject>(map[&value]);
  const Share share = part.members.lookup(&value);
  const GlobalValue::LinkageTypes linkage = linkageOf(value, share);
  if (const auto* function = dyn_cast<Function>(&value); function && !function->isDeclaration()) {
    auto* body = cast<Function>(copy);
    if (part.kernels.contains(function)) {
      moveBody(const_cast<Function&>(*function), *body, map);
    } else {
      copyBody(*function, *body, map);
    }
    const unsigned offsets = body->getContext().getMDKindID("srcloc");
    for (Instruction& instruction : instructions(*body)) instruction.setMetadata(offsets, nullptr);
  } else if (const auto* variable = dyn_cast<GlobalVariable>(&value)) {
    const bool imported = share == Share::kImported;
    if (variable->hasInitializer() && (!imported || linkage != GlobalValue::ExternalLinkage)) {
      cast<GlobalVariable>(copy)->setInitializer(MapValue(variable->getInitializer(), map));
    }
    SmallVector<std::pair<unsigned, MDNode*>> attachments;
    if (!imported) variable->getAllMetadata(attachments);
    for (const auto& [kind, node] : attachments) {
      copy->addMetadata(kind, *MapMetadata(node, map, RF_None, nullptr, &strangers));
    }
  }
  copy->setLinkage(linkage);
  if (share == Share::kMergedCopy) {
    makeMergeable(*cast<GlobalVariable>(copy));
  } else if (share != Share::kCopy && copy->isDiscardableIfUnused() && keepsName(value, part)) {
    markNameAsKept(*copy);
  }
}

// Module::debug_compile_units skips those that only track locations.
SmallVector<DICompileUnit*> compileUnitsOf(const Module& module) {
  SmallVector<DICompileUnit*> units;
  if (NamedMDNode* list = module.getNamedMetadata("llvm.dbg.cu")) {
    for (MDNode* unit : list->operands()) units.push_back(cast<DICompileUnit>(unit));
  }
  return units;
}

// Lists the compile units that the part's code and variables belong to.
void listCompileUnits(const Module& source, Module& part, ValueToValueMapTy& map) {
  SmallVector<Metadata*> variables;
  for (const GlobalVariable& variable : part.globals()) {
    SmallVector<DIGlobalVariableExpression*> described;
    variable.getDebugInfo(described);
    append_range(variables, described);
  }
  for (const DICompileUnit* unit : compileUnitsOf(source)) {
    if (!map.getMappedMD(unit) && variables.empty()) continue;
    auto* copy = cast<DICompileUnit>(MapMetadata(unit, map));
    if (!variables.empty())
      copy->replaceGlobalVariables(MDTuple::get(part.getContext(), variables));
    variables.clear();
    part.getOrInsertNamedMetadata("llvm.dbg.cu")->addOperand(copy);
  }
}

}  // namespace

PartWriter::PartWriter(Module& module) : module_(module) {
  for (StructType* type : module.getIdentifiedStructTypes()) type->setName("");
  nameConstants(module);
  // These lists describe the whole file. Through them, each part would hold all of its metadata.
  for (DICompileUnit* unit : compileUnitsOf(module)) {
    unit->replaceGlobalVariables(nullptr);
    unit->replaceImportedEntities(nullptr);
    unit->replaceRetainedTypes(nullptr);
    unit->replaceEnumTypes(nullptr);
    unit->replaceMacros(nullptr);
  }
  for (const bool compiler_used : {false, true}) {
    SmallVector<GlobalValue*> listed;
    collectUsedGlobalVariables(module, listed, compiler_used);
    (compiler_used ? compiler_used_ : used_).insert_range(listed);
  }
  for (NamedMDNode& list : module.named_metadata()) {
    if (list.getName() == "llvm.dbg.cu") continue;
    for (MDNode* node : list.operands()) {
      const GlobalValue* subject =
          node->getNumOperands() > 0
              ? mdconst::dyn_extract_or_null<GlobalValue>(node->getOperand(0))
              : nullptr;
      annotations_[subject].push_back({.list = &list, .node = node});
    }
  }
}

std::string PartWriter::write(const Part& part) {
  Module target("", module_.getContext());
  target.setTargetTriple(module_.getTargetTriple());
  target.setDataLayout(module_.getDataLayout());

  ValueToValueMapTy map;
  for (const GlobalValue* member : part.members.keys())
    map[member] = declare(*member, part, target);
  for (const GlobalValue* member : part.members.keys()) define(*member, part, map);
  listCompileUnits(module_, target, map);

  NullForStrangers strangers;
  const auto annotate = [&](const GlobalValue* subject) {
    const auto found = annotations_.find(subject);
    if (found == annotations_.end()) return;
    for (const Annotation& annotation : found->second) {
      target.getOrInsertNamedMetadata(annotation.list->getName())
          ->addOperand(MapMetadata(annotation.node, map, RF_None, nullptr, &strangers));
    }
  };
  annotate(nullptr);
  SmallVector<GlobalValue*> used;
  SmallVector<GlobalValue*> compiler_used;
  for (const auto& [member, share] : part.members) {
    annotate(member);
    if (share != Share::kOwned && share != Share::kExported) continue;
    if (used_.contains(member)) used.push_back(cast<GlobalValue>(map[member]));
    if (compiler_used_.contains(member)) compiler_used.push_back(cast<GlobalValue>(map[member]));
  }
  appendToUsed(target, used);
  appendToCompilerUsed(target, compiler_used);

  // Without the symbol table for linkers.
  SmallVector<char, 0> bitcode;
  BitcodeWriter writer(bitcode);
  writer.writeModule(target);
  writer.writeStrtab();
  return {bitcode.begin(), bitcode.end()};
}

std::string printPart(StringRef bitcode) {
  LLVMContext context;
  std::string text;
  raw_string_ostream(text) << *cantFail(parseBitcodeFile(MemoryBufferRef(bitcode, ""), context));
  return text;
}

void registerUsualNames(LLVMContext& context) {
  for (const StringRef kind :
       {"srcloc", "heapallocsite", "kernel_arg_addr_space", "kernel_arg_access_qual",
        "kernel_arg_type", "kernel_arg_base_type", "kernel_arg_type_qual", "kernel_arg_name",
        "reqd_work_group_size", "work_group_size_hint", "vec_type_hint",
        "amdgpu.no.fine.grained.memory", "amdgpu.no.remote.memory",
        "amdgpu.ignore.denormal.mode"}) {
    static_cast<void>(context.getMDKindID(kind));
  }
  for (const StringRef scope :
       {"agent", "agent-one-as", "workgroup", "workgroup-one-as", "wavefront", "wavefront-one-as",
        "cluster", "cluster-one-as", "singlethread-one-as", "one-as", "block", "device"}) {
    context.getOrInsertSyncScopeID(scope);
  }
}

}  // namespace passmill::compiler
