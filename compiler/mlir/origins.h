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

 private:
  InFlightDiagnostic refuse(Location location, std::optional<OperationName> present) const;

  StringRef target_;
  // Nothing where several operations shared the location.
  DenseMap<Location, std::optional<OperationName>> names_;
};

}  // namespace passmill::compiler::portable
