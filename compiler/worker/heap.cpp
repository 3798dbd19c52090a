// Gives mimalloc an arena of transparent huge pages, which it uses first and never returns to the
// kernel. A job then finds its memory mapped already, and misses the TLB less. What a large job
// needs beyond the arena is ordinary memory, and is returned.
//
// mimalloc's own option for large pages is not used. It keeps all memory for good, and takes the
// machine's reserved huge pages, which do not count as resident and so would escape a job's limit.
#include <mimalloc.h>

#include "compiler/worker/huge_pages.h"

namespace passmill::compiler {
namespace {

constexpr size_t kArenaBytes = size_t{96} << 20;
// mimalloc divides an arena into segments, and needs each aligned to its size.
constexpr size_t kSegmentBytes = size_t{32} << 20;

void addArena() {
  void* start = mapHugePages(kArenaBytes, kSegmentBytes);
  if (start == nullptr) return;
  mi_manage_os_memory(start, kArenaBytes, /*is_committed=*/true, /*is_large=*/true,
                      /*is_zero=*/true, /*numa_node=*/-1);
}

// Before the constructors of shared libraries, which already allocate.
[[gnu::used, gnu::section(".preinit_array")]] void (*const kAtStart)() = addArena;

}  // namespace
}  // namespace passmill::compiler
