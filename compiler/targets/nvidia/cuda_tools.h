// What the CUDA toolkit supplies: ptxas and libdevice.
#pragma once

#include "compiler/llvm/device_libraries.h"
#include "compiler/targets/nvidia/ptxas.h"
#include "compiler/tools/tool_files.h"

namespace passmill::compiler::nvidia {

inline constexpr llvm::StringLiteral kInstallAdvice =
    "install the CUDA toolkit, or conda-forge's cuda-nvcc-tools and cuda-nvvm-tools (scripts/setup "
    "does that where micromamba exists), or give the daemon --cuda-path";
// The back-end option that answers one of libdevice's questions.
inline constexpr llvm::StringLiteral kReflectOption = "nvvm-reflect-add";

class CudaTools {
 public:
  explicit CudaTools(ToolFiles& files);

  // Empty if the machine lacks it.
  [[nodiscard]] const std::string& ptxasPath() const { return ptxas_path_; }
  [[nodiscard]] const std::string& libdevicePath() const { return libdevice_path_; }
  [[nodiscard]] bool hasLibdevice() const;

  // The first call runs the program, to ask what it supports.
  Ptxas& ptxas();
  void rest() {
    if (ptxas_) ptxas_->endSpare();
  }

  // Defines what the module needs of libdevice.
  llvm::Error linkLibdevice(llvm::Module& module, const v1::Options& options);

 private:
  std::string ptxas_path_;
  std::string libdevice_path_;
  std::optional<Ptxas> ptxas_;
  DeviceLibraries bitcode_;
};

// Whether the request or the module says how exact libdevice's square root must be.
struct SqrtChoice {
  SqrtChoice(const llvm::Module& module, const v1::Options& options);

  bool requested;
  std::optional<bool> stated;
};

}  // namespace passmill::compiler::nvidia
