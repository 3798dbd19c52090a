// How much an operation has to do, for warnings about code that leaves the device idle.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

inline constexpr int64_t kLargeForOneThread = 1 << 14;
inline constexpr int64_t kLargeForOneBlock = 1 << 18;

// The iterations of its innermost loops. A loop that may be long counts as large for one thread.
double workOf(Operation* op);

void warnIfLargeForOneThread(Operation* op);

}  // namespace passmill::compiler::portable
