#include "compiler/worker/serve.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>

#include "compiler/worker/fatal_errors.h"
#include "compiler/worker/frame.h"
#include "compiler/worker/hot_code.h"
#include "compiler/worker/sandbox.h"
#include "support/process.h"
#include "support/text.h"

namespace passmill::compiler {
namespace {

bool send(const google::protobuf::Message& message) {
  return worker::writeFrame(worker::kSocketFd, message.SerializeAsString());
}

bool receive(google::protobuf::Message& message) {
  const std::optional<std::string> frame = worker::readFrame(worker::kSocketFd);
  return frame && message.ParseFromString(*frame);
}

bool receiveJob(worker::Job& job, const Backends& backends) {
  constexpr int kRestAfterMilliseconds = 5000;
  if (pollfd socket{worker::kSocketFd, POLLIN, 0}; poll(&socket, 1, kRestAfterMilliseconds) == 0) {
    for (const LoadedVendor& vendor : backends.all()) vendor.backend->rest();
  }
  return receive(job);
}

// Returns why it failed, if it did.
std::string enterSandbox(worker::SandboxKind kind, llvm::ArrayRef<std::string> programs,
                         const std::string& scratch_folder) {
  const std::vector<std::filesystem::path> paths(programs.begin(), programs.end());
  worker::Sandbox sandbox(kind, worker::Sandbox::For::kWorker, paths, scratch_folder);
  return sandbox.enter() && chdir("/") == 0 ? "" : validUtf8(sandbox.describeFailure());
}

}  // namespace

int serve(worker::SandboxKind sandbox) {
  // Had the daemon died before this line, the socket would be closed.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  void* page = mmap(nullptr, sizeof(worker::Breadcrumb), PROT_READ | PROT_WRITE, MAP_SHARED,
                    worker::kBreadcrumbFd, 0);
  worker::Setup setup;
  if (page == MAP_FAILED || !receive(setup)) {
    std::fputs("passmill-worker is started by passmilld; --help says how to run it by hand\n",
               stderr);
    return 2;
  }
  close(worker::kBreadcrumbFd);
  fcntl(worker::kSocketFd, F_SETFD, FD_CLOEXEC);
  auto& breadcrumb = *static_cast<worker::Breadcrumb*>(page);

  worker::setResourceLimit(RLIMIT_CORE, 0);
  worker::limitResources(setup.limits().output_bytes());
  worker::volunteerForOomKiller();
  moveHotCodeToHugePages();
  catchFatalErrors(OnAbort::kExit);
  setenv("TMPDIR", setup.scratch_folder().c_str(), 1);
  // For ptxas, which otherwise spends half of a short run on page faults.
  std::string tunables = std::string(kKeepFreedMemory) + ":glibc.malloc.hugetlb=1";
  putenv(tunables.data());
  const Backends backends(ToolFiles({setup.vendor_files().begin(), setup.vendor_files().end()}));
  worker::Hello hello;
  hello.set_sandbox_error(enterSandbox(sandbox, backends.programs(), setup.scratch_folder()));
  *hello.mutable_description() = backends.describe();
  if (!send(hello)) return 1;

  bool connected = true;
  for (worker::Job job; connected && receiveJob(job, backends);) {
    const std::optional<std::string> input = worker::readFrame(worker::kSocketFd);
    if (!input) break;
    Workspace workspace(job, setup.limits(), breadcrumb);
    runAndDeliver(*input, backends, workspace,
                  [&](const worker::JobResult& reply) { connected = send(reply); });
  }
  return 0;
}

}  // namespace passmill::compiler
