#include "compiler/mlir/front_end.h"

#include <llvm/IR/Module.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Dialect/Index/IR/IndexDialect.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/LLVMIR/ROCDLDialect.h>
#include <mlir/Dialect/SPIRV/IR/SPIRVDialect.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

#include <cstring>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/mlir/kernel_module.h"
#include "compiler/mlir/lowering.h"
#include "compiler/mlir/origins.h"
#include "compiler/mlir/passes/passes.h"
#include "compiler/mlir/pipeline.h"
#include "compiler/mlir/rewrites/structured_vectors.h"
#include "compiler/mlir/specialize.h"
#include "compiler/mlir/target_attributes.h"

namespace passmill::compiler::portable {
namespace {

// The module can mention no dialect but these.
DialectRegistry makeRegistry() {
  DialectRegistry registry;
  registry.insert<affine::AffineDialect, arith::ArithDialect, cf::ControlFlowDialect,
                  func::FuncDialect, gpu::GPUDialect, index::IndexDialect, LLVM::LLVMDialect,
                  math::MathDialect, memref::MemRefDialect, NVVM::NVVMDialect, ROCDL::ROCDLDialect,
                  scf::SCFDialect, spirv::SPIRVDialect, ub::UBDialect, vector::VectorDialect>();
  return registry;
}

class FrontEnd : public MlirFrontEnd {
 public:
  explicit FrontEnd(const JobContext& job)
      : job_(job), context_(makeRegistry(), MLIRContext::Threading::DISABLED) {
    context_.printOpOnDiagnostic(false);
    context_.getDiagEngine().registerHandler([this](Diagnostic& diagnostic) {
      add(diagnostic);
      for (Diagnostic& note : diagnostic.getNotes()) add(note);
    });
  }

  llvm::Error parse(const DecodedInput& input) override {
    job_.watch.start(Stage::kParse, "parse");
    PASSMILL_TRY(input.checkNesting(job_.limits));
    llvm::SourceMgr sources;
    sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(input.content, kOwnText), {});
    module_ = parseSourceFile<ModuleOp>(sources, &context_);
    if (module_) nameFusedArguments(sources);
    return check(success(module_ && succeeded(refuseLinkedFiles(*module_))));
  }

  llvm::Expected<bool> specialize(const v1::Specialization& fact,
                                  const MlirTarget& target) override {
    job_.watch.start(Stage::kMlir, "specialize");
    return portable::specialize(*module_, fact, target);
  }

  std::string namedTarget() override { return targetNamedBy(*module_); }

  llvm::Error transform(const MlirTarget& target) override {
    const FailureOr<TargetSettings> settings = TargetSettings::read(*module_, target);
    PASSMILL_TRY(check(settings));
    settings_ = settings.value_or(TargetSettings());
    const v1::Options& options = job_.options;
    markMaskedOperations(*module_);
    if (!options.passes().empty()) {
      PASSMILL_TRY(check(runPipeline(*module_, options.passes(), job_, /*from_request=*/true)));
      if (options.emit() == v1::EMIT_MLIR) return llvm::Error::success();
    }
    job_.watch.start(Stage::kMlir, "inline-calls");
    inlineCalls(*module_);

    const bool optimize =
        options.passes().empty() && !options.codegen_only() && options.opt_level() > 0;
    PASSMILL_TRY(
        check(runPipeline(*module_, defaultPipeline(*module_, adjusted(target), optimize), job_)));
    job_.watch.start(Stage::kMlir, "verify");
    return check(mlir::verify(*module_));
  }

  std::string print() override {
    job_.watch.start(Stage::kMlir, "print-module");
    std::string text;
    llvm::raw_string_ostream out(text);
    module_->print(out);
    return text;
  }

  llvm::Expected<std::unique_ptr<llvm::Module>> lowerToLlvm(const MlirTarget& target,
                                                            llvm::LLVMContext& context) override {
    std::unique_ptr<llvm::Module> lowered =
        portable::lowerToLlvm(*module_, adjusted(target), context, job_);
    PASSMILL_TRY(check(success(lowered != nullptr)));
    settings_.applyTo(*lowered);
    return lowered;
  }

  llvm::Expected<std::string> lowerToSpirv() override {
    std::string binary;
    PASSMILL_TRY(check(lowerToVulkan(*module_, job_, binary)));
    return binary;
  }

 private:
  [[nodiscard]] MlirTarget adjusted(MlirTarget target) const {
    if (settings_.wave_size != 0) target.subgroup_size = settings_.wave_size;
    return target;
  }

  // The parser forgets the names of values, and fuse-kernels has remarks to make about these.
  void nameFusedArguments(llvm::SourceMgr& sources) {
    for (func::FuncOp host : module_->getOps<func::FuncOp>()) {
      if (!host->hasAttr(kFuseAttribute)) continue;
      for (BlockArgument argument : host.getArguments()) {
        const auto place = dyn_cast<FileLineColLoc>(argument.getLoc());
        if (!place || place.getFilename() != kOwnText) continue;
        const char* text =
            sources.FindLocForLineAndColumn(1, place.getLine(), place.getColumn()).getPointer();
        if (text == nullptr || *text != '%') continue;
        const StringRef name(text + 1, std::strcspn(text + 1, ": \t\r\n"));
        argument.setLoc(NameLoc::get(StringAttr::get(&context_, name), place));
      }
    }
  }

  // A location is reported by its name. No file is opened for it.
  void add(const Diagnostic& diagnostic) {
    compiler::Location location;
    if (const auto place = diagnostic.getLocation()->findInstanceOf<FileLineColRange>()) {
      location = {.file = place.getFilename() == kOwnText ? "" : place.getFilename().str(),
                  .line = place.getStartLine(),
                  .column = place.getStartColumn()};
    }
    constexpr std::array kSeverities = {v1::SEVERITY_NOTE, v1::SEVERITY_WARNING, v1::SEVERITY_ERROR,
                                        v1::SEVERITY_REMARK};
    report(job_.result, kSeverities.at(static_cast<size_t>(diagnostic.getSeverity())),
           diagnostic.str(), location);
  }

  llvm::Error check(LogicalResult outcome) const {
    PASSMILL_TRY(failIfReported(job_.result));
    if (succeeded(outcome)) return llvm::Error::success();
    return compileError("MLIR failed " + job_.watch.breadcrumb().describe());
  }

  const JobContext& job_;
  MLIRContext context_;
  OwningOpRef<ModuleOp> module_;
  TargetSettings settings_;
};

}  // namespace
}  // namespace passmill::compiler::portable

namespace passmill::compiler {

std::unique_ptr<MlirFrontEnd> makeMlirFrontEnd(const JobContext& job) {
  job.watch.start(Stage::kParse, "create-context");
  portable::registerPasses();
  return std::make_unique<portable::FrontEnd>(job);
}

}  // namespace passmill::compiler
