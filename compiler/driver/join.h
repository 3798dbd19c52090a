#pragma once

#include "compiler/driver/stages.h"

namespace passmill::compiler {

// The last job of a split module, which makes one output of the parts' results.
llvm::Expected<Output> joinParts(const worker::StepInput& parts, const StageContext& context);

}  // namespace passmill::compiler
