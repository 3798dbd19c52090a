// PTX as LLVM prints it, divided into what stands at its top level.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace passmill::partition {

struct PtxItem {
  enum class Kind : uint8_t { kHeader, kFile, kDeclaration, kVariable, kFunction, kOther };

  Kind kind = Kind::kOther;
  // Whole lines.
  std::string_view text;
  std::string_view name;
  bool is_kernel = false;
};

// Fails on sections of debug information, which cannot be joined.
absl::StatusOr<std::vector<PtxItem>> readPtx(std::string_view ptx);

// The name in the first line of a definition or a declaration.
std::string_view symbolIn(std::string_view line);

}  // namespace passmill::partition
