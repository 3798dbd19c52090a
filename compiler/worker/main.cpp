// passmill-worker: compiles one job at a time for the daemon that started it.
#include <fcntl.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/InitializePasses.h>
#include <llvm/PassRegistry.h>
#include <llvm/Support/ErrorHandling.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>

#include "compiler/driver/compilation.h"
#include "compiler/driver/toolchain.h"
#include "compiler/llvm/allowed_passes.h"
#include "compiler/worker/frame.h"
#include "compiler/worker/sandbox.h"
#include "support/files.h"
#include "support/text.h"
#include "support/unique_fd.h"

namespace passmill::compiler {
namespace {

constexpr rlim_t kStackBytes = rlim_t{64} << 20;

// For the handlers that LLVM calls instead of returning.
Compilation* running = nullptr;

bool send(const google::protobuf::Message& message) {
  return worker::writeFrame(worker::kSocketFd, message.SerializeAsString());
}

bool receive(google::protobuf::Message& message) {
  const std::optional<std::string> frame = worker::readFrame(worker::kSocketFd);
  return frame && message.ParseFromString(*frame);
}

[[noreturn]] void giveUp(v1::Outcome outcome, const char* reason) {
  if (Compilation* job = std::exchange(running, nullptr)) {
    send(job->abandon(outcome, reason));
  } else {
    std::fprintf(stderr, "%s\n", reason);
  }
  _exit(1);
}

void lowerLimit(int resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min(value, limit.rlim_max);
  setrlimit(resource, &limit);
}

void prepareProcess(const v1::Limits& limits) {
  lowerLimit(RLIMIT_CORE, 0);
  lowerLimit(RLIMIT_STACK, kStackBytes);
  // Scratch files hold PTX and objects, which are larger than the output that they become.
  lowerLimit(RLIMIT_FSIZE, (2 * limits.output_bytes()) + (rlim_t{1} << 20));
  // If the kernel runs out of memory, it should take a worker and not the daemon.
  const UniqueFd score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  writeAll(score.get(), "1000");

  llvm::install_fatal_error_handler(
      [](void*, const char* reason, bool) { giveUp(v1::OUTCOME_ERROR, reason); });
  llvm::install_bad_alloc_error_handler([](void*, const char*, bool) {
    giveUp(v1::OUTCOME_LIMIT, "the job asked for more memory than there is");
  });
  llvm::install_out_of_memory_new_handler();
}

void initializeLlvm() {
  for (const Vendor* vendor : vendors()) vendor->initialize();
  // The back end's timing rows take their names from the registry.
  llvm::PassRegistry& registry = *llvm::PassRegistry::getPassRegistry();
  llvm::initializeCore(registry);
  llvm::initializeCodeGen(registry);
  llvm::initializeScalarOpts(registry);
  llvm::initializeTransformUtils(registry);
  llvm::initializeVectorization(registry);
}

worker::Hello introduce(const Toolchain& toolchain, const std::string& sandbox_error) {
  worker::Hello hello;
  hello.set_sandbox_error(sandbox_error);
  v1::DescribeResponse& description = *hello.mutable_description();
  description.set_version(PASSMILL_VERSION);
  description.set_toolchain(toolchain.fingerprint);
  v1::Component& llvm = *description.add_components();
  llvm.set_name("LLVM");
  llvm.set_found(true);
  llvm.set_version(LLVM_VERSION_STRING);
  llvm.set_detail(LLVM_VERSION_STRING);
  for (const Vendor* vendor : vendors()) vendor->describe(toolchain, description);
  v1::Component& sandbox = *description.add_components();
  sandbox.set_name("sandbox");
  sandbox.set_found(sandbox_error.empty());
  sandbox.set_detail(sandbox_error.empty() ? "Landlock and seccomp" : sandbox_error);
  for (v1::Component& component : *description.mutable_components()) {
    component.set_detail(validUtf8(component.detail()));
  }
  describeLlvmPasses(description);
  describeMlirPasses(description);
  describeBackendOptions(description);
  return hello;
}

int serve() {
  // Had the daemon died before this line, the socket would be closed.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  void* page = mmap(nullptr, sizeof(worker::Breadcrumb), PROT_READ | PROT_WRITE, MAP_SHARED,
                    worker::kBreadcrumbFd, 0);
  worker::Setup setup;
  if (page == MAP_FAILED || !receive(setup)) {
    std::fputs("passmill-worker is started by passmilld, not by hand\n", stderr);
    return 2;
  }
  close(worker::kBreadcrumbFd);
  fcntl(worker::kSocketFd, F_SETFD, FD_CLOEXEC);
  auto& breadcrumb = *static_cast<worker::Breadcrumb*>(page);

  prepareProcess(setup.limits());
  setenv("TMPDIR", setup.scratch_folder().c_str(), 1);
  initializeLlvm();
  Toolchain toolchain(std::move(setup));
  std::vector<std::string> programs;
  if (!toolchain.ptxas.path().empty()) programs.push_back(toolchain.ptxas.path());
  const std::string sandbox_error =
      llvm::toString(enterSandbox(programs, toolchain.setup.scratch_folder()));
  toolchain.ptxas.probe();
  if (!send(introduce(toolchain, sandbox_error))) return 1;

  for (worker::Job job; receive(job);) {
    const std::optional<std::string> input = worker::readFrame(worker::kSocketFd);
    if (!input) break;
    Compilation compilation(job, toolchain, breadcrumb);
    running = &compilation;
    const worker::JobResult& reply = compilation.run(*input);
    running = nullptr;
    if (!send(reply)) break;
  }
  return 0;
}

}  // namespace
}  // namespace passmill::compiler

// The C library's abort sends a signal, which the sandbox forbids.
extern "C" void abort() noexcept {
  passmill::compiler::giveUp(passmill::v1::OUTCOME_CRASH, "the compiler crashed: it aborted");
}

int main() { _exit(passmill::compiler::serve()); }
