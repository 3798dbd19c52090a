#include "compiler/targets/nvidia/link.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/targets/nvidia/chip.h"
#include "compiler/targets/nvidia/cuda_tools.h"
#include "compiler/targets/nvidia/ptx_text.h"
#include "compiler/targets/nvidia/resolve/names.h"
#include "partition/ir_text.h"

namespace passmill::compiler::nvidia {

using namespace llvm;

namespace {

// With threads, ptxas holds every function at once, in about 100 times their size.
constexpr size_t kMaxThreadedPtxBytes = size_t{2} << 20;

Expected<Binary> assemble(StringRef ptx, bool joined, const Target& target, Ptxas& ptxas,
                          const JobContext& job) {
  if (!ptxas.usable()) {
    return compileError("a cubin needs ptxas (" + ptxas.status() + "): " + kInstallAdvice +
                        "; --emit asm gives PTX without it");
  }
  if (!ptxas.supports(target.chip)) {
    return compileError("the daemon's ptxas (CUDA " + ptxas.status() + ") does not support " +
                        target.name + "; --emit asm gives PTX without it");
  }
  const auto isGiven = [&](StringRef option) { return hasPtxasOption(job.options, option); };
  std::vector<std::string> flags;
  if (!isGiven(resolve::kPtxasOptLevel)) flags = {"-O" + std::to_string(job.options.opt_level())};
  // Ptxas::assemble asks for it in any case.
  copy_if(job.options.ptxas_options(), std::back_inserter(flags),
          [](StringRef word) { return word.ltrim('-') != StringRef(resolve::kPtxasVerbose); });
  // The cubin records this number, so it cannot follow the machine or its load. Where cores are
  // few, eight threads take a third more CPU time than one, and two about a tenth.
  if (joined && ptxas.canUseThreads() && ptx.size() <= kMaxThreadedPtxBytes)
    flags.insert(flags.end(), {"--split-compile", "2"});
  if (ptx.contains("\n\t.file\t") && !ptx.take_front(1024).contains(", debug\n") &&
      !isGiven(resolve::kPtxasLineInfo) && !isGiven(resolve::kPtxasDeviceDebug)) {
    flags.emplace_back("-lineinfo");
  }
  return ptxas.assemble(ptx, std::move(flags), job);
}

// Without ptxas, only their names are known.
KernelFacts entriesOf(StringRef ptx) {
  KernelFacts kernels;
  for (const StringRef rest : drop_begin(split(ptx, ".entry ")))
    kernels[rest.split('(').first.str()];
  return kernels;
}

}  // namespace

Expected<Binary> linkPtx(ArrayRef<StringRef> objects, const Target& target, Ptxas& ptxas,
                         const JobContext& job) {
  const bool several = objects.size() > 1;
  std::string joined;
  if (several) {
    job.watch.start(Stage::kLink, "join-ptx");
    auto text = partition::joinPtx(std::vector<std::string>(objects.begin(), objects.end()));
    if (!text.ok()) return compileError(std::string(text.status().message()));
    joined = *std::move(text);
  }
  const StringRef ptx = several ? StringRef(joined) : objects.front();
  const bool text = job.options.emit() == v1::EMIT_ASM;

  Binary binary;
  if (text && !ptxas.supports(target.chip)) {
    binary.kernels = entriesOf(ptx);
  } else {
    // Even for text: only ptxas knows whether PTX is valid, and what resources it takes.
    PASSMILL_TRY(assemble(ptx, several, target, ptxas, job).moveInto(binary));
  }
  if (text) {
    binary.bytes = ptx;
  } else if (job.options.keep_ptx()) {
    binary.details.mutable_ptx()->set_offset(binary.bytes.size());
    binary.details.mutable_ptx()->set_size(ptx.size());
    binary.bytes += ptx;
  }
  v1::Requirements& needs = *binary.details.mutable_requirements();
  needs.set_ptx_version(ptxVersionIn(ptx));
  needs.set_min_driver(std::to_string(text ? driverForPtx(needs.ptx_version())
                                           : Chip(target.chip).driverForCubin(ptxas.ptxVersion())));
  return binary;
}

}  // namespace passmill::compiler::nvidia
