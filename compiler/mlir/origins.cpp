#include "compiler/mlir/origins.h"

#include <mlir/IR/Verifier.h>

namespace passmill::compiler::portable {

Origins::Origins(Operation* root, StringRef target) : target_(target) {
  root->walk([&](Operation* op) {
    const auto [entry, added] = names_.try_emplace(op->getLoc(), op->getName());
    if (!added && entry->second != op->getName()) entry->second.reset();
  });
}

InFlightDiagnostic Origins::refuse(Location location, std::optional<OperationName> present) const {
  std::optional<OperationName> name = names_.lookup(location);
  if (!name) name = present;
  InFlightDiagnostic error = emitError(location);
  name ? error << "'" << *name << "' op" : error << "this";
  return std::move(error) << " cannot be compiled for " << target_;
}

LogicalResult Origins::verify(Operation* root) const {
  std::optional<Location> location;
  std::string reason;
  {
    const ScopedDiagnosticHandler first(root->getContext(), [&](Diagnostic& diagnostic) {
      if (location) return;
      location = diagnostic.getLocation();
      reason = diagnostic.str();
    });
    if (succeeded(mlir::verify(root))) return success();
  }
  return refuse(location.value_or(root->getLoc()), std::nullopt) << ": " << reason;
}

}  // namespace passmill::compiler::portable
