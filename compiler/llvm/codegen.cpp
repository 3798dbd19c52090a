// The back ends run on the legacy pass manager, which has no callbacks. Its own timers make system
// calls, and the time-trace profiler is slow and misses passes. So a marker pass goes in front of
// each real one, and switches the stopwatch when it runs. A marker needs nothing and preserves
// everything, so the real passes are scheduled as they would be without it. An analysis that is
// scheduled for a pass counts as that pass's time.
#include "compiler/llvm/codegen.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/LoopPass.h>
#include <llvm/Analysis/RuntimeLibcallInfo.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/CodeGen/Passes.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/PassInfo.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/driver/context/ir_printer.h"
#include "compiler/llvm/assembler_guard.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

struct Mark {
  Stopwatch& watch;
  Stopwatch::RowId previous;
  Stopwatch::RowId next;

  [[nodiscard]] bool pass(StringRef function) const {
    watch.setFunction(function);
    watch.start(next);
    return false;
  }
};

template <class Kind>
class Marker : public Kind {
 public:
  explicit Marker(const Mark& mark) : Kind(id), mark_(mark) {}

  [[nodiscard]] StringRef getPassName() const override { return "timing marker"; }
  void getAnalysisUsage(AnalysisUsage& usage) const override { usage.setPreservesAll(); }

  using Kind::doFinalization;
  using Kind::doInitialization;
  bool doInitialization(Module& /*module*/) override {
    mark_.watch.resume(mark_.next);
    return false;
  }
  // Passes are finalized last to first.
  bool doFinalization(Module& /*module*/) override {
    mark_.watch.resume(mark_.previous);
    return false;
  }

 protected:
  [[nodiscard]] const Mark& mark() const { return mark_; }

 private:
  static inline char id;
  Mark mark_;
};

struct ModuleMarker : Marker<ModulePass> {
  using Marker::Marker;
  bool runOnModule(Module& /*module*/) override { return mark().pass(""); }
};

struct FunctionMarker : Marker<FunctionPass> {
  using Marker::Marker;
  bool runOnFunction(Function& function) override { return mark().pass(function.getName()); }
};

struct LoopMarker : Marker<LoopPass> {
  using Marker::Marker;
  bool runOnLoop(Loop* loop, LPPassManager& /*manager*/) override {
    return mark().pass(loop->getHeader()->getParent()->getName());
  }
};

bool describesVariables(const Module& module) {
  return any_of(module, [](const Function& function) {
    return any_of(instructions(function), std::mem_fn(&Instruction::hasDbgRecords));
  });
}

class TimedPassManager : public legacy::PassManager {
 public:
  TimedPassManager(const Module& module, const JobContext& job)
      : module_(module),
        watch_(job.watch),
        printer_(job.printer),
        last_row_(watch_.row(Stage::kCodegen, "build-pipeline")) {}

  void add(Pass* pass) override {
    Pass* printing = nullptr;
    if (pass->getAsImmutablePass() == nullptr) {
      const PassInfo* info = Pass::lookupPassInfo(pass->getPassID());
      const StringRef name = info ? info->getPassArgument() : pass->getPassName();
      // With line tables alone it has nothing to track, yet takes a tenth of a large kernel's time.
      if (pass->getPassID() == &LiveDebugValuesID && !printer_.wants(name) &&
          !describesVariables(module_)) {
        delete pass;
        return;
      }
      addMarkerFor(*pass, name);
      if (printer_.wants(name)) {
        printing = pass->createPrinterPass(printer_, IrPrinter::heading(";", name));
      }
    }
    PassManager::add(pass);
    if (printing != nullptr) PassManager::add(printing);
  }

 private:
  void addMarkerFor(const Pass& pass, StringRef name) {
    const Mark mark{
        .watch = watch_, .previous = last_row_, .next = watch_.row(Stage::kCodegen, name)};
    if (pass.getPassKind() == PT_Module) {
      PassManager::add(new ModuleMarker(mark));
    } else if (pass.getPassKind() == PT_Loop && last_kind_ == PT_Loop) {
      // A function pass here would part two passes that take turns on each loop.
      PassManager::add(new LoopMarker(mark));
    } else {
      PassManager::add(new FunctionMarker(mark));
    }
    last_row_ = mark.next;
    last_kind_ = pass.getPassKind();
  }

  const Module& module_;
  Stopwatch& watch_;
  IrPrinter& printer_;
  Stopwatch::RowId last_row_;
  PassKind last_kind_ = PT_Module;
};

// Keeps no more than the limit, however much the back end writes.
class BoundedStream : public raw_pwrite_stream {
 public:
  explicit BoundedStream(uint64_t limit) : limit_(limit) { SetBuffered(); }
  ~BoundedStream() override { flush(); }

  std::optional<std::string> take() {
    flush();
    return size_ <= limit_ ? std::optional(std::move(bytes_)) : std::nullopt;
  }

 private:
  void write_impl(const char* data, size_t size) override {
    size_ += size;
    if (size_ <= limit_) bytes_.append(data, size);
  }
  void pwrite_impl(const char* data, size_t size, uint64_t offset) override {
    flush();
    if (size_ <= limit_) bytes_.replace(offset, size, data, size);
  }
  [[nodiscard]] uint64_t current_pos() const override { return size_; }

  std::string bytes_;
  uint64_t size_ = 0;
  uint64_t limit_;
};

}  // namespace

std::unique_ptr<TargetMachine> createMachine(const Triple& triple, StringRef cpu,
                                             StringRef features, const v1::Options& request) {
  TargetOptions options;
  if (request.fp_contract() == v1::FP_CONTRACT_FAST) options.AllowFPOpFusion = FPOpFusion::Fast;
  if (request.fp_contract() == v1::FP_CONTRACT_OFF) options.AllowFPOpFusion = FPOpFusion::Strict;
  options.MCOptions.AsmVerbose = request.emit() == v1::EMIT_ASM;
  std::string error;
  const llvm::Target* target = TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) reportFatalInternalError(Twine(error));
  return std::unique_ptr<TargetMachine>(
      target->createTargetMachine(triple, cpu, features, options, Reloc::PIC_, std::nullopt,
                                  static_cast<CodeGenOptLevel>(request.opt_level())));
}

Expected<std::string> runCodegen(Module& module, TargetMachine& machine, CodeGenFileType type,
                                 const JobContext& job) {
  job.watch.start(Stage::kCodegen, "build-pipeline");
  guardAssembler(machine.getTarget());
  BoundedStream out(job.limits.output_bytes());
  {
    TimedPassManager passes(module, job);
    passes.add(new TargetLibraryInfoWrapperPass(module.getTargetTriple()));
    passes.add(new RuntimeLibraryInfoWrapper(module.getTargetTriple()));
    if (machine.addPassesToEmitFile(passes, out, nullptr, type)) {
      return compileError("the back end cannot write this kind of file");
    }
    passes.run(module);
    job.watch.start(Stage::kCodegen, "free-pipeline");
  }
  PASSMILL_TRY(job.diagnostics.failIfReported());
  std::optional<std::string> bytes = out.take();
  if (!bytes) return outputTooLarge(job.limits);
  return std::move(*bytes);
}

}  // namespace passmill::compiler
