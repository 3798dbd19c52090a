// The vendors' programs and libraries, as a worker reads them when it starts. Everything that is
// read goes into the toolchain's fingerprint, and so into every cache key.
#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/BLAKE3.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace passmill::compiler {

class ToolFiles {
 public:
  // `paths` is what resolve::VendorFileSearch found.
  explicit ToolFiles(std::map<std::string, std::string> paths);

  // Empty if the machine lacks it.
  [[nodiscard]] std::string path(llvm::StringRef name) const;

  // Nothing, if the file is missing or unreadable.
  std::optional<std::string> read(llvm::StringRef name, const std::filesystem::path& file);
  // The path of a program that will be run from the disk. Empty if it is missing or unreadable.
  std::string useProgram(llvm::StringRef name);

  // A hash of this program, the C library, and the files that were read or used.
  [[nodiscard]] std::string fingerprint();

 private:
  void addToHash(llvm::StringRef name, llvm::StringRef contents);

  std::map<std::string, std::string> paths_;
  llvm::BLAKE3 hash_;
};

}  // namespace passmill::compiler
