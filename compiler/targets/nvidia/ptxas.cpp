#include "compiler/targets/nvidia/ptxas.h"

#include <llvm/ADT/StringExtras.h>

#include <csignal>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/llvm/kernel_table.h"
#include "compiler/targets/nvidia/chip.h"
#include "compiler/targets/nvidia/ptx_text.h"
#include "compiler/targets/nvidia/resolve/names.h"
#include "support/text.h"

namespace passmill::compiler::nvidia {
namespace {

using namespace llvm;

// PTX 8.0 came with CUDA 12.0, and so on. CUDA 12.6 brought no new one.
unsigned ptxVersionOf(unsigned major, unsigned minor) {
  return ((major - 4) * 10) + minor - (major == 12 && minor >= 6 ? 1 : 0);
}

// The number in front of `unit`, as in "24 registers". 0 if the line has none.
uint64_t numberBefore(StringRef line, StringRef unit) {
  uint64_t number = 0;
  const size_t end = line.find(unit);
  if (end != StringRef::npos)
    line.take_front(end).rtrim().rsplit(' ').second.getAsInteger(10, number);
  return number;
}

// Reads the resources that -v prints for each kernel.
KernelFacts readResources(StringRef log, const Chip& chip) {
  KernelFacts facts;
  v1::Kernel* kernel = nullptr;
  bool properties_are_kernels = false;
  StringRef name;
  for (const StringRef line : split(log, '\n')) {
    if (line.contains("Compiling entry function")) {
      name = line.split('\'').second.split('\'').first;
      kernel = &facts[name.str()];
    } else if (line.contains("Function properties for")) {
      properties_are_kernels = line.rsplit(' ').second == name;
    } else if (kernel != nullptr && line.contains("bytes stack frame") && properties_are_kernels) {
      kernel->set_scratch_bytes(numberBefore(line, "bytes stack frame"));
      kernel->set_spills(numberBefore(line, "bytes spill stores") / 4);
    } else if (kernel != nullptr && line.contains(": Used ")) {
      kernel->set_registers(numberBefore(line, "registers"));
      kernel->set_max_block_threads(chip.threadsThatFit(kernel->registers()));
      kernel->set_shared_bytes(numberBefore(line, "bytes smem"));
      kernel->set_scratch_bytes(
          std::max(kernel->scratch_bytes(), numberBefore(line, "bytes cumulative stack size")));
    }
  }
  return facts;
}

// The lines are "ptxas SEVERITY : TEXT" and "ptxas FILE, line N; SEVERITY : TEXT". The user has not
// seen the PTX, so a line number is replaced by the function and the line itself.
void reportProblems(StringRef log, StringRef ptx, Diagnostics& diagnostics) {
  for (const StringRef line : split(log, '\n')) {
    const auto [head, text] = line.split(" : ");
    const StringRef severity = head.rtrim().rsplit(' ').second;
    if (!is_contained({"error", "fatal", "warning"}, severity) || text.contains("aborted due to")) {
      continue;
    }
    std::string place;
    unsigned number = 0;
    if (!head.split(", line ").second.split(';').first.getAsInteger(10, number)) {
      place = describePtxLine(ptx, number);
    }
    diagnostics.report(severity == "warning" ? v1::SEVERITY_WARNING : v1::SEVERITY_ERROR,
                       "ptxas: " + text.trim() + place);
  }
}

}  // namespace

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
  const StringRef release = StringRef(version->log).split("release ").second.split(',').first;
  unsigned major = 0;
  unsigned minor = 0;
  if (release.split('.').first.getAsInteger(10, major) ||
      release.split('.').second.getAsInteger(10, minor) || major < 11) {
    status_ = path_ + " is not the ptxas of CUDA 11 or newer";
    return;
  }
  const std::string help = expectedToOptional(runTool({path_, "--help"})).value_or(ToolRun{}).log;
  for (const StringRef word : split(help, '\'')) {
    if (word.starts_with("sm_") && !word.contains(' ')) chips_.insert(word);
  }
  status_ = usable() ? release.str() : path_ + " lists no targets";
  ptx_version_ = ptxVersionOf(major, minor);
  can_use_threads_ = StringRef(help).contains("--split-compile");
}

Expected<Binary> Ptxas::assemble(StringRef ptx, std::vector<std::string> flags,
                                 const JobContext& job) {
  job.watch.start(Stage::kAssemble, "ptxas");
  flags.insert(flags.begin(), std::filesystem::absolute(path_));
  flags.insert(flags.end(), {"-v", "--gpu-name", job.target});
  auto run = runner_.run(flags, ptx, job.watch.breadcrumb().child_pid);
  if (!run) return run.takeError();

  if (run->status.signal != 0) {
    if (run->status.signal == SIGXFSZ) return outputTooLarge(job.limits);
    return toolDied("ptxas", run->status.signal);
  }
  job.watch.start(Stage::kValidate, "read-kernels");
  if (hasPtxasOption(job.options, resolve::kPtxasVerbose)) {
    job.diagnostics.setAssemblerLog(run->log);
  }
  reportProblems(run->log, ptx, job.diagnostics);
  PASSMILL_TRY(job.diagnostics.failIfReported());
  if (!run->status.ok()) return compileError("ptxas failed: " + StringRef(run->log).trim());
  return Binary{.bytes = std::move(run->cubin),
                .kernels = readResources(run->log, Chip(job.target))};
}

}  // namespace passmill::compiler::nvidia
