// Writes one kernel and its launch.
#pragma once

#include "compiler/mlir/arrays/evaluator.h"
#include "compiler/mlir/arrays/kernels/addresses.h"
#include "compiler/mlir/launch_limits.h"

namespace passmill::compiler::portable::arrays {

// What a kernel's shape depends on.
struct Machine {
  LaunchLimits limits;
  unsigned index_bits;
  // 0 if only the device knows.
  unsigned subgroup_size;
  // The most elements in a vector.
  int64_t widest_vector;
  // The most elements in a constant that is part of a kernel. The host passes a larger one.
  int64_t largest_table;
  // What any argument has. Vulkan counts it from the start of the binding.
  uint64_t least_alignment;
};

// The function that launches the kernels.
struct Host {
  Graph& graph;
  const Machine& machine;
  func::FuncOp function;
  // Its buffers do not overlap.
  bool disjoint;
  // Each buffer as one of rank 1.
  DenseMap<Buffer*, Value> flat = DenseMap<Buffer*, Value>();
  SmallVector<gpu::GPUFuncOp> kernels = {};
  // The modules of kernels that were not needed. The graph still knows their values by address.
  SmallVector<OwningOpRef<Operation*>> discarded = {};
};

// The kernel takes the nest's buffers, and then whatever scalars and sizes it turns out to use.
class KernelWriter final : public Evaluator {
 public:
  // The nest is flat. The grid and the block have one dimension.
  KernelWriter(Host& host, const Nest& nest, int64_t threads);

  Graph& graph() { return host_.graph; }
  [[nodiscard]] const Machine& machine() const { return host_.machine; }
  Builder& builder() { return builder_; }
  [[nodiscard]] gpu::GPUFuncOp kernel() const { return kernel_; }
  [[nodiscard]] int64_t threads() const { return threads_; }
  [[nodiscard]] Expr thread() const { return thread_; }

  // Computes it here, and returns what stands for the result.
  Expr now(Expr expr) { return graph().known(evaluate(expr)); }
  Exprs now(ArrayRef<Expr> exprs);
  Exprs known(ValueRange values);
  // Computes here what the roots would compute in each iteration over the axis, if that is
  // harmless.
  void hoist(ArrayRef<Expr> roots, Expr axis);

  // The grid has fewer blocks than `blocks` where it must, and then the body is in a loop.
  void forEachBlock(Expr blocks, function_ref<void(Expr block)> body);
  Exprs forEach(Expr first, Expr end, Expr step, ArrayRef<Expr> carried,
                function_ref<Exprs(Expr, ArrayRef<Expr>)> body);
  // A null condition is true.
  void when(Value condition, function_ref<void()> then, function_ref<void()> otherwise = nullptr);
  Value isLess(Expr a, Expr b);

  // A place on an axis that a thread is given, which may be past the end. Such a thread repeats the
  // last one's work, and leaves no result.
  struct Place {
    Expr index;
    // Null if it always holds.
    Value exists;
  };
  // For a group of `width` points from `index`, all of which exist or none. `fits` is a number by
  // whose multiples all threads stay below the size.
  Place clamp(Expr index, Expr size, int64_t fits, int64_t width = 1);

  // The roots at each point of the group that starts at `first`. Vectors are loaded here.
  SmallVector<Exprs> atGroup(ArrayRef<Expr> roots, const Groups& groups, Expr first,
                             const std::function<void(Substitution&)>& others);
  // The stores' addresses and values, from atGroup(Nest::roots()).
  void storeGroup(ArrayRef<Store> stores, const Groups& groups, ArrayRef<Exprs> points,
                  Value exists);

  // Workgroup memory.
  Value addShared(Type element, int64_t count);
  void storeShared(Expr value, Value buffer, Expr index);
  Expr loadShared(Value buffer, Expr index);
  void barrier() { gpu::BarrierOp::create(builder_); }
  // After the last load of workgroup memory that a loop around here would write again.
  void barrierIfRepeated();

  // `blocks` builds their number on the host. If an earlier kernel is the same, as in a model's
  // repeated layers, that one is launched, and this one goes.
  void launch(function_ref<Value(Builder&, Evaluator&)> blocks);
  void launch(Expr blocks);

 protected:
  Value build(Expr expr) override;

 private:
  Value addArgument(Value operand);
  Value viewOf(Buffer* buffer);
  [[nodiscard]] int64_t mostBlocks() const;

  Host& host_;
  int64_t threads_;
  Builder launcher_;
  Evaluator on_host_;
  Builder builder_;
  gpu::GPUFuncOp kernel_;
  Expr thread_;
  // All that its indices count is known to fit 32 bits.
  bool narrow_;
  SmallVector<Value> operands_;
  DenseMap<Buffer*, Value> views_;
};

}  // namespace passmill::compiler::portable::arrays
