#pragma once

#include <llvm/IR/LLVMContext.h>

#include <memory>
#include <optional>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/driver/context/ir_printer.h"
#include "compiler/llvm/backend_options.h"
#include "compiler/mlir/front_end.h"
#include "compiler/targets/backend.h"
#include "worker/worker.pb.h"

namespace passmill::compiler {

// Owns all that one job makes, and the values that pass between stages refer into it. There are two
// reasons why they do not own it themselves. Freeing a module takes a while, which should come
// after the reply has gone. And one of LLVM's fatal errors never returns, but is still answered
// from what is here.
struct Workspace {
  // The arguments outlive it.
  Workspace(const worker::Job& message, const v1::Limits& limits, worker::Breadcrumb& breadcrumb);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  const worker::Job& message;
  Stopwatch watch;
  IrPrinter printer;
  Diagnostics diagnostics;
  const JobContext job;

  std::unique_ptr<const Target> target;
  std::optional<MlirWorkspace> mlir;
  ScopedLlvmOptions llvm_options;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module;
  std::unique_ptr<CodeGenerator> generator;

  // LLVM's global state is in doubt, so the process must take no further job.
  bool tainted = false;
};

}  // namespace passmill::compiler
