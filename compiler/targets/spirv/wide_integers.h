#pragma once

#include <llvm/IR/Function.h>

namespace passmill::compiler::khronos {

// Computes in pairs of 64-bit words the integers of up to 128 bits that are made from narrower ones
// and end as narrower ones. The optimizer makes such a detour of the upper half of a product, or of
// a sum in closed form, and SPIR-V has no such integers. What this cannot follow stays as it is.
void splitWideIntegers(llvm::Function& function);

}  // namespace passmill::compiler::khronos
