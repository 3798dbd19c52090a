#include "compiler/tools/subprocess.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "compiler/tools/memory_file.h"
#include "support/files.h"

namespace passmill::compiler {

llvm::Expected<ToolRun> runTool(std::vector<std::string> arguments, std::atomic<int>& running_pid) {
  auto log = MemoryFile::create();
  if (!log) return log.takeError();
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  const pid_t parent = getpid();

  // posix_spawn cannot set the death signal, and fork would copy LLVM's page tables.
  volatile int exec_error = 0;
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        dup2(log->fd(), STDOUT_FILENO) >= 0 && dup2(log->fd(), STDERR_FILENO) >= 0) {
      execve(argv[0], argv.data(), environ);
    }
    exec_error = errno;
    _exit(127);
  }
  if (child < 0) exec_error = errno;

  ToolRun run;
  if (child > 0) {
    running_pid = child;
    TEMP_FAILURE_RETRY(waitpid(child, &run.status, 0));
    running_pid = 0;
  }
  if (exec_error != 0) {
    errno = exec_error;
    return llvm::createStringError("cannot run " + arguments.front() + ": " + lastError());
  }
  if (llvm::Error error = log->read().moveInto(run.log)) return error;
  return run;
}

}  // namespace passmill::compiler
