#pragma once

#include <llvm/ADT/StringRef.h>

#include <cstdint>

namespace passmill::compiler {

// What MLIR is lowered to.
struct MlirTarget {
  enum class Dialect : uint8_t { kRocdl, kNvvm, kSpirv };
  Dialect dialect;
  llvm::StringRef chip = {};
  // 0 if only the device knows.
  unsigned subgroup_size = 0;
};

}  // namespace passmill::compiler
