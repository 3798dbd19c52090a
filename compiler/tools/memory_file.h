#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Error.h>

#include <string>
#include <utility>

#include "support/unique_fd.h"

namespace passmill::compiler {

// An anonymous file for tools that want a path. Nobody else can open it, a full disk does not
// matter, and a crash leaves nothing behind.
class MemoryFile {
 public:
  static llvm::Expected<MemoryFile> create(llvm::StringRef contents = {});

  [[nodiscard]] int fd() const { return fd_.get(); }
  // Valid in this process and in its children.
  [[nodiscard]] std::string path() const;
  [[nodiscard]] llvm::Expected<std::string> read() const;

 private:
  explicit MemoryFile(UniqueFd fd) : fd_(std::move(fd)) {}

  UniqueFd fd_;
};

}  // namespace passmill::compiler
