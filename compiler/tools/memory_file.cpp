#include "compiler/tools/memory_file.h"

#include <sys/mman.h>

#include "support/files.h"

namespace passmill::compiler {

llvm::Expected<MemoryFile> MemoryFile::create(llvm::StringRef contents) {
  UniqueFd fd(memfd_create("passmill", 0));
  if (!fd || !writeAll(fd.get(), contents)) {
    return llvm::createStringError("cannot write a scratch file: " + lastError());
  }
  return MemoryFile(std::move(fd));
}

std::string MemoryFile::path() const { return "/proc/self/fd/" + std::to_string(fd()); }

llvm::Expected<std::string> MemoryFile::read() const {
  std::string contents;
  if (lseek(fd(), 0, SEEK_SET) != 0 || !readAll(fd(), contents)) {
    return llvm::createStringError("cannot read a scratch file: " + lastError());
  }
  return contents;
}

}  // namespace passmill::compiler
