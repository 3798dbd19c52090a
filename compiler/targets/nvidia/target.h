// The constant facts of NVIDIA's chips.
#pragma once

#include <memory>

#include "compiler/targets/target.h"

namespace llvm {
class MCSubtargetInfo;
}

namespace passmill::compiler::nvidia {

inline constexpr unsigned kMaxBlockSize = 1024;
// The back-end option for 32-bit pointers into workgroup, constant and private memory.
inline constexpr llvm::StringLiteral kShortPointersOption = "nvptx-short-ptr";

std::optional<Target> findTarget(llvm::StringRef name, const v1::Options& options);
std::string targetNamedBy(const llvm::Module& module);

// It lists the chips and the PTX versions that LLVM knows.
std::unique_ptr<llvm::MCSubtargetInfo> subtargetInfo();

// More than line tables. ptxas does not optimize such code, and its parts cannot be joined.
bool hasFullDebugInfo(const llvm::Module& module);

}  // namespace passmill::compiler::nvidia
