#include "compiler/targets/nvidia/ptxas.h"

#include <llvm/ADT/StringExtras.h>

#include <csignal>

#include "compiler/driver/context/diagnostics.h"
#include "support/cuda_roots.h"

namespace passmill::compiler::nvidia {

using namespace llvm;

// PTX 8.0 came with CUDA 12.0, and so on. CUDA 12.6 brought no new one.
unsigned newestPtxOf(StringRef release) {
  unsigned major = 0;
  unsigned minor = 0;
  if (release.split('.').first.getAsInteger(10, major) ||
      release.split('.').second.getAsInteger(10, minor)) {
    return 0;
  }
  return ((major - 4) * 10) + minor - (major == 12 && minor >= 6 ? 1 : 0);
}

StringRef chosenRelease(const v1::Options& options) {
  return StringRef(options.ptxas()).split(' ').first;
}

bool hasPtxasOption(const v1::Options& options, StringRef name) {
  return any_of(options.ptxas_options(),
                [&](StringRef word) { return word.ltrim('-').split('=').first == name; });
}

Ptxas::Ptxas(std::string path) : path_(std::move(path)) {
  if (path_.empty()) return;
  auto version = runTool({path_, "--version"});
  if (!version) {
    status_ = toString(version.takeError());
    return;
  }
  const std::string release = releaseOfPtxas(version->log);
  if (release.empty()) {
    status_ = path_ + " is not the ptxas of CUDA 11 or newer";
    return;
  }
  const std::string help = expectedToOptional(runTool({path_, "--help"})).value_or(ToolRun{}).log;
  for (const StringRef word : split(help, '\'')) {
    if (word.starts_with("sm_") && !word.contains(' ')) chips_.insert(word);
  }
  status_ = usable() ? release : path_ + " lists no targets";
  can_use_threads_ = StringRef(help).contains("--split-compile");
}

Expected<PtxasRunner::Run> Ptxas::run(StringRef ptx, std::vector<std::string> flags,
                                      const JobContext& job) {
  job.watch.start(Stage::kAssemble, "ptxas");
  flags.insert(flags.begin(), std::filesystem::absolute(path_));
  auto run = runner_.run(flags, ptx, job.watch.breadcrumb().child_pid);
  if (!run || run->status.signal == 0) return run;
  if (run->status.signal == SIGXFSZ) return outputTooLarge(job.limits);
  return toolDied("ptxas", run->status.signal);
}

}  // namespace passmill::compiler::nvidia
