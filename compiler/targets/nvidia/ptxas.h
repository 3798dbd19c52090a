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
  [[nodiscard]] bool canUseThreads() const { return can_use_threads_; }

  // It succeeds if ptxas exits, with whatever status.
  llvm::Expected<PtxasRunner::Run> run(llvm::StringRef ptx, std::vector<std::string> flags,
                                       const JobContext& job);
  void endSpare() { runner_.endSpare(); }

 private:
  std::string path_;
  std::string status_ = "not found";
  llvm::StringSet<> chips_;
  bool can_use_threads_ = false;
  PtxasRunner runner_;
};

// The newest PTX that the ptxas of a release reads: 88 for "12.9".
unsigned newestPtxOf(llvm::StringRef release);

// The release of the ptxas that the daemon runs for a resolved request. Empty if it is our own.
llvm::StringRef chosenRelease(const v1::Options& options);

// Whether a resolved request has the option of this name, which is given without its dashes.
bool hasPtxasOption(const v1::Options& options, llvm::StringRef name);

}  // namespace passmill::compiler::nvidia
