// All that differs by vendor. A Backend serves one job.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/Support/Alignment.h>
#include <llvm/Support/Error.h>
#include <llvm/TargetParser/Triple.h>

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "compiler/driver/context/job_context.h"
#include "compiler/llvm/backend_options.h"
#include "compiler/mlir/target.h"

namespace llvm {
class Argument;
class Function;
class GlobalValue;
class Module;
class TargetMachine;
class Type;
}  // namespace llvm

namespace passmill::compiler {

// How a vendor's modules may be split by kernel.
struct SplitRules {
  // Variables in this address space exist once for each block.
  unsigned workgroup_space = 3;
  // Every part gets a copy of the definitions that start with this, for the libraries to read.
  llvm::StringRef control_prefix = {};
  // The library functions that start with this share state, so their callers stay together.
  llvm::StringRef stateful_prefix = {};
  // A directive in inline assembly lasts beyond its function.
  bool directives_are_global = false;
  // The host can look up the address of a function that is no kernel.
  bool host_sees_functions = false;
};

// What a chip allows one block.
struct BlockLimits {
  std::array<unsigned, 3> extents;
  // Static and dynamic workgroup memory together.
  uint64_t shared_bytes;
};

class Backend {
 public:
  explicit Backend(const JobContext& job) : job_(job) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend();

  // Facts about the target.

  [[nodiscard]] virtual llvm::Triple triple() const = 0;
  // The layout of a module that states none.
  [[nodiscard]] virtual std::string defaultLayout() const { return triple().computeDataLayout(); }
  [[nodiscard]] virtual bool acceptsTriple(const llvm::Triple& triple) const = 0;
  [[nodiscard]] virtual bool ownsIntrinsic(llvm::StringRef name) const = 0;
  [[nodiscard]] virtual bool isLegalCast(unsigned from, unsigned to) const = 0;
  [[nodiscard]] virtual bool isKernel(const llvm::Function& function) const = 0;
  // Nothing, if only the device knows.
  [[nodiscard]] virtual std::optional<BlockLimits> blockLimits() const { return std::nullopt; }
  // The kernel's name in the output.
  [[nodiscard]] virtual std::string symbolFor(llvm::StringRef name) const { return name.str(); }
  // x, y and z, or nothing.
  [[nodiscard]] virtual llvm::SmallVector<unsigned, 3> requiredBlock(
      const llvm::Function& kernel) const;
  // The most threads that the kernel's own attributes allow in a block, if they say.
  [[nodiscard]] virtual std::optional<unsigned> maxBlockThreads(
      const llvm::Function& /*kernel*/) const {
    return std::nullopt;
  }
  // Makes it require this one. False if it cannot.
  [[nodiscard]] virtual bool requireBlock(llvm::Function& kernel,
                                          llvm::ArrayRef<unsigned> block) const;
  // Nothing, if arguments are not passed in a buffer.
  [[nodiscard]] virtual std::optional<llvm::Align> argumentAlignment(const llvm::Argument& argument,
                                                                     llvm::Type& type) const = 0;
  // Whether the back end or the driver supplies this undefined symbol.
  [[nodiscard]] virtual bool isProvided(const llvm::GlobalValue& declaration) const = 0;
  [[nodiscard]] virtual std::string explainUndefined(llvm::StringRef name) const;
  // Nothing, if this module must stay whole.
  [[nodiscard]] virtual std::optional<SplitRules> splitRules(const llvm::Module& module) const = 0;
  // Nothing, if the target takes no MLIR.
  [[nodiscard]] virtual std::optional<MlirTarget> mlirTarget() const = 0;
  // Passes that the back end cannot do without, when the default pipeline has not run.
  [[nodiscard]] virtual llvm::StringRef requiredPasses() const { return "always-inline,globaldce"; }
  // Whether generating code for this module leaves state in LLVM that a later job would see.
  [[nodiscard]] virtual bool taintsProcess(const llvm::Module& /*module*/) const { return false; }

  // The stages, in order.

  // Checks what the module says of its chip against the target, and makes it say the target.
  virtual llvm::Error adopt(llvm::Module& module) = 0;
  // Available after adopt.
  virtual llvm::TargetMachine& machine() = 0;
  // Hides what nobody outside a binary of these kernels can reach.
  virtual void internalize(llvm::Module& /*module*/, bool /*is_part*/) {}
  virtual llvm::Error linkLibraries(llvm::Module& /*module*/) { return llvm::Error::success(); }
  // The last word on the optimized module.
  virtual llvm::Error prepareCodegen(llvm::Module& /*module*/) { return llvm::Error::success(); }
  // Makes the names of a part's own symbols differ from those of any other part.
  virtual void isolatePart(llvm::Module& /*module*/, llvm::StringRef /*unique_suffix*/) {}
  // An input for link.
  virtual llvm::Expected<std::string> emitObject(llvm::Module& module) = 0;
  // Returns the validated binary, and completes the result's kernels and requirements. A target
  // whose modules are split returns text for EMIT_ASM.
  virtual llvm::Expected<std::string> link(llvm::ArrayRef<llvm::StringRef> objects) = 0;
  // The text of a linked binary, for a target whose MLIR does not go through LLVM.
  virtual llvm::Expected<std::string> disassemble(llvm::StringRef binary);
  // In place of emitObject and link.
  virtual llvm::Expected<std::string> emitAssembly(llvm::Module& module);

 protected:
  [[nodiscard]] const JobContext& job() const { return job_; }
  // Options for LLVM that last as long as the job.
  ScopedLlvmOptions& llvmOptions() { return llvm_options_; }
  [[nodiscard]] std::unique_ptr<llvm::TargetMachine> createMachine(const llvm::Triple& triple,
                                                                   llvm::StringRef cpu,
                                                                   llvm::StringRef features) const;

 private:
  const JobContext& job_;
  ScopedLlvmOptions llvm_options_;
};

// One for each vendor. Adding a vendor takes one of these and a line in backend.cpp.
struct Vendor {
  void (*initialize)();
  // Adds the vendor's targets and tools.
  void (*describe)(const Toolchain& toolchain, v1::DescribeResponse& description);
  // Null if the target is another vendor's.
  std::unique_ptr<Backend> (*create)(const JobContext& job);
  // Empty if the module is another vendor's, or names no target.
  std::string (*targetNamedBy)(const llvm::Module& module);
};

extern const Vendor kAmdgpu;
extern const Vendor kNvptx;
extern const Vendor kSpirv;

llvm::ArrayRef<const Vendor*> vendors();

// The "target-cpu" of the first function that has one, looking at kernels first.
llvm::StringRef namedCpu(const llvm::Module& module);

}  // namespace passmill::compiler
