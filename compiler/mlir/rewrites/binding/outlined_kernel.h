#pragma once

#include "compiler/mlir/analysis/index_forms.h"
#include "compiler/mlir/rewrites/binding/launch_shape.h"

namespace passmill::compiler::portable {

// A kernel that is made of a function's body, and its launch, which takes that body's place.
class OutlinedKernel {
 public:
  // Moves the body. `shape` must outlive this.
  OutlinedKernel(func::FuncOp host, LaunchShape& shape, unsigned index_bits);

  [[nodiscard]] gpu::GPUFuncOp kernel() const { return kernel_; }

  // Computes the number of blocks on the host, and notes in the shape which loops fill the grid.
  // Fails if that number is not known before the launch.
  LogicalResult chooseGrid();

  // Has the host allocate it, and pass it as one more argument. Returns that argument.
  FailureOr<Value> makeScratch(memref::AllocOp allocation, IndexForms& forms);

  // Builds the launch, of the grid and the arguments so far.
  void launch();

 private:
  // Null if the value is not known before the launch.
  Value onHost(OpFoldResult value, IndexForms& forms);
  [[nodiscard]] bool isPlannable(Value value) const;
  // The blocks that a loop asks for, on the host. Null if that is not known before the launch.
  Value blocksFor(const MappedLoop::Dimension& dimension, IndexForms& forms);

  func::FuncOp host_;
  LaunchShape& shape_;
  unsigned index_bits_;
  gpu::GPUFuncOp kernel_;
  // Builds the host's side, before its return.
  Builder launcher_;
  IRMapping on_host_;
  SmallVector<Value> operands_;
  std::array<Value, 3> grid_;
};

}  // namespace passmill::compiler::portable
