// What each of LLVM's back ends gets right, and what is done about the rest.
#pragma once

#include "compiler/llvm/math/operation.h"

namespace passmill::compiler::math {

struct Target {
  enum class Family : uint8_t { kAmd, kNvidia, kOpenCl, kVulkan };

  Target(const llvm::Triple& triple, llvm::StringRef name);

  [[nodiscard]] bool isSpirv() const {
    return family == Family::kOpenCl || family == Family::kVulkan;
  }

  Family family;
  // 9 for gfx942, and 90 for sm_90.
  unsigned generation = 0;
};

enum class Treatment : uint8_t {
  kLeave,
  // A call of the device library.
  kLibrary,
  // The same operation on float, for half and bfloat.
  kThroughFloat,
  // Simpler operations.
  kExpand,
  // A function of shader_functions.h.
  kShaderFunction,
  kRefuse,
};

// InstCombine makes invalid IR of such a call, if its operands are shuffles.
bool returnsTwoVectors(const Operation& operation);

Treatment treatmentOf(const Operation& operation, const Target& target);

}  // namespace passmill::compiler::math
