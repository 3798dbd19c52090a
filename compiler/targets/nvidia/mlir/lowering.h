#pragma once

#include "compiler/mlir/lowering/to_llvm.h"

namespace passmill::compiler::portable {

extern const LlvmLowering kNvidiaLowering;

}  // namespace passmill::compiler::portable
