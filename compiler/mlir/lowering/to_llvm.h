// From kernels in the gpu dialect to LLVM IR, by upstream's conversions. Errors are diagnostics.
#pragma once

#include "compiler/mlir/lowering/llvm_arithmetic.h"
#include "compiler/mlir/lowering/origins.h"
#include "compiler/mlir/rewrites/threads/lane_exchanges.h"
#include "compiler/mlir/vendor.h"

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace passmill::compiler::portable {

// A vendor's part in it.
struct LlvmLowering {
  // Adds the conversions from the memory spaces that have names to LLVM's numbers.
  void (*number_spaces)(TypeConverter& types);
  // Whether a kernel can allocate and free memory.
  bool has_malloc;
  MathLibraryFlaws math_library;
  const LaneInstructions* lane_instructions;

  // Of the vendor's dialect to LLVM IR.
  void (*register_translation)(DialectRegistry& registry);
  // Rewrites what else its conversion lacks, and refuses what it would get wrong.
  LogicalResult (*before_conversion)(gpu::GPUModuleOp kernels, StringRef chip,
                                     const Origins& origins);
  // The passes that need the loops and branches still structured. Each is followed by a comma.
  StringRef (*first_passes)(gpu::GPUModuleOp kernels) = [](gpu::GPUModuleOp) {
    return StringRef();
  };
  // The passes that leave only the llvm dialect and the vendor's, with buffers as bare pointers.
  std::string (*conversion_passes)(gpu::GPUModuleOp kernels, StringRef chip);
  // Corrects what they made.
  void (*after_conversion)(gpu::GPUModuleOp kernels) = [](gpu::GPUModuleOp) {};
  // Passes the settings on to the back end.
  void (*apply_settings)(const TargetSettings& settings, llvm::Module& module);
};

// Adds the launch plan to the table. Null on failure.
std::unique_ptr<llvm::Module> translateToLlvm(ModuleOp module, const MlirTarget& target,
                                              const TargetSettings& settings, const JobContext& job,
                                              llvm::LLVMContext& context, KernelTable& table);

}  // namespace passmill::compiler::portable
