// Clang's container for the code objects of several chips. Its numbers are 64 bits, little-endian:
//
//   "__CLANG_OFFLOAD_BUNDLE__" count (offset size length id)* contents, each at a multiple of 4096
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace passmill {

struct OffloadEntry {
  // Such as "hipv4-amdgcn-amd-amdhsa--gfx942".
  std::string id;
  std::string_view contents;
};

std::string packOffloadBundle(std::span<const OffloadEntry> entries);

// Empty unless packing them would give these very bytes. The contents point into `bundle`.
std::vector<OffloadEntry> unpackOffloadBundle(std::string_view bundle);

}  // namespace passmill
