#include "compiler/tools/subprocess.h"

#include <unistd.h>

#include "support/files.h"

namespace passmill::compiler {

llvm::Expected<RunningTool> RunningTool::start(ProcessSpec spec) {
  auto log = MemoryFile::create();
  if (!log) return log.takeError();
  spec.descriptors[STDOUT_FILENO] = spec.descriptors[STDERR_FILENO] = log->fd();
  spec.stop_with_thread = true;
  Process process = Process::start(spec);
  if (!process) {
    return llvm::createStringError("cannot run " + spec.arguments.front() + ": " + lastError());
  }
  return RunningTool(std::move(*log), std::move(process));
}

llvm::Expected<ToolRun> RunningTool::wait(std::atomic<int>& running_pid) {
  running_pid = process_.id();
  ToolRun run;
  run.status = process_.wait();
  running_pid = 0;
  if (llvm::Error error = log_.read().moveInto(run.log)) return error;
  return run;
}

llvm::Expected<ToolRun> runTool(std::vector<std::string> arguments) {
  auto tool = RunningTool::start({.arguments = std::move(arguments)});
  if (!tool) return tool.takeError();
  std::atomic<int> pid;
  return tool->wait(pid);
}

}  // namespace passmill::compiler
