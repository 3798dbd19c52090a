#include "compiler/driver/compile.h"

#include <llvm/IR/Module.h>

#include "compiler/llvm/backend_options.h"
#include "compiler/split/continuation.h"
#include "compiler/split/extract.h"
#include "compiler/split/partition.h"
#include "compiler/targets/vendor.h"

namespace passmill::compiler {

using namespace llvm;

namespace {

Division divisionFor(const v1::Options& options) {
  if (options.emit() == v1::EMIT_KERNELS) return Division::kStandalone;
  return wantsEveryKernelSplit(options) ? Division::kByKernel : Division::kByCost;
}

// Nothing, if the module stays whole. Otherwise it is of no further use.
std::optional<SplitModule> split(PreparedModule& prepared, const StageContext& context) {
  CheckedModule& module = prepared.checked;
  // These ask about the module as a whole.
  const bool wanted_whole = !module.pipeline.empty() ||
                            !context.job.options.print_after().empty() ||
                            context.emits(v1::EMIT_LLVM);
  if (wanted_whole || context.scope != Scope::kWholeModule || module.table.kernels.size() < 2)
    return std::nullopt;
  context.job.watch.start(Stage::kSplit, "partition");
  const v1::Options& options = context.job.options;
  const Compilation compilation = {.target = context.target,
                                   .generator = module.generator,
                                   .optimizes = options.opt_level() > 0 && !options.codegen_only()};
  const std::vector<Part> parts = divide(module.ir, compilation, divisionFor(options));
  if (parts.empty()) return std::nullopt;

  context.job.watch.start(Stage::kSplit, "write-parts");
  PartWriter writer(module.ir);
  std::vector<PartInput> inputs;
  inputs.reserve(parts.size());
  for (const Part& part : parts) {
    inputs.push_back(
        {.name = part.kernels.empty() ? "variables" : part.kernels.front()->getName().str(),
         .module = writer.write(part),
         .likely_work = part.likely_work});
  }
  return SplitModule{
      continuationOf(context.workspace.message, *context.target.split, std::move(inputs)),
      std::move(module.table)};
}

Expected<Answer> compileLlvm(Expected<LoadedModule> loaded, StringRef input,
                             const StageContext& context) {
  if (!loaded) return loaded.takeError();
  Expected<CheckedModule> checked = check(std::move(*loaded), context);
  if (!checked) return checked.takeError();

  if (context.emits(v1::EMIT_LLVM) && !checked->pipeline.empty()) {
    Expected<OptimizedModule> transformed = runOnlyPipeline(std::move(*checked), context);
    if (!transformed) return transformed.takeError();
    return print(std::move(*transformed), context);
  }

  PreparedModule prepared = prepare(std::move(*checked), context);
  if (std::optional<SplitModule> parts = split(prepared, context)) return std::move(*parts);

  Expected<OptimizedModule> optimized = optimize(std::move(prepared), context);
  if (!optimized) return optimized.takeError();
  if (context.emits(v1::EMIT_LLVM)) return print(std::move(*optimized), context);

  Expected<Object> object = generateCode(std::move(*optimized), input, context);
  if (!object) return object.takeError();
  if (context.scope == Scope::kLinkedPart)
    return Output{std::move(object->bytes), std::move(object->table)};

  return link({object->bytes}, std::move(object->table), context);
}

// For a vendor whose MLIR skips LLVM.
Expected<Answer> compileStraightToBinary(KernelsMlir kernels, const StageContext& context) {
  Expected<BinaryFromMlir> lowered = lowerToBinary(std::move(kernels));
  if (!lowered) return lowered.takeError();
  if (context.emits(v1::EMIT_LLVM) || !context.job.options.libraries().empty()) {
    return compileError(
        "MLIR for Vulkan does not go through LLVM IR, as --emit llvm and --link need");
  }
  placeLaunchArguments(lowered->table);
  PASSMILL_TRY(requireKernels(lowered->table, context));
  return link({lowered->object}, std::move(lowered->table), context);
}

Expected<Answer> compileMlir(const DecodedInput& decoded, StringRef input,
                             const StageContext& context) {
  if (context.target.mlir == nullptr) {
    return compileError("MLIR does not compile for " + context.target.name +
                        "; its targets are AMD's, NVIDIA's and Vulkan");
  }
  const MlirTarget target = {.vendor = context.target.mlir,
                             .chip = context.target.chip,
                             .subgroup_size = context.target.subgroup_size};
  Expected<ParsedMlir> parsed = parseMlir(decoded, context.workspace.mlir.emplace(context.job));
  if (!parsed) return parsed.takeError();
  auto left_for_llvm = specializeMlir(*parsed, target);
  if (!left_for_llvm) return left_for_llvm.takeError();

  Expected<KernelsMlir> kernels = makeKernels(std::move(*parsed), target);
  if (!kernels) return kernels.takeError();
  if (context.emits(v1::EMIT_MLIR)) return print(*kernels, context);
  if (!goesThroughLlvm(*target.vendor))
    return compileStraightToBinary(std::move(*kernels), context);

  Expected<LlvmFromMlir> lowered = lowerToLlvm(std::move(*kernels), context.workspace.context);
  if (!lowered) return lowered.takeError();
  return compileLlvm(load(std::move(*lowered), std::move(*left_for_llvm), context), input, context);
}

}  // namespace

Expected<Answer> compile(const std::string& input, const StageContext& context) {
  const DecodedInput decoded(input);
  if (decoded.isMlir()) return compileMlir(decoded, input, context);
  if (decoded.found.kind == InputKind::kPtx) return assemble(decoded, context);
  if (context.emits(v1::EMIT_MLIR))
    return compileError("--emit mlir is for MLIR input, and this is not");
  return compileLlvm(load(decoded, context), input, context);
}

}  // namespace passmill::compiler
