#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// Turns memref.copy into loops of loads and stores.
void expandCopies(Operation* root);

}  // namespace passmill::compiler::portable
