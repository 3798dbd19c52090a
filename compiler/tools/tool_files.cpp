#include "compiler/tools/tool_files.h"

#include <gnu/libc-version.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/BuildID.h>
#include <llvm/Object/ObjectFile.h>

#include "support/files.h"

namespace passmill::compiler {

ToolFiles::ToolFiles(std::map<std::string, std::string> paths) : paths_(std::move(paths)) {
  const auto self = llvm::cantFail(llvm::object::ObjectFile::createObjectFile("/proc/self/exe"));
  addToHash("worker", llvm::toStringRef(llvm::object::getBuildID(self.getBinary())));
  // LLVM folds calls of math functions with the C library's.
  addToHash("libc", gnu_get_libc_version());
}

std::string ToolFiles::path(llvm::StringRef name) const {
  const auto found = paths_.find(name.str());
  return found != paths_.end() ? found->second : "";
}

std::optional<std::string> ToolFiles::read(llvm::StringRef name,
                                           const std::filesystem::path& file) {
  std::optional<std::string> contents = readFile(file);
  if (contents) addToHash(name, *contents);
  return contents;
}

std::string ToolFiles::useProgram(llvm::StringRef name) {
  const auto program =
      llvm::MemoryBuffer::getFile(path(name), /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!program) return "";
  addToHash(name, (*program)->getBuffer());
  return path(name);
}

std::string ToolFiles::fingerprint() { return llvm::toHex(hash_.final<16>(), /*LowerCase=*/true); }

void ToolFiles::addToHash(llvm::StringRef name, llvm::StringRef contents) {
  hash_.update((name + ":" + llvm::Twine(contents.size()) + ":").str());
  hash_.update(contents);
}

}  // namespace passmill::compiler
