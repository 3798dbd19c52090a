// One job, from its input to its result.
#pragma once

#include <llvm/IR/LLVMContext.h>
#include <llvm/Support/Error.h>

#include <memory>
#include <string>
#include <vector>

#include "compiler/driver/context/ir_printer.h"
#include "compiler/driver/context/job_context.h"
#include "compiler/llvm/backend_options.h"
#include "compiler/llvm/parse.h"
#include "compiler/mlir/front_end.h"
#include "compiler/targets/backend.h"
#include "worker/worker.pb.h"

namespace passmill::compiler {

// Destroying one takes a while, so send its result first.
class Compilation {
 public:
  Compilation(const worker::Job& job, Toolchain& toolchain, worker::Breadcrumb& breadcrumb);
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;
  ~Compilation();

  const worker::JobResult& run(const std::string& input);

  // Ends the job from inside one of LLVM's fatal error handlers.
  const worker::JobResult& abandon(v1::Outcome outcome, llvm::StringRef reason);

 private:
  void blame();
  llvm::Error dispatch(const std::string& input);
  llvm::Error identify(const std::string& input);
  llvm::Error compile(const std::string& input);
  llvm::Error linkParts(const std::string& input);

  llvm::Error compileLlvm(const std::string& input);
  llvm::Error compileMlir(const DecodedInput& decoded, const std::string& input);
  llvm::Error finishSpirv(llvm::StringRef module);

  llvm::Expected<std::unique_ptr<llvm::Module>> load(const DecodedInput& input);
  llvm::Error linkUserLibraries();
  llvm::Error check();
  llvm::Error requireKernels() const;
  bool split();
  llvm::Error optimize();
  llvm::Error emit(const std::string& input);
  llvm::Error setOutput(llvm::Expected<std::string> output);

  [[nodiscard]] bool isPart() const { return kind_ == worker::Job::KIND_PART; }
  [[nodiscard]] bool emits(v1::Emit what) const { return job_.options.emit() == what; }
  [[nodiscard]] bool isLinkedLater() const { return isPart() && !emits(v1::EMIT_KERNELS); }
  // The user's pipeline on the user's module, as opt would run it.
  [[nodiscard]] bool onlyRunsPasses() const {
    return emits(v1::EMIT_LLVM) && !llvm_passes_.empty();
  }

  worker::JobResult reply_;
  Stopwatch watch_;
  IrPrinter printer_;
  const worker::Job& message_;
  worker::Job::Kind kind_;
  JobContext job_;
  // The request's pipeline, unless that is for MLIR.
  llvm::StringRef llvm_passes_;
  // The specializations that are not MLIR's to apply.
  std::vector<v1::Specialization> llvm_facts_;
  std::optional<MlirWorkspace> mlir_;
  ScopedLlvmOptions llvm_options_;
  llvm::LLVMContext context_;
  std::unique_ptr<llvm::Module> module_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace passmill::compiler
