#include "support/large_strings.h"

#include <sys/mman.h>

#include <memory>

namespace passmill {

void reserveLarge(std::string& text, size_t bytes) {
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  text.reserve(bytes);
  void* start = text.data();
  if (std::align(kHugePageBytes, kHugePageBytes, start, bytes) != nullptr) {
    madvise(start, bytes - (bytes % kHugePageBytes), MADV_HUGEPAGE);
  }
}

}  // namespace passmill
