// Every vendor's back end, loaded once for all of a worker's jobs.
#pragma once

#include <llvm/Support/Error.h>

#include <memory>
#include <string>
#include <vector>

#include "compiler/targets/vendor.h"
#include "compiler/tools/tool_files.h"

namespace passmill::compiler {

struct LoadedVendor {
  const Vendor* vendor;
  std::unique_ptr<Backend> backend;
};

class Backends {
 public:
  // Initializes LLVM, and reads all the files that a job will need.
  explicit Backends(ToolFiles files);

  // What the sandbox must let them run.
  [[nodiscard]] std::vector<std::string> programs() const;

  // The version, the fingerprint, the tools, and the targets, passes and options that a request may
  // name. It runs the vendors' programs, so a worker enters its sandbox first.
  [[nodiscard]] v1::DescribeResponse describe() const;

  [[nodiscard]] llvm::ArrayRef<LoadedVendor> all() const { return loaded_; }

 private:
  std::vector<LoadedVendor> loaded_;
  std::string fingerprint_;
};

}  // namespace passmill::compiler
