#include "compiler/split/costs.h"

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "compiler/llvm/device_libraries.h"
#include "compiler/llvm/operations.h"
#include "compiler/split/code.h"

namespace passmill::compiler {
namespace {

using namespace llvm;
using partition::Graph;
using partition::Id;
using partition::Node;

// The inliner takes 500 to 800 instructions. To take a function for inlined when it is not would
// overrate each of its callers, and overlook its copies.
constexpr uint64_t kMaxInlinedSize = 500;
// This much of a constant takes as long to write and read as an instruction.
constexpr uint64_t kBytesForOneInstruction = 64;
constexpr uint64_t kBytesForOneMicrosecond = 12;
// To cut a set of functions out of the device libraries, of which OpenCL's is by far the largest.
constexpr uint64_t kOpeningWork = 10'000;
constexpr uint64_t kOpenClOpeningWork = 40'000;

// What the device libraries would bring into `module`. It has a context of its own, so that it
// leaves no trace in the module's.
std::unique_ptr<Module> librariesOf(const Module& module, CodeGenerator& generator,
                                    LLVMContext& context) {
  auto libraries = std::make_unique<Module>("libraries", context);
  libraries->setTargetTriple(module.getTargetTriple());
  libraries->setDataLayout(module.getDataLayout());
  SmallVector<GlobalValue*> wanted;
  for (const StringRef name : undefinedSymbols(module)) {
    if (module.getFunction(name) == nullptr) continue;
    wanted.push_back(Function::Create(FunctionType::get(Type::getVoidTy(context), false),
                                      GlobalValue::ExternalLinkage, name, *libraries));
  }
  appendToUsed(*libraries, wanted);
  // Whichever job compiles the calls will report it.
  consumeError(generator.linkLibrariesInto(*libraries));
  return libraries;
}

class CodeCosts {
 public:
  CodeCosts(ArrayRef<const GlobalObject*> values, Graph& graph) : values_(values), graph_(graph) {
    for (const auto [id, value] : enumerate(values)) ids_[value] = id;
  }

  // A library's definition takes the place of the module's declaration.
  void addLibraries(const Module& libraries, const Module& module, StringSaver& names) {
    const bool opencl = module.getNamedMetadata("opencl.ocl.version") != nullptr;
    for (const GlobalObject& object : libraries.global_objects()) {
      if (object.hasAppendingLinkage()) continue;
      const Function* own = module.getFunction(object.getName());
      const Id id = own != nullptr && own->isDeclaration() ? ids_.at(own) : graph_.size();
      if (id == graph_.size()) {
        graph_.emplace_back().name = names.save(object.getName());
        graph_.back().declared = true;
        values_.push_back(&object);
      } else if (!object.isDeclaration()) {
        const bool mangled = object.getName().starts_with("_Z");
        graph_[id].opening = opencl && mangled ? kOpenClOpeningWork : kOpeningWork;
      }
      ids_[values_[id] = &object] = id;
    }
    for (const GlobalObject& object : libraries.global_objects()) {
      if (object.hasAppendingLinkage()) continue;
      cantFail(forEachOperation(object, [&](const User& operation) {
        if (const auto used = ids_.find(&operation); used != ids_.end())
          graph_[ids_.at(&object)].implied.push_back(used->second);
        return Error::success();
      }));
    }
  }

  void estimate(const Module& module, const Compilation& compilation) {
    std::vector<partition::Code> codes(graph_.size());
    for (const auto [value, node, code] : zip_equal(values_, graph_, codes)) {
      if (value->isDeclaration()) continue;
      if (const auto* function = dyn_cast<Function>(value)) {
        code = readCode(*function, compilation.optimizes,
                        [&](const Function& callee) { return ids_.at(&callee); });
        code.closed |= node.declared;
        node.length = code.instructions;
      } else if (const auto* variable = cast<GlobalVariable>(value);
                 variable->isConstant() && !variable->getInitializer()->isNullValue()) {
        const uint64_t bytes = module.getDataLayout().getTypeAllocSize(variable->getValueType());
        node.length = bytes / kBytesForOneInstruction;
        node.work = bytes / kBytesForOneMicrosecond;
      }
      if (node.declared) node.length = 0;
    }
    estimateFunctions(graph_, codes, *compilation.target.split->prices, kMaxInlinedSize);
  }

 private:
  // By their places in the graph.
  std::vector<const GlobalObject*> values_;
  Graph& graph_;
  DenseMap<const User*, Id> ids_;
};

// Each part is a compile unit of its own, with every type that its debug information reaches.
class MetadataCosts {
 public:
  explicit MetadataCosts(Graph& graph) : graph_(graph) {}

