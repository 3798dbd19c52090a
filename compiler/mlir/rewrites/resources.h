// Constants whose values are kept at the end of the file, as torch-mlir keeps a model's weights.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Makes ordinary dense constants of them, which are all that most of MLIR's lowerings can read.
LogicalResult inlineResources(ModuleOp module);

}  // namespace passmill::compiler::portable
