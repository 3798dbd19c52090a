// NVIDIA's assembler, which turns PTX into a cubin.
#pragma once

#include <llvm/ADT/StringSet.h>
#include <llvm/Support/Error.h>

#include <string>
#include <vector>

#include "compiler/targets/backend.h"
#include "compiler/targets/nvidia/ptxas_runner.h"

namespace passmill::compiler::nvidia {

class Ptxas {
 public:
  // Runs the program, to ask what it supports. With an empty path, or after a failure, it is not
  // usable.
  explicit Ptxas(std::string path);

  [[nodiscard]] bool usable() const { return !chips_.empty(); }
  // Such as "13.0", or why it is not usable.
  [[nodiscard]] const std::string& status() const { return status_; }
  [[nodiscard]] bool supports(llvm::StringRef chip) const { return chips_.contains(chip); }
  // The newest PTX that it reads: 88 for 8.8.
  [[nodiscard]] unsigned ptxVersion() const { return ptx_version_; }
  [[nodiscard]] bool canUseThreads() const { return can_use_threads_; }

  // Returns the cubin and its kernels' resources, and reports ptxas's warnings.
  llvm::Expected<Binary> assemble(llvm::StringRef ptx, std::vector<std::string> flags,
                                  const JobContext& job);
  void endSpare() { runner_.endSpare(); }

 private:
  std::string path_;
  std::string status_ = "not found";
  llvm::StringSet<> chips_;
  unsigned ptx_version_ = 0;
  bool can_use_threads_ = false;
  PtxasRunner runner_;
};

// Whether a resolved request has the option of this name, which is given without its dashes.
bool hasPtxasOption(const v1::Options& options, llvm::StringRef name);

}  // namespace passmill::compiler::nvidia
