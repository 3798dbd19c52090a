#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Which values of a kernel may differ between the threads of one block, or of one subgroup. A load
// from one address is taken to give them all the same, as it does where there is no race.
class Divergence {
 public:
  enum class Scope : uint8_t { kBlock, kSubgroup };

  explicit Divergence(Operation* kernel, Scope scope = Scope::kBlock);

  [[nodiscard]] bool isDivergent(Value value) const { return divergent_.contains(value); }
  // Whether some threads that reach `op` may run its regions when others do not, or more often.
  [[nodiscard]] bool branchesApart(Operation* op) const;
  // Whether every thread of the scope reaches `op` whenever one does.
  [[nodiscard]] bool isReachedByAll(Operation* op) const;

 private:
  void visit(Operation* op);
  [[nodiscard]] bool anyDivergent(ValueRange values) const;

  Scope scope_;
  DenseSet<Value> divergent_;
};

}  // namespace passmill::compiler::portable
