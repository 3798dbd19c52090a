#include "compiler/mlir/front_end.h"

#include <llvm/Support/SourceMgr.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

#include <cstring>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/mlir/attributes.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/lowering/higher_dialects.h"
#include "compiler/mlir/lowering/target_attributes.h"
#include "compiler/mlir/lowering/to_llvm.h"
#include "compiler/mlir/passes/pipeline.h"
#include "compiler/mlir/passes/registry.h"
#include "compiler/mlir/rewrites/resources.h"
#include "compiler/mlir/rewrites/specialize.h"
#include "compiler/mlir/rewrites/vectors/structured.h"
#include "compiler/mlir/vendor.h"

namespace passmill::compiler {

using namespace portable;

struct MlirWorkspace::State {
  explicit State(const JobContext& job)
      : job(job), context(knownDialects(), MLIRContext::Threading::DISABLED) {}

  const JobContext& job;
  MLIRContext context;
  OwningOpRef<ModuleOp> module;
};

namespace {

// The parser forgets the names of values, and fuse-kernels has remarks to make about these.
void nameFusedArguments(ModuleOp module, llvm::SourceMgr& sources) {
  for (func::FuncOp host : module.getOps<func::FuncOp>()) {
    if (!host->hasAttr(kFuseAttribute)) continue;
    for (BlockArgument argument : host.getArguments()) {
      const auto place = dyn_cast<FileLineColLoc>(argument.getLoc());
      if (!place || place.getFilename() != kOwnText) continue;
      const char* text =
          sources.FindLocForLineAndColumn(1, place.getLine(), place.getColumn()).getPointer();
      if (text == nullptr || *text != '%') continue;
      const StringRef name(text + 1, std::strcspn(text + 1, ": \t\r\n"));
      argument.setLoc(NameLoc::get(StringAttr::get(module.getContext(), name), place));
    }
  }
}

// A location is reported by its name. No file is opened for it.
void reportDiagnostic(const Diagnostic& diagnostic, const JobContext& job) {
  compiler::Location location;
  if (const auto place = diagnostic.getLocation()->findInstanceOf<FileLineColRange>()) {
    location = {.file = place.getFilename() == kOwnText ? "" : place.getFilename().str(),
                .line = place.getStartLine(),
                .column = place.getStartColumn()};
  }
  constexpr std::array kSeverities = {v1::SEVERITY_NOTE, v1::SEVERITY_WARNING, v1::SEVERITY_ERROR,
                                      v1::SEVERITY_REMARK};
  job.diagnostics.report(kSeverities.at(static_cast<size_t>(diagnostic.getSeverity())),
                         diagnostic.str(), location);
}

llvm::Error check(LogicalResult outcome, const JobContext& job) {
  PASSMILL_TRY(job.diagnostics.failIfReported());
  if (succeeded(outcome)) return llvm::Error::success();
  return compileError("MLIR failed " + job.watch.breadcrumb().describe());
}

}  // namespace

MlirWorkspace::MlirWorkspace(const JobContext& job) {
  job.watch.start(Stage::kParse, "create-context");
  registerPasses();
  state_ = std::make_unique<State>(job);
  state_->context.printOpOnDiagnostic(false);
  state_->context.getDiagEngine().registerHandler([&job](Diagnostic& diagnostic) {
    reportDiagnostic(diagnostic, job);
    for (Diagnostic& note : diagnostic.getNotes()) reportDiagnostic(note, job);
  });
}

MlirWorkspace::~MlirWorkspace() = default;

llvm::Expected<ParsedMlir> parseMlir(const DecodedInput& input, MlirWorkspace& workspace) {
  ParsedMlir parsed = {.state = workspace.handle()};
  auto& [job, context, module] = *parsed.state;
  job.watch.start(Stage::kParse, "parse");
  PASSMILL_TRY(input.checkNesting(job.limits));
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(input.content, kOwnText), {});
  module = parseSourceFile<ModuleOp>(sources, ParserConfig(&context, /*verifyAfterParse=*/false));
  if (module && failed(verifyWithHigherDialects(*module))) module = nullptr;
  if (module) nameFusedArguments(*module, sources);
  PASSMILL_TRY(check(success(module && succeeded(refuseLinkedFiles(*module))), job));
  return parsed;
}

