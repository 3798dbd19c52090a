#pragma once

#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {

// Runs passes in mlir-opt's syntax on a module, with a timing row for each. Errors are diagnostics.
// With `from_request`, every pass must be on the allow-list, and the module is verified after each.
LogicalResult runPipeline(ModuleOp module, StringRef pipeline, const JobContext& job,
                          bool from_request = false);

// What makes kernels of a module whose calls are inlined.
std::string defaultPipeline(ModuleOp module, const MlirTarget& target, bool optimize);

}  // namespace passmill::compiler::portable
