// Dividing the IR text that any Clang wrote for a GPU into parts for that same Clang, and joining
// what its back end makes of them. It needs no LLVM.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace passmill::partition {

struct IrPart {
  // It depends on the part's own code alone: not on the source's path, on places in the source, on
  // the other parts or on their numbering. Debug information keeps its paths and lines.
  std::string text;
  // Its first kernel. Empty if it has none, or is the whole module.
  std::string name;
  // A guess at the work, by which to compare the parts.
  uint64_t cost = 0;
};

// `ir` is from `clang -cc1 -emit-llvm -disable-llvm-passes`, with the device libraries linked in.
// A module that cannot be divided safely, or is not worth it, is one part.
std::vector<IrPart> cutIr(std::string_view ir);

// Each of these takes what the back end wrote for two or more parts, in their order.

// One PTX text, for one run of ptxas.
absl::StatusOr<std::string> joinPtx(std::span<const std::string> parts);
// Changes AMD objects so that lld, given all of them in this order, makes one sound code object.
absl::Status prepareForLink(std::span<std::string> objects);

}  // namespace passmill::partition
