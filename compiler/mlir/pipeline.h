#pragma once

#include "compiler/job_context.h"
#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Runs passes in mlir-opt's syntax on a module, with a timing row for each. Errors are diagnostics.
// With `from_request`, every pass must be on the allow-list, and the module is verified after each.
LogicalResult runPipeline(ModuleOp module, StringRef pipeline, const JobContext& job,
                          bool from_request = false);

// Makes the passes known to pipelines.
void registerPasses();

}  // namespace passmill::compiler::portable
