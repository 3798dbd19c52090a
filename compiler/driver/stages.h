// The stages from LLVM IR to a binary. Each takes the type that the one before it returns, so the
// compiler keeps their order:
//
//   text or bitcode ─load─▶ LoadedModule ─check─▶ CheckedModule ─prepare─▶ PreparedModule
//     ─optimize─▶ OptimizedModule ─generateCode─▶ Object ─link─▶ Output
//
// MLIR has stages of its own (compiler/mlir/front_end.h), and joins these as a LoadedModule or as
// an Object. PTX takes only `assemble`. compile.cpp says where a job enters and where it leaves.
#pragma once

#include <llvm/Support/Error.h>

#include <string>
#include <vector>

#include "compiler/driver/workspace.h"

namespace passmill::compiler {

// What each of these stages is handed beside its input.
struct StageContext {
  const JobContext& job;
  const Target& target;
  Backend& backend;
  Scope scope;
  Workspace& workspace;

  [[nodiscard]] bool emits(v1::Emit what) const { return job.options.emit() == what; }
};

// Valid IR with the target's triple, and what the request asks of LLVM IR.
struct LoadedModule {
  llvm::Module& ir;
  // Empty for the default pipeline.
  llvm::StringRef pipeline;
  std::vector<v1::Specialization> specializations;
  // Only MLIR's launch plan, so far.
  KernelTable table = {};
};

// It is fit for the target, has the user's libraries and the specializations in it, and its kernels
// are listed.
struct CheckedModule {
  llvm::Module& ir;
  CodeGenerator& generator;
  llvm::StringRef pipeline;
  KernelTable table;
};

// It has only what its kernels and the host can reach, and calls for all that it will need of the
// device libraries. This is the form that is split into parts.
struct PreparedModule {
  CheckedModule checked;
};

// It is complete and optimized, and has only math that the back end gets right.
struct OptimizedModule {
  llvm::Module& ir;
  CodeGenerator& generator;
  KernelTable table;
};

// The back end's own output: an ELF object, ISA text, PTX or SPIR-V.
struct Object {
  std::string bytes;
  KernelTable table;
};

// What a job returns, of whichever kind --emit names.
struct Output {
  std::string bytes;
  KernelTable table = {};
  // See Binary::details.
  v1::Result details = {};
  // If it has steps, they make the output, and all else is empty. The last of them is `finish`.
  worker::Continuation rest = {};
};

llvm::Expected<LoadedModule> load(const DecodedInput& input, const StageContext& context);
llvm::Expected<LoadedModule> load(LlvmFromMlir lowered,
                                  std::vector<v1::Specialization> specializations,
                                  const StageContext& context);

llvm::Expected<CheckedModule> check(LoadedModule loaded, const StageContext& context);

PreparedModule prepare(CheckedModule checked, const StageContext& context);

llvm::Expected<OptimizedModule> optimize(PreparedModule prepared, const StageContext& context);

// In place of prepare and optimize: the user's pipeline on the user's module, as opt would run it.
llvm::Expected<OptimizedModule> runOnlyPipeline(CheckedModule checked, const StageContext& context);

llvm::Expected<Output> print(OptimizedModule optimized, const StageContext& context);
llvm::Expected<Output> print(const KernelsMlir& kernels, const StageContext& context);

// `input` is the job's, which tells a part from the other parts of its module.
llvm::Expected<Object> generateCode(OptimizedModule optimized, llvm::StringRef input,
                                    const StageContext& context);

// `table` has the kernels that the objects must hold.
llvm::Expected<Output> link(llvm::ArrayRef<llvm::StringRef> objects, KernelTable table,
                            const StageContext& context);

// All the way from PTX.
llvm::Expected<Output> assemble(const DecodedInput& input, const StageContext& context);

// The end of `link` or `assemble`, where the daemon has run the assembler.
llvm::Expected<Output> finish(const worker::StepInput& input, const StageContext& context);

void addTable(KernelTable table, v1::Result& result);

// Fails if the request wants a binary with something to launch, and there is no kernel.
llvm::Error requireKernels(const KernelTable& table, const StageContext& context);

}  // namespace passmill::compiler
