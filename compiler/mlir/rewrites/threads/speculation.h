// Code that leaves its branch or loop also runs where the program would have skipped it, perhaps
// because a step or a divisor is 0. These change nothing where it would have run.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

// A loop's step, or 1 in place of 0.
Value nonZero(Builder& builder, Value number);

// Makes `op`, if it divides, divide by 1 in place of 0.
void avoidDivisionByZero(Operation* op);

}  // namespace passmill::compiler::portable
