#include "compiler/mlir/passes/pipeline.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/Pass/PassInstrumentation.h>

#include "compiler/driver/context/ir_printer.h"
#include "compiler/driver/context/job_context.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/passes/registry.h"
#include "compiler/mlir/vendor.h"

namespace passmill::compiler::portable {
namespace {

// The first name in the pipeline that is not an allowed pass. What stands before a '(' is the
// operation that the passes inside run on, and what is in braces is options.
std::optional<StringRef> firstForbiddenName(StringRef pipeline) {
  while (!pipeline.empty()) {
    const StringRef name =
        pipeline.take_until([](char c) { return StringRef(",(){").contains(c); });
    pipeline = pipeline.drop_front(name.size());
    if (!name.trim().empty() && !pipeline.starts_with("(") && !isAllowedPass(name.trim()))
      return name;
    // No allowed pass has options with braces of their own.
    pipeline = pipeline.starts_with("{") ? pipeline.split('}').second : pipeline.substr(1);
  }
  return std::nullopt;
}

class PassTimer : public PassInstrumentation {
 public:
  explicit PassTimer(Stopwatch& watch) : watch_(watch) {}

  // What only holds other passes has no argument, and no row.
  void runBeforePass(Pass* pass, Operation* operation) override {
    if (pass->getArgument().empty()) return;
    auto function = dyn_cast<FunctionOpInterface>(operation);
    watch_.setFunction(function ? function.getName() : "");
    watch_.push(watch_.row(Stage::kMlir, pass->getArgument()));
  }
  void runAfterPass(Pass* pass, Operation* /*operation*/) override {
    if (!pass->getArgument().empty()) watch_.pop();
  }
  void runAfterPassFailed(Pass* pass, Operation* operation) override {
    runAfterPass(pass, operation);
  }

 private:
  Stopwatch& watch_;
};

class PassPrinter : public PassInstrumentation {
 public:
  explicit PassPrinter(IrPrinter& printer) : printer_(printer) {}

  void runAfterPass(Pass* pass, Operation* operation) override {
    if (!printer_.wants(pass->getArgument())) return;
    printer_ << IrPrinter::heading("//", pass->getArgument()) << '\n';
    operation->print(printer_, OpPrintingFlags().useLocalScope());
    printer_ << '\n';
  }

 private:
  IrPrinter& printer_;
};

}  // namespace

std::string defaultPipeline(ModuleOp module, const MlirTarget& target, bool optimize) {
  std::string pipeline = usesTensors(module) ? "bufferize-tensors," : "";
  if (module.walk([](gpu::LaunchOp) { return WalkResult::interrupt(); }).wasInterrupted())
    pipeline += "gpu-launch-sink-index-computations,gpu-kernel-outlining,";
  const std::string index_bits = "index-bits=" + std::to_string(target.vendor->facts.index_bits);
  const std::string vendor = "vendor=" + target.vendor->facts.name.str();
  const std::string subgroup_size = "subgroup-size=" + std::to_string(target.subgroup_size);
  // Nothing may canonicalize before the loops are bound: that drops their mappings.
  pipeline += "results-to-out-params,shallow-store,fuse-loops{" + vendor + " " + subgroup_size +
              "},lower-reductions{" + index_bits + "},bind-gpu-loops{" + vendor + "},";
  if (optimize) pipeline += "shrink-gpu-buffers,";
  pipeline += "lower-group-reduce{" + subgroup_size + " " + index_bits + "},";
  return pipeline + (optimize ? "fuse-kernels,canonicalize,cse" : "canonicalize,cse");
}

LogicalResult runPipeline(ModuleOp module, StringRef pipeline, const JobContext& job,
                          bool from_request) {
  job.watch.start(Stage::kMlir, "build-pipeline");
  const Location nowhere = UnknownLoc::get(module.getContext());
  const auto refuse = [&](StringRef text) -> LogicalResult {
    const std::optional<StringRef> name = from_request ? firstForbiddenName(text) : std::nullopt;
    if (!name) return success();
    return emitError(nowhere)
           << "the pass '" << *name
           << "' is unknown or not allowed; 'passmill passes' lists those that are";
  };
  // Before parsing, so that no other pass is even made; and after, on what MLIR understood.
  if (failed(refuse(pipeline))) return failure();

  // As mlir-opt's --pass-pipeline has it, or without the module around it.
  const bool anchored = pipeline.starts_with("builtin.module(") && pipeline.ends_with(")");
  PassManager passes(module.getContext(), ModuleOp::getOperationName(),
                     PassManager::Nesting::Implicit);
  std::string text;
  llvm::raw_string_ostream out(text);
  if (failed(parsePassPipeline(anchored ? pipeline.split('(').second.drop_back() : pipeline, passes,
                               out))) {
    return emitError(nowhere) << "invalid pipeline: " << StringRef(text).split('\n').first;
  }
  if (from_request) passes.printAsTextualPipeline(out);
  if (failed(refuse(text))) return failure();

  // It copies the globals that a launch uses into that launch's module.
  if (pipeline.contains("gpu-kernel-outlining"))
    module.walk([](ModuleOp outer) { identifyVariables(outer); });
  passes.enableVerifier(from_request);
  passes.addInstrumentation(std::make_unique<PassTimer>(job.watch));
  passes.addInstrumentation(std::make_unique<PassPrinter>(job.printer));
  return passes.run(module);
}

}  // namespace passmill::compiler::portable
