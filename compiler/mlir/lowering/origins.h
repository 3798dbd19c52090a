#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Remembers which operation stood at each location, to blame it for what it has become.
class Origins {
 public:
  Origins(Operation* root, StringRef target);

  // Reports that the operation cannot be compiled for the target.
  InFlightDiagnostic refuse(Operation* op) const { return refuse(op->getLoc(), op->getName()); }

  // MLIR's verifier, for IR that our own lowering made.
  LogicalResult verify(Operation* root) const;

  // Only LLVM and assemblers know which of a vendor's operations a chip has, and only linking knows
  // whether a function is defined. This lets those operations and calls keep their name and line in
  // LLVM IR, for blame.h. No others do, since a part with lines in it misses the cache when they
  // move.
  void keepThoseThatMayFail(gpu::GPUModuleOp kernels) const;

 private:
  InFlightDiagnostic refuse(mlir::Location location, std::optional<OperationName> present) const;

  StringRef target_;
  // Nothing where several operations shared the location.
  DenseMap<mlir::Location, std::optional<OperationName>> names_;
  DenseMap<mlir::Location, OperationName> may_fail_;
};

}  // namespace passmill::compiler::portable