std::string targetNamedBy(const ParsedMlir& parsed) { return namedTargetOf(*parsed.state->module); }

llvm::Expected<std::vector<v1::Specialization>> specializeMlir(ParsedMlir& parsed,
                                                               const MlirTarget& target) {
  const JobContext& job = parsed.state->job;
  std::vector<v1::Specialization> left;
  for (const v1::Specialization& fact : job.options.specializations()) {
    job.watch.start(Stage::kMlir, "specialize");
    llvm::Expected<bool> done = portable::specialize(*parsed.state->module, fact, target);
    if (!done) return done.takeError();
    if (!*done) left.push_back(fact);
  }
  return left;
}

llvm::Expected<KernelsMlir> makeKernels(ParsedMlir parsed, const MlirTarget& target) {
  const JobContext& job = parsed.state->job;
  const ModuleOp module = *parsed.state->module;
  KernelsMlir kernels = {.state = std::move(parsed.state), .target = target, .settings = {}};
  PASSMILL_TRY(check(readTargetSettings(module, target, kernels.settings), job));
  if (kernels.settings.subgroup_size != 0)
    kernels.target.subgroup_size = kernels.settings.subgroup_size;

  const v1::Options& options = job.options;
  PASSMILL_TRY(check(inlineResources(module), job));
  markMaskedOperations(module);
  if (!options.passes().empty()) {
    PASSMILL_TRY(check(runPipeline(module, options.passes(), job, /*from_request=*/true), job));
    if (options.emit() == v1::EMIT_MLIR) return kernels;
  }
  job.watch.start(Stage::kMlir, "inline-calls");
  inlineCalls(module);

  const bool optimize =
      options.passes().empty() && !options.codegen_only() && options.opt_level() > 0;
  PASSMILL_TRY(
      check(runPipeline(module, defaultPipeline(module, kernels.target, optimize), job), job));
  job.watch.start(Stage::kMlir, "verify");
  PASSMILL_TRY(check(mlir::verify(module), job));
  return kernels;
}

std::string printMlir(const KernelsMlir& kernels) {
  kernels.state->job.watch.start(Stage::kMlir, "print-module");
  std::string text;
  llvm::raw_string_ostream out(text);
  kernels.state->module->print(out);
  return text;
}

llvm::Expected<LlvmFromMlir> lowerToLlvm(KernelsMlir kernels, llvm::LLVMContext& context) {
  const JobContext& job = kernels.state->job;
  LlvmFromMlir lowered;
  lowered.module = translateToLlvm(*kernels.state->module, kernels.target, kernels.settings, job,
                                   context, lowered.table);
  PASSMILL_TRY(check(success(lowered.module != nullptr), job));
  return lowered;
}

llvm::Expected<BinaryFromMlir> lowerToBinary(KernelsMlir kernels) {
  const JobContext& job = kernels.state->job;
  BinaryFromMlir lowered;
  const LogicalResult outcome = kernels.target.vendor->actions.to_binary(
      *kernels.state->module, kernels.target, job, lowered.table, lowered.object);
  PASSMILL_TRY(check(outcome, job));
  return lowered;
}

void describeMlirPasses(v1::DescribeResponse& description) {
  registerPasses();
  const auto add = [&](StringRef name, const char* documentation) {
    const PassInfo* info = PassInfo::lookup(name);
    OpPassManager one;
    (void)info->addToPipeline(one, "", [](const llvm::Twine&) { return failure(); });
    std::string text;
    llvm::raw_string_ostream out(text);
    one.printAsTextualPipeline(out);

    v1::Pass& pass = *description.add_passes();
    pass.set_name(name.str());
    pass.set_summary(info->getPassDescription().str());
    pass.set_options(StringRef(text).split('{').second.rsplit('}').first.trim().str());
    pass.set_mlir(true);
    pass.set_documentation(documentation);
  };
  for (const OwnPass* pass : ownPasses()) add(pass->name, pass->documentation);
  for (const StringRef name : allowedUpstreamPasses()) add(name, "");
}

}  // namespace passmill::compiler
