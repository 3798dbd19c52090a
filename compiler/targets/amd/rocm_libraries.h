// The ROCm device libraries: ocml, ockl and opencl, and the control libraries that set their modes.
#pragma once

#include "compiler/llvm/device_libraries.h"
#include "compiler/tools/tool_files.h"

namespace passmill::compiler::amd {

inline constexpr llvm::StringLiteral kInstallAdvice =
    "install ROCm 6 or newer, or conda-forge's rocm-device-libs (scripts/setup does that where "
    "micromamba exists), or give the daemon --rocm-device-libs";

// The constants that the control libraries define start with this.
inline constexpr llvm::StringLiteral kControlPrefix = "__oclc_";

// Whether the name is one that only the libraries should define.
bool hasLibraryPrefix(llvm::StringRef name);

// What the libraries' code must know of the module that it joins.
struct LibraryVariant {
  llvm::StringRef chip;
  unsigned wave_size;
  unsigned code_object_version;
};

class RocmLibraries {
 public:
  explicit RocmLibraries(ToolFiles& files);

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] bool found() const { return bitcode_.has("ocml") && bitcode_.has("ockl"); }
  [[nodiscard]] bool supports(llvm::StringRef chip) const;

  // Defines what the module needs of them. Returns false if they have nothing to do with it.
  llvm::Expected<bool> link(llvm::Module& module, const LibraryVariant& variant);

 private:
  [[nodiscard]] llvm::Error check(const LibraryVariant& variant) const;

  std::string folder_;
  DeviceLibraries bitcode_;
};

// Library code branches on the control constants, and the arms for other chips do not compile for
// this one. The optimizer removes those arms; this does so when it has not run.
void foldControlConstants(llvm::Module& module);

}  // namespace passmill::compiler::amd
