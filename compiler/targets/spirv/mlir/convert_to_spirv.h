#pragma once

#include "compiler/mlir/passes/passes.h"

namespace passmill::compiler::portable {

extern const OwnPass kConvertToSpirv;

}  // namespace passmill::compiler::portable
