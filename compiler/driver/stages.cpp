#include "compiler/driver/stages.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/llvm/allowed_passes.h"
#include "compiler/llvm/checks.h"
#include "compiler/llvm/data_layout.h"
#include "compiler/llvm/device_libraries.h"
#include "compiler/llvm/exports.h"
#include "compiler/llvm/math/lowering.h"
#include "compiler/llvm/math_modes.h"
#include "compiler/llvm/optimize.h"
#include "compiler/llvm/part_symbols.h"
#include "compiler/llvm/specialize.h"
#include "compiler/targets/vendor.h"

namespace passmill::compiler {

using namespace llvm;

namespace {

Expected<std::unique_ptr<Module>> parseForTarget(const DecodedInput& input,
                                                 const StageContext& context) {
  const Target& target = context.target;
  auto module = parseModule(input, target.default_layout, context.workspace.context, context.job);
  if (!module) return module;
  const Triple& triple = (*module)->getTargetTriple();
  if (!triple.empty() && !target.ir->acceptsTriple(triple)) {
    return compileError("the module's triple is '" + triple.str() + "', and " + target.name +
                        " needs '" + target.triple.str() + "'");
  }
  (*module)->setTargetTriple(target.triple);
  PASSMILL_TRY(verify(**module, context.job));
  return module;
}

Error linkUserLibraries(Module& module, const StageContext& context) {
  const IrRules& rules = *context.target.ir;
  // They are joined first, so that any of them can use any other.
  std::unique_ptr<Module> joined;
  for (const auto& [index, bytes] : enumerate(context.job.options.libraries())) {
    auto library = parseForTarget(DecodedInput(bytes), context);
    if (Error error =
            library ? adoptDataLayout(**library, module.getDataLayout()) : library.takeError()) {
      return compileError("in library " + Twine(index + 1) +
                          " of --link: " + toString(std::move(error)));
    }
    context.job.watch.start(Stage::kLibraries, "user-libraries");
    for (const Vendor* vendor : vendors()) {
      if (vendor->prepareLibrary != nullptr) vendor->prepareLibrary(**library);
    }
    if (joined == nullptr) {
      joined = std::move(*library);
    } else if (Linker::linkModules(*joined, std::move(*library))) {
      return compileError("the libraries of --link conflict with each other");
    }
  }
  return joined != nullptr ? linkUserLibrary(module, std::move(joined), rules) : Error::success();
}

bool lowersMath(const StageContext& context) {
  return context.target.math != nullptr && !wantsStockMath(context.job.options);
}

Error runPasses(const CheckedModule& module, StringRef pipeline, const StageContext& context) {
  return runPipeline(module.ir, pipeline, module.generator.machine(), context.job);
}

// The request's pipeline, or the default one of its level. Returns whether that was sure to have
// the passes which the back end cannot do without, or the request does without them.
Expected<bool> runRequestedPasses(const CheckedModule& module, const StageContext& context) {
  const v1::Options& options = context.job.options;
  if (options.fp_contract() == v1::FP_CONTRACT_OFF) {
    context.job.watch.start(Stage::kOptimize, "forbid-contraction");
    forbidContraction(module.ir);
  }
  if (options.codegen_only()) return true;
  if (!module.pipeline.empty()) {
    PASSMILL_TRY(runPasses(module, module.pipeline, context));
    PASSMILL_TRY(verify(module.ir, context.job));
    return false;
  }
  PASSMILL_TRY(runPasses(module, "default<O" + std::to_string(options.opt_level()) + ">", context));
  return options.opt_level() > 0;
}

Expected<OptimizedModule> finishOptimizing(CheckedModule module, const StageContext& context) {
  PASSMILL_TRY(context.job.diagnostics.failIfReported());
  if (context.scope != Scope::kWholeModule) sealPart(module.ir);
  return OptimizedModule{module.ir, module.generator, std::move(module.table)};
}

Error checkSize(const std::string& output, const StageContext& context) {
  const v1::Limits& limits = context.job.limits;
  return output.size() > limits.output_bytes() ? outputTooLarge(limits) : Error::success();
}

// For EMIT_KERNELS, of a module that was not split: the whole output is each kernel's binary.
void placeKernelsInOneBinary(Output& output, Diagnostics& diagnostics) {
  auto& kernels = output.table.kernels;
  for (v1::Kernel& kernel : kernels) kernel.mutable_binary()->set_size(output.bytes.size());
  if (kernels.size() < 2) return;
  diagnostics.report(
      v1::SEVERITY_WARNING,
      "kernel '" + kernels[0].name() + "' cannot be parted from " + Twine(kernels.size() - 1) +
          " more, so they have the same binary; load it once if they share variables");
}

// Two steps: the binary's tool call, and a job that finishes what this one began.
Output leaveToTool(const worker::ToolCall& call, std::string assembly, KernelTable table,
                   bool is_input, const StageContext& context) {
  worker::Unfinished unfinished;
  unfinished.set_assembly(assembly);
  unfinished.set_is_input(is_input);
  addTable(std::move(table), *unfinished.mutable_table());

  Output output;
  output.rest.set_name("compile");
  worker::Step& tool = *output.rest.add_steps();
  tool.set_name(context.target.ir->assembler.str());
  *tool.mutable_tool_call() = call;
  tool.set_input(std::move(assembly));

  worker::Step& last = *output.rest.add_steps();
  last.set_name("finish");
  *last.mutable_job() = context.workspace.message;
  last.mutable_job()->set_kind(worker::Job::KIND_FINISH);
  last.mutable_job()->mutable_options()->clear_libraries();
  last.set_input(unfinished.SerializeAsString());
  last.add_needs(0);
  last.set_uncached(true);
  return output;
}

// `is_input` is as in worker::Unfinished.
Expected<Output> outputOf(Expected<Binary> binary, KernelTable table, bool is_input,
                          const StageContext& context) {
  if (!binary) return binary.takeError();
  if (const std::optional<worker::ToolCall>& call = binary->tool_call; call)
    return leaveToTool(*call, std::move(binary->bytes), std::move(table), is_input, context);
  // Not before the assembler has spoken: a syntax error can hide every kernel.
  if (is_input) PASSMILL_TRY(requireKernels(table, context));
  PASSMILL_TRY(completeKernels(binary->kernels, table));
  PASSMILL_TRY(checkSize(binary->bytes, context));
  PASSMILL_TRY(checkLaunchable(table, context.target));
  Output output{std::move(binary->bytes), std::move(table), std::move(binary->details)};
  if (context.emits(v1::EMIT_KERNELS)) placeKernelsInOneBinary(output, context.job.diagnostics);
  return output;
}

Error checkOptionsForAssembly(const v1::Options& options) {
  const bool binary = options.emit() == v1::EMIT_BINARY || options.emit() == v1::EMIT_KERNELS;
  const std::initializer_list<std::pair<bool, const char*>> mistakes = {
      {!binary, "--emit asm, llvm or mlir; it becomes a binary"},
      {!options.passes().empty(), "--passes"},
      {options.codegen_only(), "--codegen-only"},
      {!options.libraries().empty(), "--link"},
      {!options.specializations().empty(), "--specialize"},
      {!options.print_after().empty(), "--print-after"},
      {!options.remarks().empty(), "--remarks"},
      {!options.backend_options().empty(), "--backend-option; use --ptxas-option"},
      {options.fp_contract() != v1::FP_CONTRACT_ON,
       "--fp-contract; use --ptxas-option=--fmad=false"},
      {options.ptx_version() != 0, "--ptx-version; its .version line says that"}};
  for (const auto& [made, what] : mistakes) {
    if (made) return compileError("the input is PTX, which takes no " + Twine(what));
  }
  return Error::success();
}

}  // namespace

Expected<LoadedModule> load(const DecodedInput& input, const StageContext& context) {
  const v1::Options& options = context.job.options;
  PASSMILL_TRY(checkLlvmPipeline(options.passes()));
  PASSMILL_TRY(parseForTarget(input, context).moveInto(context.workspace.module));
  Module& module = *context.workspace.module;
  PASSMILL_TRY(linkUserLibraries(module, context));
  return LoadedModule{
      .ir = module,
      .pipeline = options.passes(),
      .specializations = {options.specializations().begin(), options.specializations().end()}};
}

Expected<LoadedModule> load(LlvmFromMlir lowered, std::vector<v1::Specialization> specializations,
                            const StageContext& context) {
  Module& module = *(context.workspace.module = std::move(lowered.module));
  module.setTargetTriple(context.target.triple);
  module.setDataLayout(context.target.default_layout);
  PASSMILL_TRY(verify(module, context.job));
  PASSMILL_TRY(linkUserLibraries(module, context));
  dropUnusedResults(module);
  // The request's pipeline was for the MLIR.
  return LoadedModule{.ir = module,
                      .pipeline = "",
                      .specializations = std::move(specializations),
                      .table = std::move(lowered.table)};
}

Expected<CheckedModule> check(LoadedModule loaded, const StageContext& context) {
  const Target& target = context.target;
  Module& module = loaded.ir;
  context.job.watch.start(Stage::kCheck, "check-module");
  PASSMILL_TRY(checkInput(module, target, context.job));
  PASSMILL_TRY(context.backend.adopt(module, context.scope, target, context.job)
                   .moveInto(context.workspace.generator));
  CodeGenerator& generator = *context.workspace.generator;
  PASSMILL_TRY(adoptDataLayout(module, generator.machine().createDataLayout()));
  PASSMILL_TRY(checkCalls(module));

  exportKernels(module, *target.abi);
  for (const v1::Specialization& fact : loaded.specializations)
    PASSMILL_TRY(specialize(module, fact, *target.abi));
  listKernels(module, *target.abi, loaded.table);
  placeLaunchArguments(loaded.table);
  PASSMILL_TRY(checkLaunchable(loaded.table, target));
  PASSMILL_TRY(requireKernels(loaded.table, context));
  return CheckedModule{module, generator, loaded.pipeline, std::move(loaded.table)};
}

PreparedModule prepare(CheckedModule checked, const StageContext& context) {
  context.job.watch.start(Stage::kOptimize, "internalize");
  checked.generator.internalize();
  removeUnreachable(checked.ir);
  if (lowersMath(context)) callMathLibraries(checked.ir, context.target, context.job);
  return {std::move(checked)};
}

Expected<OptimizedModule> optimize(PreparedModule prepared, const StageContext& context) {
  CheckedModule& module = prepared.checked;
  context.job.watch.start(Stage::kLibraries, "device-libraries");
  PASSMILL_TRY(module.generator.linkLibraries());
  if (lowersMath(context)) keepNativeFunctionsApproximate(module.ir, context.target);
  if (context.scope == Scope::kLinkedPart) mergeLibraryTables(module.ir);
  context.job.watch.start(Stage::kCheck, "check-calls");
  PASSMILL_TRY(checkCalls(module.ir));

  Expected<bool> sufficient = runRequestedPasses(module, context);
  if (!sufficient) return sufficient.takeError();
  if (!*sufficient) PASSMILL_TRY(runPasses(module, context.target.ir->required_passes, context));
  if (lowersMath(context))
    PASSMILL_TRY(lowerMath(module.ir, module.generator, context.target, context.job));
  return finishOptimizing(std::move(module), context);
}

Expected<OptimizedModule> runOnlyPipeline(CheckedModule checked, const StageContext& context) {
  PASSMILL_TRY(runRequestedPasses(checked, context).takeError());
  return finishOptimizing(std::move(checked), context);
}

Expected<Output> print(OptimizedModule optimized, const StageContext& context) {
  context.job.watch.start(Stage::kCodegen, "print-module");
  Output output{.bytes = {}, .table = std::move(optimized.table)};
  raw_string_ostream(output.bytes) << optimized.ir;
  PASSMILL_TRY(checkSize(output.bytes, context));
  return output;
}

Expected<Output> print(const KernelsMlir& kernels, const StageContext& context) {
  Output output{printMlir(kernels)};
  PASSMILL_TRY(checkSize(output.bytes, context));
  return output;
}

Expected<Object> generateCode(OptimizedModule optimized, StringRef input,
                              const StageContext& context) {
  context.job.watch.start(Stage::kCheck, "check-optimized");
  PASSMILL_TRY(optimized.generator.legalize());
  PASSMILL_TRY(checkOptimized(optimized.ir, context.target));

  const std::string unique_suffix = context.scope == Scope::kLinkedPart
                                        ? toHex(BLAKE3::hash<6>(arrayRefFromStringRef(input)))
                                        : "";
  const auto taintsProcess = context.target.ir->taintsProcess;
  const bool taints = taintsProcess != nullptr && taintsProcess(optimized.ir);
  Expected<std::string> object = optimized.generator.emitObject(unique_suffix);
  context.workspace.tainted = taints || !object;
  if (!object) return object.takeError();
  return Object{std::move(*object), std::move(optimized.table)};
}

Expected<Output> link(ArrayRef<StringRef> objects, KernelTable table, const StageContext& context) {
  Expected<Binary> binary = context.backend.link(objects, context.target, context.job);
  return outputOf(std::move(binary), std::move(table), /*is_input=*/false, context);
}

Expected<Output> assemble(const DecodedInput& input, const StageContext& context) {
  context.job.watch.start(Stage::kParse, "parse");
  Expected<Assembly> assembly = context.backend.readAssembly(input.content, context.target);
  if (!assembly) return assembly.takeError();
  PASSMILL_TRY(checkOptionsForAssembly(context.job.options));
  return outputOf(context.backend.assemble(assembly->text, context.target, context.job),
                  std::move(assembly->table), /*is_input=*/true, context);
}

Expected<Output> finish(const worker::StepInput& input, const StageContext& context) {
  worker::Unfinished before;
  v1::ToolOutput written;
  if (!before.ParseFromString(input.input()) || input.needed_size() != 1 ||
      !written.ParseFromString(input.needed(0).output())) {
    return compileError("malformed job");
  }
  const v1::Result& known = before.table();
  return outputOf(context.backend.finish(before, written, context.target, context.job),
                  {known.kernels(), known.functions(), known.launches()}, before.is_input(),
                  context);
}

void addTable(KernelTable table, v1::Result& result) {
  *result.mutable_kernels() = std::move(table.kernels);
  *result.mutable_functions() = std::move(table.functions);
  *result.mutable_launches() = std::move(table.launches);
}

Error requireKernels(const KernelTable& table, const StageContext& context) {
  const bool binary = context.emits(v1::EMIT_BINARY) || context.emits(v1::EMIT_KERNELS);
  if (table.kernels.empty() && binary && context.scope == Scope::kWholeModule &&
      !context.job.options.allow_no_kernels()) {
    return compileError("the module has no kernel for " + context.target.name +
                        ", so the binary would have nothing to launch; --allow-no-kernels "
                        "accepts that");
  }
  return Error::success();
}

}  // namespace passmill::compiler
