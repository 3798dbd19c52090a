#include "compiler/split/metadata_growth.h"

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

namespace passmill::compiler {
namespace {

using namespace llvm;

// Counts the nodes that some globals reach, each once. A long name counts as several.
class MetadataCount {
 public:
  // A part's compile unit has none of the lists that describe the whole file.
  explicit MetadataCount(bool enter_units) : enter_units_(enter_units) {}

  void add(const GlobalObject& object) {
    addAttachments(object);
    const auto* function = dyn_cast<Function>(&object);
    if (function == nullptr) return;
    for (const Instruction& instruction : instructions(*function)) {
      addAttachments(instruction);
      for (const DbgVariableRecord& record : filterDbgVars(instruction.getDbgRecordRange()))
        add(record.getRawVariable());
    }
  }

  [[nodiscard]] const DenseSet<const MDNode*>& nodes() const { return seen_; }
  [[nodiscard]] uint64_t total() const { return total_; }

 private:
  template <class Owner>
  void addAttachments(const Owner& owner) {
    SmallVector<std::pair<unsigned, MDNode*>, 4> attachments;
    owner.getAllMetadata(attachments);
    for (const auto& [kind, node] : attachments) add(node);
  }

  void add(const MDNode* root) {
    for (SmallVector<const MDNode*> pending = {root}; !pending.empty();) {
      const MDNode* node = pending.pop_back_val();
      if (!seen_.insert(node).second || (!enter_units_ && isa<DICompileUnit>(node))) continue;
      // Places go with instructions, which inlining copies in the whole module as well.
      if (!isa<DILocation>(node)) ++total_;
      for (const Metadata* operand : node->operands()) {
        if (const auto* next = dyn_cast_or_null<MDNode>(operand)) pending.push_back(next);
        const auto* text = dyn_cast_or_null<MDString>(operand);
        if (text != nullptr) total_ += text->getLength() / kBytesOfANode;
      }
    }
  }

  static constexpr uint64_t kBytesOfANode = 128;

  bool enter_units_;
  DenseSet<const MDNode*> seen_;
  uint64_t total_ = 0;
};

}  // namespace

bool multipliesMetadata(const Module& module, ArrayRef<Part> parts) {
  MetadataCount whole(/*enter_units=*/true);
  for (const GlobalObject& object : module.global_objects()) whole.add(object);

  // Half as much again, and what is small beside a part's own code.
  constexpr uint64_t kNodesForEachPart = 32;
  uint64_t allowed = whole.total() + (whole.total() / 2);
  for (const Part& part : parts) allowed += kNodesForEachPart + (part.cost / 4);

  // Joined ISA numbers the files anew, and a part has one byte for each such number.
  constexpr size_t kMaxFiles = 250;
  DenseSet<const MDNode*> files;
  uint64_t copied = 0;
  return any_of(parts, [&](const Part& part) {
    MetadataCount own(/*enter_units=*/false);
    for (const GlobalValue* member : part.members.keys()) own.add(*cast<GlobalObject>(member));
    copied += own.total();
    files.insert_range(make_filter_range(own.nodes(), IsaPred<DIFile>));
    return copied > allowed || files.size() > kMaxFiles;
  });
}

}  // namespace passmill::compiler
