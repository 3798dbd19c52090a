#pragma once

#include "compiler/mlir/buffer_layout.h"

namespace passmill::compiler::portable {

// A view of `base` as `type`, with an index for each of that type's unknowns.
Value viewAs(Builder& builder, Value base, MemRefType type, ValueRange unknowns);

}  // namespace passmill::compiler::portable