  void add(const GlobalObject& object, Id owner) {
    addAttachments(object, owner);
    if (const auto* function = dyn_cast<Function>(&object)) {
      for (const Instruction& instruction : instructions(*function)) {
        addAttachments(instruction, owner);
        for (const DbgVariableRecord& record : filterDbgVars(instruction.getDbgRecordRange()))
          link(owner, *record.getRawVariable());
      }
    }
    finishPending();
  }

  // A part's unit lacks the lists that describe the whole file, so only the whole module has these.
  void addLists(const DICompileUnit& unit) {
    for (const Metadata* operand : unit.operands()) {
      if (const auto* list = dyn_cast_or_null<MDTuple>(operand)) idOf(*list);
    }
    finishPending();
  }

  [[nodiscard]] size_t files() const { return files_; }

 private:
  template <class Owner>
  void addAttachments(const Owner& holder, Id owner) {
    SmallVector<std::pair<unsigned, MDNode*>, 4> attachments;
    holder.getAllMetadata(attachments);
    for (const auto& [kind, node] : attachments) link(owner, *node);
  }

  void link(Id owner, const MDNode& node) {
    // Places go with instructions, and are as many in the parts as in the whole.
    const auto* place = dyn_cast<DILocation>(&node);
    imply(owner, idOf(place != nullptr ? *place->getScope() : node));
    // But the calls that they were inlined at lead to more functions and files.
    if (place != nullptr && place->getInlinedAt() != nullptr)
      imply(owner, idOf(*place->getInlinedAt()));
  }

  void imply(Id owner, Id id) {
    std::vector<Id>& implied = graph_[owner].implied;
    constexpr size_t kRecent = 8;
    if (!is_contained(ArrayRef(implied).take_back(kRecent), id)) implied.push_back(id);
  }

  Id idOf(const MDNode& metadata) {
    const auto [known, added] = ids_.try_emplace(&metadata, graph_.size());
    if (added) {
      graph_.emplace_back().declared = true;
      pending_.push_back(&metadata);
    }
    return known->second;
  }

  void finishPending() {
    while (!pending_.empty()) {
      const MDNode& metadata = *pending_.pop_back_val();
      const Id id = ids_.at(&metadata);
      describe(metadata, graph_[id]);
      files_ += isa<DIFile>(metadata) ? 1 : 0;
      for (const Metadata* operand : metadata.operands()) {
        const auto* next = dyn_cast_or_null<MDNode>(operand);
        if (next != nullptr && !(isa<DICompileUnit>(metadata) && isa<MDTuple>(next)))
          link(id, *next);
      }
    }
  }

  static void describe(const MDNode& metadata, Node& node) {
    constexpr uint64_t kTextOfAnInstruction = 128;
    node.length = 1;
    for (const Metadata* operand : metadata.operands()) {
      if (const auto* text = dyn_cast_or_null<MDString>(operand))
        node.length += text->getLength() / kTextOfAnInstruction;
    }
    if (!isa<DINode>(metadata)) return;
    // The linker merges the strings. A unit has headers in each section, and the abbreviations.
    constexpr uint64_t kEntryBytes = 14;
    constexpr uint64_t kEntryWork = 4;
    constexpr uint64_t kEntriesInAUnit = 50;
    const uint64_t entries = isa<DICompileUnit>(metadata) ? kEntriesInAUnit : 1;
    node.work = entries * kEntryWork;
    node.bytes = entries * kEntryBytes;
  }

  Graph& graph_;
  DenseMap<const MDNode*, Id> ids_;
  SmallVector<const MDNode*> pending_;
  size_t files_ = 0;
};

}  // namespace

size_t estimateCosts(ArrayRef<const GlobalObject*> values, const Compilation& compilation,
                     StringSaver& names, Graph& graph) {
  const Module& module = *values.front()->getParent();
  LLVMContext context;
  const std::unique_ptr<Module> libraries = librariesOf(module, compilation.generator, context);
  CodeCosts code(values, graph);
  code.addLibraries(*libraries, module, names);
  code.estimate(module, compilation);

  MetadataCosts metadata(graph);
  for (const auto [id, value] : enumerate(values)) metadata.add(*value, id);
  const size_t files = metadata.files();
  for (const DICompileUnit* unit : module.debug_compile_units()) metadata.addLists(*unit);
  return files;
}

}  // namespace passmill::compiler
