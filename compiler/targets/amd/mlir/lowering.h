#pragma once

#include "compiler/mlir/lowering/to_llvm.h"

namespace passmill::compiler::portable {

extern const LlvmLowering kAmdLowering;

}  // namespace passmill::compiler::portable
