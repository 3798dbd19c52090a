// Cutting a function into kernels that run one after another.
#pragma once

#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/rewrites/numbers/words.h"

namespace passmill::compiler::portable {

// Every kernel takes the function's arguments, its allocations and one scratch buffer of words. A
// value that follows from the arguments alone is computed by each kernel that needs it. Any other
// passes from kernel to kernel through the scratch buffer.
class KernelSequence {
 public:
  KernelSequence(func::FuncOp host, unsigned index_bits);

  // Whether the host keeps this operation of its body, so that it belongs to no kernel.
  [[nodiscard]] bool staysOnHost(Operation* op) const { return on_host_.contains(op); }
  // Whether a launch plan can state the value.
  [[nodiscard]] bool isPlannable(Value value) const;
  // Builds at the end of the host.
  Builder& launcher() { return launcher_; }

  // Starts a kernel and launches it. The rest is about that kernel.
  Builder& begin(StringRef suffix, Value blocks, int64_t threads);
  // From the host's values to the kernel's.
  IRMapping& values() { return values_; }
  // Makes a value of the host available from the insertion point on.
  Value bring(Value value);
  // The same for all that the operations use and do not define.
  void bringInputs(ArrayRef<Operation*> ops);
  // Saves, for later kernels, those results of the operations that others use.
  LogicalResult saveOutputs(ArrayRef<Operation*> ops);

  // Room for `count` records, each of values of these types.
  struct Records {
    int64_t first;
    int64_t words;
    SmallVector<Type> types;
  };
  int64_t wordsOf(TypeRange types);
  Records reserve(TypeRange types, int64_t count);
  void store(const Records& records, Value index, ValueRange values);
  SmallVector<Value> load(const Records& records, Value index);

  // Ends the last kernel, and erases from the host all that the kernels do.
  void finish();

 private:
  Value address(const Records& records, Value index, int64_t word);

  func::FuncOp host_;
  unsigned index_bits_;
  Words words_;
  Builder launcher_;
  Builder builder_;
  SmallVector<Operation*> original_;
  DenseSet<Operation*> on_host_;
  SmallVector<Value> operands_;
  SmallVector<std::pair<gpu::GPUFuncOp, gpu::LaunchFuncOp>> kernels_;
  IRMapping values_;
  Value scratch_;
  int64_t scratch_words_ = 0;
  DenseMap<Value, Records> saved_;
};

}  // namespace passmill::compiler::portable
