#include "compiler/tools/subprocess.h"

#include <unistd.h>

#include "compiler/tools/memory_file.h"
#include "support/files.h"

namespace passmill::compiler {

llvm::Expected<ToolRun> runTool(std::vector<std::string> arguments, std::atomic<int>& running_pid) {
  auto log = MemoryFile::create();
  if (!log) return log.takeError();
  const ProcessSpec spec{.arguments = std::move(arguments),
                         .descriptors = {{STDOUT_FILENO, log->fd()}, {STDERR_FILENO, log->fd()}},
                         .stop_with_thread = true};
  Process tool = Process::start(spec);
  if (!tool) {
    return llvm::createStringError("cannot run " + spec.arguments.front() + ": " + lastError());
  }
  running_pid = tool.id();
  ToolRun run;
  run.status = tool.wait();
  running_pid = 0;
  if (llvm::Error error = log->read().moveInto(run.log)) return error;
  return run;
}

}  // namespace passmill::compiler
