// ptxas records the time and the size of each source file that PTX names, unless the PTX gives
// them. On the service it sees no file, so the launcher says what it would have found here:
//
//   .file 1 "/src/a.cu"   ▸   .file 1 "/src/a.cu", 1767225600, 4211
//
// The cubin is the same either way, and the text now stands for all that goes into it.
#pragma once

#include <string>
#include <string_view>

namespace passmill::launcher {

struct StampedPtx {
  std::string text;
  // If not, only the PTX as it was gives that cubin.
  bool usable = true;
  // Then the PTX as it was gives it only in the user's folder.
  bool has_relative_path = false;
};

StampedPtx stampSources(std::string_view ptx);

}  // namespace passmill::launcher
