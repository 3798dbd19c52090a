#pragma once

#include <sys/mman.h>

#include <memory>

namespace passmill::compiler {

// Maps zeroed memory that asks for transparent huge pages. Null if there is no room. It allocates
// nothing, so it can run before the allocator starts.
inline void* mapHugePages(size_t bytes, size_t alignment) {
  size_t room = bytes + alignment;
  void* start = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  std::align(alignment, bytes, start, room);
  madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

}  // namespace passmill::compiler
