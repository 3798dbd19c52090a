#pragma once

#include <llvm/Support/Error.h>

#include <atomic>
#include <string>
#include <utility>
#include <vector>

#include "compiler/tools/memory_file.h"
#include "support/process.h"

namespace passmill::compiler {

struct ToolRun {
  ProcessStatus status;
  // Standard output and standard error.
  std::string log;
};

// A program whose messages are kept. It dies if this process does. In the sandbox, which forbids
// signals, destroying this waits for it to end.
class RunningTool {
 public:
  static llvm::Expected<RunningTool> start(ProcessSpec spec);

  // `running_pid` holds its id meanwhile.
  llvm::Expected<ToolRun> wait(std::atomic<int>& running_pid);

 private:
  RunningTool(MemoryFile log, Process process)
      : log_(std::move(log)), process_(std::move(process)) {}

  MemoryFile log_;
  Process process_;
};

// Starts a program and waits for it.
llvm::Expected<ToolRun> runTool(std::vector<std::string> arguments);

}  // namespace passmill::compiler
