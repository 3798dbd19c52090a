// A target is what a job compiles for: a chip such as gfx942, or an environment such as vulkan.
// This header has its constant facts. None of them has state, so they can be asked in any order.
// backend.h has the actions.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/Support/Alignment.h>
#include <llvm/TargetParser/Triple.h>

#include <array>
#include <optional>
#include <string>

namespace llvm {
class Argument;
class Function;
class GlobalValue;
class LLVMContext;
class Module;
class Type;
}  // namespace llvm

namespace passmill::v1 {
class Options;
}

namespace passmill::partition {
struct Prices;
}

namespace passmill::compiler {

namespace math {
struct Rules;
}

struct MlirVendor;

// x, y and z. Empty if there is none.
using BlockShape = llvm::SmallVector<unsigned, 3>;

// What a chip allows one block.
struct BlockLimits {
  std::array<unsigned, 3> extents;
  // Static and dynamic workgroup memory together.
  uint64_t shared_bytes;
};

// How LLVM IR marks a kernel, and how a host finds and calls one.
struct KernelAbi {
  bool (*isKernel)(const llvm::Function& function);
  // The block size that the kernel insists on. compiler/llvm/kernel_attributes.h has OpenCL's way.
  BlockShape (*requiredBlock)(const llvm::Function& kernel) = [](const llvm::Function&) {
    return BlockShape();
  };
  // Makes it insist on this one. False if it cannot.
  bool (*requireBlock)(llvm::Function& kernel, llvm::ArrayRef<unsigned> block) =
      [](llvm::Function&, llvm::ArrayRef<unsigned>) { return false; };
  // The most threads that the kernel's own attributes allow in a block. Null if they cannot say.
  unsigned (*maxBlockThreads)(const llvm::Function& kernel) = nullptr;
  // An argument's alignment in the buffer that passes them. Null if no buffer does.
  llvm::Align (*argumentAlignment)(const llvm::Argument& argument, llvm::Type& type) = nullptr;
  // A name as the output spells it.
  std::string (*symbolFor)(llvm::StringRef name) = [](llvm::StringRef name) { return name.str(); };
};

// What LLVM IR the target takes.
struct IrRules {
  // Of its own intrinsics, such as "llvm.amdgcn.". Other targets' are refused.
  llvm::StringRef intrinsic_prefix;
  bool (*acceptsTriple)(const llvm::Triple& triple);
  // Between two address spaces.
  bool (*isLegalCast)(unsigned from, unsigned to);
  // Whether the back end or the driver supplies this undefined symbol.
  bool (*isProvided)(const llvm::GlobalValue& declaration);
  // Why this symbol is undefined, if the vendor knows better than the usual advice. Else empty.
  std::string (*explainUndefined)(llvm::StringRef name) = nullptr;
  // Readies a new context, before any IR is put into it.
  void (*prepareContext)(llvm::LLVMContext& context) = nullptr;
  // Whether generating code for this module leaves state in LLVM that a later job would see.
  bool (*taintsProcess)(const llvm::Module& module) = nullptr;
  // Passes that the back end cannot do without, when the default pipeline has not run.
  llvm::StringRef required_passes = "always-inline,globaldce";
  // The variables that start with this set the modes of the device libraries.
  llvm::StringRef control_prefix = {};
  // The program that assembles the back end's text, whose messages start with its name.
  llvm::StringRef assembler = {};

  [[nodiscard]] bool isControl(llvm::StringRef name) const {
    return !control_prefix.empty() && name.starts_with(control_prefix);
  }
};

// How modules may be split by kernel.
struct SplitRules {
  // False if this module must stay whole.
  bool (*allows)(const llvm::Module& module);
  // They decide how many parts pay.
  const partition::Prices* prices;
  // Variables in this address space exist once for each block.
  unsigned workgroup_space = 3;
  // The library functions that start with this share state, so their callers stay together.
  llvm::StringRef stateful_prefix = {};
  // A directive in inline assembly lasts beyond its function.
  bool directives_are_global = false;
  // The host can look up the address of a function that is no kernel.
  bool host_sees_functions = false;
  // Clears the options that only Backend::link reads, so that they are not in a part's key.
  void (*clearLinkOptions)(v1::Options& options) = nullptr;
};

struct Target {
  // In its canonical spelling, such as "gfx90a:xnack-". It points into the job.
  llvm::StringRef name;
  // The same without its features. Empty for an environment.
  llvm::StringRef chip;
  // A number that orders the vendor's chips: 9 for gfx942, and 90 for sm_90.
  unsigned generation = 0;
  llvm::Triple triple;
  // The layout of a module that states none.
  std::string default_layout;
  const IrRules* ir;
  const KernelAbi* abi;
  // See compiler/llvm/math/treatments.h. Null leaves all math to LLVM's back end.
  const math::Rules* math = nullptr;
  // Null if every module stays whole.
  const SplitRules* split = nullptr;
  // Nothing, if only the device knows.
  std::optional<BlockLimits> block_limits = std::nullopt;
  // Unless the module says otherwise. 0 if only the device knows.
  unsigned subgroup_size = 0;
  // Null if the target takes no MLIR.
  const MlirVendor* mlir = nullptr;
};

}  // namespace passmill::compiler
