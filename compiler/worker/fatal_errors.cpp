#include "compiler/worker/fatal_errors.h"

#include <llvm/Support/ErrorHandling.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

namespace passmill::compiler {
namespace {

struct RunningJob {
  Workspace& workspace;
  llvm::function_ref<void(worker::JobResult)> deliver;
};

const RunningJob* running = nullptr;
OnAbort after_abort = OnAbort::kExit;

[[noreturn]] void giveUp(v1::Outcome outcome, const char* reason) {
  if (const RunningJob* job = std::exchange(running, nullptr)) {
    job->deliver(abandonJob(outcome, reason, job->workspace));
  } else {
    std::fprintf(stderr, "%s\n", reason);
  }
  if (outcome == v1::OUTCOME_CRASH && after_abort == OnAbort::kTrap) __builtin_trap();
  _exit(1);
}

}  // namespace

void catchFatalErrors(OnAbort on_abort) {
  after_abort = on_abort;
  llvm::install_fatal_error_handler(
      [](void*, const char* reason, bool) { giveUp(v1::OUTCOME_ERROR, reason); });
  llvm::install_bad_alloc_error_handler([](void*, const char*, bool) {
    giveUp(v1::OUTCOME_LIMIT, "the job asked for more memory than there is");
  });
  llvm::install_out_of_memory_new_handler();
}

void runAndDeliver(const std::string& input, const Backends& backends, Workspace& workspace,
                   llvm::function_ref<void(worker::JobResult)> deliver) {
  const RunningJob job{workspace, deliver};
  running = &job;
  worker::JobResult reply = runJob(input, backends, workspace);
  running = nullptr;
  deliver(std::move(reply));
}

}  // namespace passmill::compiler

// The C library's abort sends a signal, which the sandbox forbids.
extern "C" void abort() noexcept {
  passmill::compiler::giveUp(passmill::v1::OUTCOME_CRASH, "the compiler crashed: it aborted");
}
