#include "compiler/llvm/optimize.h"

#include <llvm/Analysis/LazyCallGraph.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/IPO/GlobalDCE.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/driver/context/ir_printer.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

StringRef functionNameOf(const Any& unit) {
  if (const auto* const* function = any_cast<const Function*>(&unit)) return (*function)->getName();
  if (const auto* const* loop = any_cast<const Loop*>(&unit)) {
    return (*loop)->getHeader()->getParent()->getName();
  }
  if (const auto* const* component = any_cast<const LazyCallGraph::SCC*>(&unit)) {
    return (*component)->begin()->getFunction().getName();
  }
  return "";
}

// A loop alone says little, so its whole function is printed.
void printAfter(StringRef pass, const Any& unit, IrPrinter& printer) {
  if (!printer.wants(pass)) return;
  printer << IrPrinter::heading(";", pass) << '\n';
  if (const auto* const* module = any_cast<const Module*>(&unit)) printer << **module;
  if (const auto* const* function = any_cast<const Function*>(&unit)) printer << **function;
  if (const auto* const* loop = any_cast<const Loop*>(&unit)) {
    printer << *(*loop)->getHeader()->getParent();
  }
  if (const auto* const* component = any_cast<const LazyCallGraph::SCC*>(&unit)) {
    for (const LazyCallGraph::Node& node : **component) printer << node.getFunction();
  }
}

// Feeds the stopwatch from the pass manager's callbacks.
class PassTimer {
 public:
  PassTimer(PassInstrumentationCallbacks& callbacks, Stopwatch& watch)
      : callbacks_(callbacks), watch_(watch) {
    callbacks.registerBeforeNonSkippedPassCallback([this](StringRef pass, const Any& unit) {
      if (enter(pass)) watch_.setFunction(functionNameOf(unit));
    });
    callbacks.registerAfterPassCallback(
        [this](StringRef pass, const Any&, const PreservedAnalyses&) { leave(pass); });
    callbacks.registerAfterPassInvalidatedCallback(
        [this](StringRef pass, const PreservedAnalyses&) { leave(pass); });
    callbacks.registerBeforeAnalysisCallback([this](StringRef pass, const Any&) { enter(pass); });
    callbacks.registerAfterAnalysisCallback([this](StringRef pass, const Any&) { leave(pass); });
  }

 private:
  // What only holds other passes has no row. The little time that it spends between two of them
  // goes on cleaning up after the first, and counts as the first's.
  std::optional<Stopwatch::RowId> rowOf(StringRef class_name) {
    // A class's name is a static string, so its address identifies it.
    const auto [entry, added] = rows_.try_emplace(class_name.data());
    if (added && !isSpecialPass(class_name, {"PassManager", "PassAdaptor", "AnalysisManagerProxy",
                                             "RepeatedPass", "ModuleInlinerWrapperPass",
                                             "PassInstrumentationAnalysis"})) {
      const StringRef name = callbacks_.getPassNameForClassName(class_name);
      entry->second = watch_.row(Stage::kOptimize, name.empty() ? class_name : name);
    }
    return entry->second;
  }

  bool enter(StringRef class_name) {
    const auto row = rowOf(class_name);
    if (row) watch_.push(*row);
    return row.has_value();
  }

  void leave(StringRef class_name) {
    if (rowOf(class_name)) watch_.pop();
  }

  PassInstrumentationCallbacks& callbacks_;
  Stopwatch& watch_;
  DenseMap<const char*, std::optional<Stopwatch::RowId>> rows_;
};

}  // namespace

Error runPipeline(Module& module, StringRef pipeline, TargetMachine& machine,
                  const JobContext& job) {
  Stopwatch& watch = job.watch;
  watch.start(Stage::kOptimize, "build-pipeline");
  PassInstrumentationCallbacks callbacks;
  const PassTimer timer(callbacks, watch);
  if (!job.options.print_after().empty()) {
    callbacks.registerAfterPassCallback([&](StringRef pass, const Any& unit, const auto&) {
      printAfter(callbacks.getPassNameForClassName(pass), unit, job.printer);
    });
  }
  // Functions marked optnone stay as they are.
  callbacks.registerShouldRunOptionalPassCallback([](StringRef, const Any& unit) {
    const auto* const* function = any_cast<const Function*>(&unit);
    if (function != nullptr) return !(*function)->hasOptNone();
    const auto* const* loop = any_cast<const Loop*>(&unit);
    return loop == nullptr || !(*loop)->getHeader()->getParent()->hasOptNone();
  });

  LoopAnalysisManager loop_analyses;
  FunctionAnalysisManager function_analyses;
  CGSCCAnalysisManager call_graph_analyses;
  ModuleAnalysisManager module_analyses;
  PassBuilder builder(&machine, PipelineTuningOptions(), std::nullopt, &callbacks);
  builder.registerModuleAnalyses(module_analyses);
  builder.registerCGSCCAnalyses(call_graph_analyses);
  builder.registerFunctionAnalyses(function_analyses);
  builder.registerLoopAnalyses(loop_analyses);
  builder.crossRegisterProxies(loop_analyses, function_analyses, call_graph_analyses,
                               module_analyses);

  ModulePassManager passes;
  if (Error error = builder.parsePassPipeline(passes, pipeline)) {
    return compileError("invalid pipeline: " + toString(std::move(error)));
  }
  passes.run(module, module_analyses);
  watch.start(Stage::kOptimize, "free-analyses");
  return Error::success();
}

void removeUnreachable(Module& module) {
  ModuleAnalysisManager none;
  GlobalDCEPass().run(module, none);
}

}  // namespace passmill::compiler
