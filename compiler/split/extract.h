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

// Writes parts as LLVM text that depends on their content alone. It takes from the module what
// tells it apart from others with the same kernels, so the module is of no other use afterwards.
class PartWriter {
 public:
  explicit PartWriter(llvm::Module& module);

  [[nodiscard]] std::string write(const Part& part) const;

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

}  // namespace passmill::compiler
