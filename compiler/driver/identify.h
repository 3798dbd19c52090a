#pragma once

#include <llvm/Support/Error.h>

#include <string>

#include "compiler/driver/workspace.h"

namespace passmill::compiler {

// The target that a module names, for a request that gives none.
llvm::Expected<std::string> identifyTarget(const DecodedInput& input, Workspace& workspace);

}  // namespace passmill::compiler
