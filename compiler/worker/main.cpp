// passmill-worker: compiles one job at a time for the daemon that started it, or runs one request
// by itself.
#include <unistd.h>

#include "compiler/worker/serve.h"
#include "compiler/worker/standalone.h"

namespace {

int run(int argc, char** argv) {
  namespace worker = passmill::worker;
  if (argc < 2) return passmill::compiler::serve(worker::SandboxKind::kLandlock);
  if (const std::string_view first = argv[1]; first.starts_with(worker::kSandboxArgument)) {
    const auto sandbox = worker::sandboxNamed(first.substr(worker::kSandboxArgument.size()));
    if (sandbox) return passmill::compiler::serve(*sandbox);
  }
  return passmill::compiler::runStandalone(argc, argv);
}

}  // namespace

// Nothing that LLVM's destructors would free matters any more.
int main(int argc, char** argv) { _exit(run(argc, argv)); }
