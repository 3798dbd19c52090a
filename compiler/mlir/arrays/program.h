// A function as a list of nests, and back.
#pragma once

#include "compiler/mlir/arrays/kernels/writer.h"
#include "compiler/mlir/arrays/reading/values.h"

namespace passmill::compiler::portable::arrays {

class Program {
 public:
  // The function is one block, with no linalg or affine loops left. Its sizes and assertions are
  // restated in terms of its arguments, and nothing else of it changes.
  Program(func::FuncOp function, const Machine& machine);

  Graph& graph() { return graph_; }
  std::vector<Step>& steps() { return steps_; }

  // Replaces each nest by a launch.
  void writeKernels(bool disjoint);

 private:
  void restateSizes();
  void learnFromAssertions();
  void learnSizes();
  void readSteps();
  DenseSet<Operation*> pin(SmallVector<Operation*> opaque);
  void provideBuffers(Host& host, ArrayRef<Nest> nests);

  func::FuncOp function_;
  const Machine& machine_;
  Graph graph_;
  Values values_;
  std::vector<Step> steps_;
  // What the nests were read from.
  SmallVector<Operation*> replaced_;
};

}  // namespace passmill::compiler::portable::arrays
