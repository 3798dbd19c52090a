#include "compiler/targets/nvidia/link.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/targets/nvidia/chip.h"
#include "compiler/targets/nvidia/cubin.h"
#include "compiler/targets/nvidia/cuda_tools.h"
#include "compiler/targets/nvidia/ptx_input.h"
#include "compiler/targets/nvidia/ptx_text.h"
#include "compiler/targets/nvidia/ptxas_log.h"
#include "compiler/targets/nvidia/resolve/names.h"
#include "partition/ir_text.h"
#include "support/text.h"

namespace passmill::compiler::nvidia {

using namespace llvm;

namespace {

// With threads, ptxas holds every function at once, in about 100 times their size.
constexpr size_t kMaxThreadedPtxBytes = size_t{2} << 20;
constexpr unsigned kPtxasDefaultLevel = 3;

struct PtxSource {
  StringRef text;
  // The user wrote it, and not our back end.
  bool is_input;
};

// What a ptxas of this release left behind.
struct PtxasOutcome {
  StringRef release;
  bool succeeded;
  StringRef log;
  std::string cubin;
};

std::vector<std::string> flagsForOurPtx(StringRef ptx, bool threaded, const v1::Options& options) {
  const auto isGiven = [&](StringRef option) { return hasPtxasOption(options, option); };
  std::vector<std::string> flags;
  if (!isGiven(resolve::kPtxasOptLevel)) flags = {"-O" + std::to_string(options.opt_level())};
  copy_if(options.ptxas_options(), std::back_inserter(flags),
          [](StringRef word) { return word.ltrim('-') != StringRef(resolve::kPtxasVerbose); });
  // The cubin records this number, so it cannot follow the machine or its load. Where cores are
  // few, eight threads take a third more CPU time than one, and two about a tenth.
  if (threaded && ptx.size() <= kMaxThreadedPtxBytes)
    flags.insert(flags.end(), {"--split-compile", "2"});
  if (ptx.contains("\n\t.file\t") && !ptx.take_front(1024).contains(", debug\n") &&
      !isGiven(resolve::kPtxasLineInfo) && !isGiven(resolve::kPtxasDeviceDebug)) {
    flags.emplace_back("-lineinfo");
  }
  flags.emplace_back("-v");
  return flags;
}

// Without ptxas, only their names are known.
KernelFacts entriesOf(StringRef ptx) {
  KernelFacts kernels;
  for (const PtxOutline::Entry& entry : outlinePtx(ptx).entries) kernels[entry.name];
  return kernels;
}

// The cubin knows where the arguments are, the PTX what they are, and only the log has spills.
Expected<KernelFacts> kernelsOfInput(const PtxOutline& outline, const PtxasOutcome& outcome,
                                     const Chip& chip) {
  Expected<KernelFacts> kernels = readCubin(outcome.cubin, chip);
  if (!kernels) return kernels;
  KernelFacts logged = readResources(outcome.log, chip);
  for (const auto& [name, parameters] : outline.entries) {
    const auto found = kernels->find(name);
    if (found == kernels->end()) continue;
    v1::Kernel& kernel = found->second;
    if (logged[name].has_spills()) kernel.set_spills(logged[name].spills());
    for (auto [argument, parameter] : zip(*kernel.mutable_arguments(), parameters)) {
      argument.set_name(validUtf8(parameter.name));
      argument.set_type(validUtf8(parameter.type));
    }
  }
  return kernels;
}

// ptxas aligns an argument within the constant bank, where the list starts at a multiple of only 16
// bytes on some chips. So the offsets that the alignments suggest can be wrong.
KernelFacts kernelsOfOurPtx(const PtxasOutcome& outcome, const Chip& chip) {
  KernelFacts kernels = readResources(outcome.log, chip);
  KernelFacts placed = expectedToOptional(readCubin(outcome.cubin, chip)).value_or(KernelFacts());
  for (auto& [name, kernel] : kernels)
    *kernel.mutable_arguments() = std::move(*placed[name].mutable_arguments());
  return kernels;
}

// Some releases of ptxas stop at a null byte, and leave out the kernels that follow. Some crash at
// a byte that is not ASCII.
Error checkCharacters(StringRef ptx) {
  const size_t at = ptx.find_if([](char c) { return c == '\0' || !isASCII(c); });
  if (at == StringRef::npos) return Error::success();
  return compileError(
      ptx[at] == '\0' ? "the PTX goes on after a null byte"
                      : "outside its comments, PTX has only ASCII characters",
      {.file = "", .line = static_cast<unsigned>(ptx.take_front(at).count('\n') + 1)});
}

void requirePtx(unsigned version, unsigned driver, Binary& binary) {
  v1::Requirements& needs = *binary.details.mutable_requirements();
  needs.set_ptx_version(version);
  needs.set_min_driver(std::to_string(driver));
}

Binary asText(StringRef ptx, KernelFacts kernels) {
  Binary binary{.bytes = ptx.str(), .kernels = std::move(kernels)};
  const unsigned version = ptxVersionIn(ptx);
  requirePtx(version, driverForPtx(version), binary);
  return binary;
}

Expected<Binary> binaryOf(PtxSource ptx, PtxasOutcome outcome, const Target& target,
                          const JobContext& job) {
  job.watch.start(Stage::kValidate, "read-kernels");
  if (hasPtxasOption(job.options, resolve::kPtxasVerbose))
    job.diagnostics.setAssemblerLog(outcome.log);
  reportProblems(outcome.log, ptx.text, ptx.is_input, job.diagnostics);
  PASSMILL_TRY(job.diagnostics.failIfReported());
  if (!outcome.succeeded) return compileError("ptxas failed: " + outcome.log.trim());

  const Chip chip(target.chip);
  if (job.options.emit() == v1::EMIT_ASM) return asText(ptx.text, kernelsOfOurPtx(outcome, chip));
  Binary binary;
  const unsigned driver = chip.driverForCubin(newestPtxOf(outcome.release));
  if (ptx.is_input) {
    const PtxOutline outline = outlinePtx(ptx.text);
    PASSMILL_TRY(kernelsOfInput(outline, outcome, chip).moveInto(binary.kernels));
    requirePtx(outline.version, driver, binary);
  } else {
    binary.kernels = kernelsOfOurPtx(outcome, chip);
    requirePtx(ptxVersionIn(ptx.text), driver, binary);
  }
  binary.bytes = std::move(outcome.cubin);
  if (job.options.keep_ptx()) {
    binary.details.mutable_ptx()->set_offset(binary.bytes.size());
    binary.details.mutable_ptx()->set_size(ptx.text.size());
    binary.bytes += ptx.text;
  }
  return binary;
}

Binary leaveToChosenPtxas(StringRef ptx, const std::vector<std::string>& flags) {
  worker::ToolCall call;
  call.set_input(kPtxasInputName.str());
  call.set_output("cubin");
  call.mutable_arguments()->Add(flags.begin(), flags.end());
  for (const std::string& word : {call.input(), std::string("-o"), call.output()})
    call.add_arguments(word);
  return Binary{.bytes = ptx.str(), .kernels = {}, .tool_call = std::move(call)};
}

Expected<Binary> assemble(PtxSource ptx, std::vector<std::string> flags, const Target& target,
                          Ptxas& ptxas, const JobContext& job) {
  flags.insert(flags.end(), {"--gpu-name", job.target});
  if (!chosenRelease(job.options).empty()) return leaveToChosenPtxas(ptx.text, flags);

  const StringRef without = ptx.is_input ? "" : "; --emit asm gives PTX without it";
  if (!ptxas.usable()) {
    return compileError("a cubin needs ptxas (" + ptxas.status() + "): " + kInstallAdvice +
                        without);
  }
  if (!ptxas.supports(target.chip)) {
    return compileError(
        "the daemon's ptxas (CUDA " + ptxas.status() + ") does not support " + target.name +
        (ptx.is_input ? "; choose another target with -t, or another CUDA with --ptxas" : without));
  }
  Expected<PtxasRunner::Run> run = ptxas.run(ptx.text, std::move(flags), job);
  if (!run) return run.takeError();
  return binaryOf(ptx, {ptxas.status(), run->status.ok(), run->log, std::move(run->cubin)}, target,
                  job);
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
  const bool own = chosenRelease(job.options).empty();
  if (job.options.emit() == v1::EMIT_ASM && own && !ptxas.supports(target.chip))
    return asText(ptx, entriesOf(ptx));
  // Even for text: only ptxas knows whether PTX is valid, and what resources it takes.
  return assemble({.text = ptx, .is_input = false},
                  flagsForOurPtx(ptx, several && own && ptxas.canUseThreads(), job.options), target,
                  ptxas, job);
}

Expected<Assembly> readPtxInput(StringRef input) {
  Assembly assembly{.text = tidyPtx(input), .table = {}};
  const StringRef text = assembly.text;
  PASSMILL_TRY(checkCharacters(text));
  for (const PtxOutline::Entry& entry : outlinePtx(text).entries) {
    v1::Kernel& kernel = *assembly.table.kernels.Add();
    kernel.set_name(validUtf8(entry.name));
    kernel.set_symbol(kernel.name());
  }
  return assembly;
}

Expected<Binary> assemblePtxInput(StringRef ptx, const Target& target, Ptxas& ptxas,
                                  const JobContext& job) {
  const v1::Options& options = job.options;
  std::vector<std::string> flags(options.ptxas_options().begin(), options.ptxas_options().end());
  if (options.opt_level() != kPtxasDefaultLevel &&
      !hasPtxasOption(options, resolve::kPtxasOptLevel))
    flags.push_back("-O" + std::to_string(options.opt_level()));
  return assemble({.text = ptx, .is_input = true}, std::move(flags), target, ptxas, job);
}

Expected<Binary> finishPtxasCall(const worker::Unfinished& before, const v1::ToolOutput& written,
                                 const Target& target, const JobContext& job) {
  const bool succeeded = written.exit_status() == 0 && written.files_size() == 1;
  const std::string log = written.standard_output() + written.standard_error();
  return binaryOf({.text = before.assembly(), .is_input = before.is_input()},
                  {chosenRelease(job.options), succeeded, log, succeeded ? written.files(0) : ""},
                  target, job);
}

}  // namespace passmill::compiler::nvidia
