#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/IR/GlobalObject.h>
#include <llvm/Support/StringSaver.h>

#include "compiler/targets/backend.h"
#include "partition/graph.h"

namespace passmill::compiler {

// What a module is compiled with.
struct Compilation {
  const Target& target;
  CodeGenerator& generator;
  // False if the optimizer will neither inline nor unroll of its own accord.
  bool optimizes;
};

// Fills in what each node costs. `values` has the module's global for each. It adds nodes for what
// parts would repeat besides: the device libraries' code, whose names go into `names`, and
// metadata. Returns the number of source files that the debug information names.
size_t estimateCosts(llvm::ArrayRef<const llvm::GlobalObject*> values,
                     const Compilation& compilation, llvm::StringSaver& names,
                     partition::Graph& graph);

}  // namespace passmill::compiler
