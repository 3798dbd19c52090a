// The constant facts of AMD's chips.
#pragma once

#include "compiler/targets/target.h"

namespace passmill::compiler::amd {

inline constexpr unsigned kMaxBlockSize = 1024;

std::optional<Target> findTarget(llvm::StringRef name, const v1::Options& options);
std::string targetNamedBy(const llvm::Module& module);

// Such as "+wavefrontsize64".
llvm::SmallVector<llvm::StringRef> featuresOf(const llvm::Function& function);
// Whether it is one that a target's name can set, as in "gfx90a:xnack-".
bool isTargetIdFeature(llvm::StringRef feature);

}  // namespace passmill::compiler::amd
