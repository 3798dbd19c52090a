#include "compiler/driver/compilation.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/DiagnosticHandler.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/driver/bundle.h"
#include "compiler/driver/context/diagnostics.h"
#include "compiler/driver/toolchain.h"
#include "compiler/llvm/allowed_passes.h"
#include "compiler/llvm/blame.h"
#include "compiler/llvm/checks.h"
#include "compiler/llvm/data_layout.h"
#include "compiler/llvm/exports.h"
#include "compiler/llvm/kernel_table.h"
#include "compiler/llvm/math/lowering.h"
#include "compiler/llvm/math_modes.h"
#include "compiler/llvm/optimize.h"
#include "compiler/llvm/specialize.h"
#include "compiler/split/continuation.h"
#include "compiler/split/extract.h"
#include "compiler/split/isolate.h"
#include "compiler/split/join.h"
#include "compiler/split/partition.h"
#include "compiler/targets/nvidia/nvvm_reflect.h"
#include "support/text.h"

namespace passmill::compiler {

using namespace llvm;

Compilation::Compilation(const worker::Job& job, Toolchain& toolchain,
                         worker::Breadcrumb& breadcrumb)
    : watch_(breadcrumb),
      printer_(job.options()),
      message_(job),
      kind_(job.kind()),
      job_{.toolchain = toolchain,
           .limits = toolchain.setup.limits(),
           .target = job.target(),
           .options = job.options(),
           .watch = watch_,
           .printer = printer_,
           .result = *reply_.mutable_result()} {
  context_.setDiagnosticHandler(makeDiagnosticHandler(job_.options, job_.result, breadcrumb));
}

Compilation::~Compilation() = default;

const worker::JobResult& Compilation::run(const std::string& input) {
  const bool joins = kind_ == worker::Job::KIND_LINK || kind_ == worker::Job::KIND_BUNDLE;
  watch_.start(joins ? Stage::kLink : Stage::kParse, "read-job");
  conclude(job_.result, dispatch(input));
  blame();
  printer_.finish(job_.result);
  watch_.finish(job_.result);
  return reply_;
}

const worker::JobResult& Compilation::abandon(v1::Outcome outcome, StringRef reason) {
  conclude(job_.result, compileError(reason.rtrim() + " (" + watch_.breadcrumb().describe() + ")"));
  job_.result.set_outcome(outcome);
  blame();
  printer_.finish(job_.result);
  watch_.finish(job_.result);
  reply_.clear_continuation();
  reply_.set_retire(true);
  return reply_;
}

void Compilation::blame() {
  if (module_ != nullptr && job_.result.outcome() == v1::OUTCOME_ERROR)
    blameOperations(*module_, watch_.breadcrumb().function.get(), job_.target, job_.result);
}

Error Compilation::dispatch(const std::string& input) {
  if (kind_ == worker::Job::KIND_BUNDLE) {
    watch_.start(Stage::kLink, "bundle");
    return makeBundle(message_.bundle(), input).moveInto(*job_.result.mutable_output());
  }
  // That upgrade aborts on a broken module. verify() does its work instead.
  PASSMILL_TRY(llvm_options_.set("disable-auto-upgrade-debug-info", "true"));
  if (kind_ == worker::Job::KIND_IDENTIFY) return identify(input);

  PASSMILL_TRY(llvm_options_.setRequested(job_.options));
  for (const Vendor* vendor : vendors()) {
    if (backend_ == nullptr) backend_ = vendor->create(job_);
  }
  if (backend_ == nullptr) return compileError("unknown target '" + job_.target + "'");
  return kind_ == worker::Job::KIND_LINK ? linkParts(input) : compile(input);
}

Error Compilation::identify(const std::string& input) {
  const DecodedInput decoded(input);
  if (decoded.isMlir()) {
    auto parsed = parseMlir(decoded, mlir_.emplace(job_));
    if (!parsed) return parsed.takeError();
    job_.result.set_target(validUtf8(targetNamedBy(*parsed)));
    // Before a vendor's lowering, the targets differ little.
    if (job_.result.target().empty() && emits(v1::EMIT_MLIR)) job_.result.set_target("vulkan");
    if (!job_.result.target().empty()) return Error::success();
    return compileError("the module names no GPU to compile for; give a target with -t");
  }
  PASSMILL_TRY(parseModule(decoded, "", context_, job_).moveInto(module_));
  for (const Vendor* vendor : vendors()) {
    job_.result.set_target(validUtf8(vendor->targetNamedBy(*module_)));
    if (!job_.result.target().empty()) return Error::success();
  }
  const std::string& triple = module_->getTargetTriple().str();
  return compileError("the module names no GPU to compile for" +
                      (triple.empty() ? "" : " (its triple is '" + triple + "')") +
                      "; give a target with -t");
}

Error Compilation::compile(const std::string& input) {
  const DecodedInput decoded(input);
  if (decoded.isMlir()) return compileMlir(decoded, input);
  if (emits(v1::EMIT_MLIR)) return compileError("--emit mlir is for MLIR input, and this is not");
  llvm_passes_ = job_.options.passes();
  llvm_facts_.assign(job_.options.specializations().begin(), job_.options.specializations().end());
  PASSMILL_TRY(checkLlvmPipeline(llvm_passes_));
  PASSMILL_TRY(load(decoded).moveInto(module_));
  return compileLlvm(input);
}

Error Compilation::compileMlir(const DecodedInput& decoded, const std::string& input) {
  const std::optional<MlirTarget> target = backend_->mlirTarget();
  if (!target) {
    return compileError("MLIR does not compile for " + job_.target +
                        "; its targets are AMD's, NVIDIA's and Vulkan");
  }
  auto parsed = parseMlir(decoded, mlir_.emplace(job_));
  if (!parsed) return parsed.takeError();
  PASSMILL_TRY(specializeMlir(*parsed, *target).moveInto(llvm_facts_));
  auto kernels = makeKernels(std::move(*parsed), *target);
  if (!kernels) return kernels.takeError();
  if (emits(v1::EMIT_MLIR)) return setOutput(printMlir(*kernels));
  const auto take = [&](KernelTable& table) {
    job_.result.mutable_kernels()->Swap(&table.kernels);
    job_.result.mutable_functions()->Swap(&table.functions);
    job_.result.mutable_launches()->Swap(&table.launches);
  };
  if (!goesThroughLlvm(*target->vendor)) {
    auto binary = lowerToBinary(std::move(*kernels));
    if (!binary) return binary.takeError();
    take(binary->table);
    placeLaunchArguments(job_.result);
    return finishSpirv(binary->object);
  }
  auto lowered = lowerToLlvm(std::move(*kernels), context_);
  if (!lowered) return lowered.takeError();
  take(lowered->table);
  module_ = std::move(lowered->module);
  module_->setTargetTriple(backend_->triple());
  module_->setDataLayout(backend_->defaultLayout());
  PASSMILL_TRY(verify(*module_, job_));
  return compileLlvm(input);
}

Error Compilation::finishSpirv(StringRef module) {
  if (emits(v1::EMIT_LLVM) || !job_.options.libraries().empty()) {
    return compileError(
        "MLIR for Vulkan does not go through LLVM IR, as --emit llvm and --link need");
  }
  PASSMILL_TRY(requireKernels());
  PASSMILL_TRY(setOutput(backend_->link({module})));
  if (emits(v1::EMIT_KERNELS)) placeKernelsInOneBinary(job_.result);
  return emits(v1::EMIT_ASM) ? setOutput(backend_->disassemble(module)) : Error::success();
}

Error Compilation::compileLlvm(const std::string& input) {
  PASSMILL_TRY(linkUserLibraries());
  if (mlir_) dropUnusedResults(*module_);
  PASSMILL_TRY(check());

  const bool lowers_math = !onlyRunsPasses() && !wantsStockMath(job_.options);
  if (!onlyRunsPasses()) {
    watch_.start(Stage::kOptimize, "internalize");
    backend_->internalize(*module_, isPart());
    removeUnreachable(*module_);
    if (lowers_math) callMathLibraries(*module_, job_);
    if (split()) return Error::success();

    watch_.start(Stage::kLibraries, "device-libraries");
    PASSMILL_TRY(backend_->linkLibraries(*module_));
    if (lowers_math) keepNativeFunctionsApproximate(*module_);
    if (isLinkedLater()) mergeLibraryTables(*module_);
    watch_.start(Stage::kCheck, "check-calls");
    PASSMILL_TRY(checkCalls(*module_));
  }
  PASSMILL_TRY(optimize());
  if (lowers_math) PASSMILL_TRY(lowerMath(*module_, *backend_, job_));
  return emit(input);
}

Expected<std::unique_ptr<Module>> Compilation::load(const DecodedInput& input) {
  auto module = parseModule(input, backend_->defaultLayout(), context_, job_);
  if (!module) return module;
  const Triple& triple = (*module)->getTargetTriple();
  if (!triple.empty() && !backend_->acceptsTriple(triple)) {
    return compileError("the module's triple is '" + triple.str() + "', and " + job_.target +
                        " needs '" + backend_->triple().str() + "'");
  }
  (*module)->setTargetTriple(backend_->triple());
  PASSMILL_TRY(verify(**module, job_));
  return module;
}

Error Compilation::linkUserLibraries() {
  // They are joined first, so that any of them can use any other.
  std::unique_ptr<Module> joined;
  for (const auto& [index, bytes] : enumerate(job_.options.libraries())) {
    auto library = load(DecodedInput(bytes));
    if (Error error =
            library ? adoptDataLayout(**library, module_->getDataLayout()) : library.takeError()) {
      return compileError("in library " + Twine(index + 1) +
                          " of --link: " + toString(std::move(error)));
    }
    watch_.start(Stage::kLibraries, "user-libraries");
    settleReflection(**library);
    if (joined == nullptr) {
      joined = std::move(*library);
    } else if (Linker::linkModules(*joined, std::move(*library))) {
      return compileError("the libraries of --link conflict with each other");
    }
  }
  return joined != nullptr ? linkUserLibrary(*module_, std::move(joined)) : Error::success();
}

Error Compilation::check() {
  watch_.start(Stage::kCheck, "check-module");
  PASSMILL_TRY(checkInput(*module_, *backend_, job_));
  PASSMILL_TRY(backend_->adopt(*module_));
  PASSMILL_TRY(adoptDataLayout(*module_, backend_->machine().createDataLayout()));
  PASSMILL_TRY(checkCalls(*module_));

  exportKernels(*module_, *backend_);
  for (const v1::Specialization& fact : llvm_facts_)
    PASSMILL_TRY(specialize(*module_, fact, *backend_));
  listKernels(*module_, *backend_, job_.result);
  placeLaunchArguments(job_.result);
  PASSMILL_TRY(checkLaunchable(job_.result, *backend_, job_.target));
  return requireKernels();
}

Error Compilation::requireKernels() const {
  const bool binary = emits(v1::EMIT_BINARY) || emits(v1::EMIT_KERNELS);
  if (job_.result.kernels().empty() && binary && !isPart() && !job_.options.allow_no_kernels()) {
    return compileError("the module has no kernel for " + job_.target +
                        ", so the binary would have nothing to launch; --allow-no-kernels "
                        "accepts that");
  }
  return Error::success();
}

bool Compilation::split() {
  if (isPart() || job_.result.kernels_size() < 2 || !llvm_passes_.empty() ||
      !job_.options.print_after().empty() || emits(v1::EMIT_LLVM)) {
    return false;
  }
  watch_.start(Stage::kSplit, "partition");
  const std::vector<Part> parts = partition(*module_, *backend_, emits(v1::EMIT_KERNELS));
  if (parts.empty()) return false;

  watch_.start(Stage::kSplit, "write-parts");
  const PartWriter writer(*module_);
  std::vector<PartText> texts;
  texts.reserve(parts.size());
  for (const Part& part : parts) {
    texts.push_back(
        {.name = part.first_kernel != nullptr ? part.first_kernel->getName().str() : "variables",
         .module = writer.write(part),
         .likely_work = part.likely_work});
  }
  *reply_.mutable_continuation() = continuationOf(message_, std::move(texts));
  return true;
}

Error Compilation::optimize() {
  const v1::Options& options = job_.options;
  if (options.fp_contract() == v1::FP_CONTRACT_OFF) {
    watch_.start(Stage::kOptimize, "forbid-contraction");
    forbidContraction(*module_);
  }
  const auto runPasses = [&](StringRef pipeline) {
    return runPipeline(*module_, pipeline, backend_->machine(), job_);
  };
  if (options.codegen_only()) return Error::success();
  if (!llvm_passes_.empty()) {
    PASSMILL_TRY(runPasses(llvm_passes_));
    PASSMILL_TRY(verify(*module_, job_));
    return onlyRunsPasses() ? Error::success() : runPasses(backend_->requiredPasses());
  }
  PASSMILL_TRY(runPasses("default<O" + std::to_string(options.opt_level()) + ">"));
  return options.opt_level() == 0 ? runPasses(backend_->requiredPasses()) : Error::success();
}

Error Compilation::emit(const std::string& input) {
  PASSMILL_TRY(failIfReported(job_.result));
  if (isPart()) sealPart(*module_);
  if (emits(v1::EMIT_LLVM)) {
    watch_.start(Stage::kCodegen, "print-module");
    std::string text;
    raw_string_ostream(text) << *module_;
    return setOutput(std::move(text));
  }

  watch_.start(Stage::kCheck, "check-optimized");
  PASSMILL_TRY(backend_->prepareCodegen(*module_));
  PASSMILL_TRY(checkOptimized(*module_, *backend_));
  if (isLinkedLater()) {
    backend_->isolatePart(*module_, toHex(BLAKE3::hash<6>(arrayRefFromStringRef(input))));
  }

  const bool taints = backend_->taintsProcess(*module_);
  auto object = emits(v1::EMIT_ASM) && !isLinkedLater() ? backend_->emitAssembly(*module_)
                                                        : backend_->emitObject(*module_);
  reply_.set_retire(taints || !object);
  if (!object || isLinkedLater() || emits(v1::EMIT_ASM)) return setOutput(std::move(object));
  PASSMILL_TRY(setOutput(backend_->link({*object})));

  if (emits(v1::EMIT_KERNELS)) placeKernelsInOneBinary(job_.result);
  return Error::success();
}

Error Compilation::linkParts(const std::string& input) {
  worker::StepInput parts;
  if (!parts.ParseFromString(input)) return compileError("malformed link job");
  if (emits(v1::EMIT_KERNELS)) {
    concatenateBinaries(parts, job_.result);
    return Error::success();
  }
  *job_.result.mutable_kernels() = kernelsOf(parts);
  return setOutput(backend_->link(objectsOf(parts)));
}

Error Compilation::setOutput(Expected<std::string> output) {
  if (!output) return output.takeError();
  if (output->size() > job_.limits.output_bytes()) return outputTooLarge(job_.limits);
  job_.result.set_output(std::move(*output));
  return checkLaunchable(job_.result, *backend_, job_.target);
}

}  // namespace passmill::compiler
