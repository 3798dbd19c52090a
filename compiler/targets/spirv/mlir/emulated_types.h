// Scalar types that SPIR-V lacks. An integer of an odd width up to 64 is carried in an i32 or an
// i64, whose other bits are zero, and a bf16 or a small float as the integer of its width.
#pragma once

#include "compiler/mlir/dialects.h"

namespace passmill::compiler::portable {

inline constexpr unsigned kSpirvIndexBits = 32;

// Whether some Vulkan device has the type. An index counts.
bool isSpirvScalar(Type type);

bool isEmulated(Type type);

// The i32 or i64 to compute with an integer in.
Type workingType(Type integer);

// Gives each value of an emulated type the type that carries it. Such values must only be moved,
// cast and combined bit by bit, and be in no buffer or vector.
void replaceEmulatedTypes(Operation* root);

}  // namespace passmill::compiler::portable
