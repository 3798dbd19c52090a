#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

#include <string>
#include <vector>

#include "compiler/split/partition.h"

namespace llvm {
class MDNode;
class NamedMDNode;
}  // namespace llvm

namespace passmill::compiler {

// Bitcode lists each kind of metadata and each synchronization scope that its context has met. If a
// new context meets those of the usual front ends first, the first use of one changes no other
// part.
void registerUsualNames(llvm::LLVMContext& context);

// Writes parts as bitcode that depends on their content alone. It takes from the module its
// kernels' code, and what tells it apart from others with the same kernels, so the module is of no
// other use afterwards.
class PartWriter {
 public:
  explicit PartWriter(llvm::Module& module);

  // Once for each part.
  [[nodiscard]] std::string write(const Part& part);

 private:
  struct Annotation {
    const llvm::NamedMDNode* list;
    llvm::MDNode* node;
  };

  llvm::Module& module_;
  llvm::DenseSet<const llvm::GlobalValue*> used_;
  llvm::DenseSet<const llvm::GlobalValue*> compiler_used_;
  // Entries of named metadata, by the global that they are about. Null for those about none.
  llvm::DenseMap<const llvm::GlobalValue*, std::vector<Annotation>> annotations_;
};

// What PartWriter wrote, as LLVM text.
std::string printPart(llvm::StringRef bitcode);

}  // namespace passmill::compiler
