// NVIDIA's assembler, which turns PTX into a cubin.
#pragma once

#include <llvm/ADT/StringSet.h>
#include <llvm/Support/Error.h>

#include <string>
#include <utility>
#include <vector>

#include "compiler/driver/context/job_context.h"

namespace passmill::compiler {

class Ptxas {
 public:
  Ptxas() = default;
  explicit Ptxas(std::string path) : path_(std::move(path)) {}

  // Asks the program what it supports. It is not usable before, nor after a failure.
  void probe();

  [[nodiscard]] bool usable() const { return !chips_.empty(); }
  [[nodiscard]] const std::string& path() const { return path_; }
  // Such as "13.0", or why it is not usable.
  [[nodiscard]] const std::string& status() const { return status_; }
  [[nodiscard]] bool supports(llvm::StringRef chip) const { return chips_.contains(chip); }
  // The newest PTX that it reads: 88 for 8.8.
  [[nodiscard]] unsigned ptxVersion() const { return ptx_version_; }
  [[nodiscard]] bool canUseThreads() const { return can_use_threads_; }

  // Returns the cubin. Adds ptxas's warnings to the result and completes its kernels.
  llvm::Expected<std::string> assemble(llvm::StringRef ptx, std::vector<std::string> flags,
                                       const JobContext& job) const;

 private:
  std::string path_;
  std::string status_ = "not found";
  llvm::StringSet<> chips_;
  unsigned ptx_version_ = 0;
  bool can_use_threads_ = false;
};

}  // namespace passmill::compiler
