// BOLT's own -hugify asks for huge pages of the program's file, which most kernels do not give.
#include "compiler/worker/hot_code.h"

#include <llvm/Object/ObjectFile.h>
#include <sys/mman.h>

#include <cstring>
#include <span>

#include "compiler/worker/huge_pages.h"

namespace passmill::compiler {
namespace {

constexpr size_t kPageBytes = size_t{2} << 20;

// BOLT renames the linker's .text, and writes the hot code into a new one. That starts a huge page,
// and its last one is filled by the cold code that follows. The program has a fixed address.
std::span<char> hotPages() {
  const auto self = llvm::cantFail(llvm::object::ObjectFile::createObjectFile("/proc/self/exe"));
  bool tuned = false;
  std::span<char> text;
  for (const llvm::object::SectionRef& section : self.getBinary()->sections()) {
    const llvm::StringRef name = llvm::cantFail(section.getName());
    tuned |= name == ".bolt.org.text";
    if (name != ".text") continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    text = {reinterpret_cast<char*>(section.getAddress()),
            llvm::alignTo(section.getSize(), kPageBytes)};
  }
  return tuned ? text : std::span<char>();
}

}  // namespace

void moveHotCodeToHugePages() {
  const std::span<char> hot = hotPages();
  if (hot.empty()) return;
  const size_t bytes = hot.size();
  void* copy = mapHugePages(bytes, kPageBytes);
  if (copy == nullptr) return;
  std::memcpy(copy, hot.data(), bytes);
  // The old code goes and the copy takes its place in one step, so this may be running there.
  if (mprotect(copy, bytes, PROT_READ | PROT_EXEC) != 0 ||
      mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, hot.data()) == MAP_FAILED) {
    munmap(copy, bytes);
  }
}

}  // namespace passmill::compiler
