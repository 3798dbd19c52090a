#pragma once

#include <llvm/Support/Error.h>

#include <atomic>
#include <string>
#include <vector>

#include "support/process.h"

namespace passmill::compiler {

struct ToolRun {
  ProcessStatus status;
  // Standard output and standard error.
  std::string log;
};

// Runs a program and waits for it. It dies if this process does.
// `running_pid` holds its id meanwhile.
llvm::Expected<ToolRun> runTool(std::vector<std::string> arguments, std::atomic<int>& running_pid);

}  // namespace passmill::compiler
