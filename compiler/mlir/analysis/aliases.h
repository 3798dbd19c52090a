// Which buffers may be the same memory.
//
// A root is where a buffer comes from: an argument, an allocation or a global. A view has the roots
// of its source. A choice is a buffer that control flow picks, such as the result of a select or
// what a loop carries, and has the roots of all that can reach it.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

SmallVector<Value> buffersIn(Operation* function);

// The buffer of which this is a view, or itself. That may be a choice.
Value rootOf(Value buffer);

// What a choice picks from. Empty for any other value.
SmallVector<Value> alternativesOf(Value buffer);

// All its roots. One that is not known, such as what a call returns, may stand for any other.
SmallVector<Value> rootsOf(Value buffer);

// Adds the roots that must be in one address space with these, because a choice in `function` whose
// type names a space may be either.
void addChosenAlike(Operation* function, DenseSet<Value>& roots);

// Whether the root is an argument of its function, which a kernel's own buffers are not.
bool isArgument(Value root);

// Whether it is an argument, an allocation or a global itself.
bool isKnownRoot(Value buffer);

enum class Overlap : uint8_t {
  kNever,
  // They are different arguments of the function, which its caller may let overlap.
  kIfArgumentsDo,
  kPossible,
};

// A null buffer may be any. The arguments in `apart` overlap no other.
Overlap overlapOf(Value a, Value b, const DenseSet<Value>& apart = {});

// Whether different indices are provably different elements.
bool hasDistinctElements(Value buffer);

}  // namespace passmill::compiler::portable
