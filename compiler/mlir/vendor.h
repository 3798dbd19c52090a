// All that differs by vendor in compiling MLIR. Each vendor defines one constant MlirVendor in
// targets/VENDOR/mlir/, and the code here knows vendors only through that.
#pragma once

#include "compiler/mlir/launch_limits.h"
#include "compiler/mlir/target.h"

namespace passmill::compiler {

struct JobContext;
struct KernelTable;

namespace portable {

struct LlvmLowering;
struct OwnPass;

// The vendor's own MLIR dialect.
struct VendorDialect {
  StringLiteral name;
  // A dialect of larger operations, which upstream lowers to this one. It counts as part of it.
  // Empty if there is none.
  StringLiteral higher_name = "";
  // Its operations stand for LLVM's intrinsics, and so may read a thread's own state. Its
  // attributes on a function are settings for LLVM's back end.
  bool wraps_llvm = false;
  // Marks a function as a kernel. Empty if there is none.
  StringLiteral kernel_attribute = "";
  // A function's attribute with one of these in its name sets the shape of its launch.
  ArrayRef<StringLiteral> launch_attributes = {};
  // How the operations start that wait for other threads, and have no "barrier" in their names.
  ArrayRef<StringLiteral> other_barriers = {};
  // How the operations start that every chip has.
  ArrayRef<StringLiteral> on_every_chip = {};
  // The operations at which all the threads of a block meet, by their whole names.
  ArrayRef<StringLiteral> block_barriers = {};
  // How the operations start that begin or complete accesses to buffers which are not their
  // operands.
  ArrayRef<StringLiteral> asynchronous = {};
  // How the operations start that act on the state of their own thread, so that no thread can run
  // them for another.
  ArrayRef<StringLiteral> for_each_thread = {};
  // How the operations start that the lanes of a subgroup compute together.
  ArrayRef<StringLiteral> for_whole_subgroup = {};
};

struct VendorFacts {
  // As in bind-gpu-loops{vendor=NAME}.
  StringLiteral name;
  VendorDialect dialect;
  unsigned index_bits;
  // A kernel takes a buffer as a pointer, and not as a binding of an array.
  bool has_pointers;
  LaunchLimits launch_limits;
  ArrayRef<const OwnPass*> own_passes = {};
  // Upstream's passes that a request may run. passes/registry.cpp says which qualify.
  ArrayRef<StringLiteral> allowed_passes = {};
};

// What one attribute in a gpu.module's list of targets says before a target is chosen.
struct NamedTarget {
  std::string name;
  bool links_files;
};

struct VendorActions {
  void (*register_dialect)(DialectRegistry& registry);
  // Upstream's passes that the vendor allows, or that its lowering runs.
  void (*register_passes)();

  // Refuses an operation of its higher dialect on which upstream's verifier would crash.
  LogicalResult (*check_unverified)(Operation* op) = [](Operation*) { return success(); };

  // Nothing for another vendor's attribute.
  std::optional<NamedTarget> (*named_target)(Attribute attribute) = [](Attribute) {
    return std::optional<NamedTarget>();
  };
  // The target that the module implies in some other way. Empty if none.
  StringRef (*implied_target)(gpu::GPUModuleOp kernels) = [](gpu::GPUModuleOp) {
    return StringRef();
  };
  // Reads the vendor's target attribute. What it says of the whole binary goes into `settings`, and
  // the rest onto the module's functions. Fails on what cannot be honoured.
  LogicalResult (*read_settings)(gpu::GPUModuleOp kernels, StringRef chip,
                                 TargetSettings& settings) =
      [](gpu::GPUModuleOp, StringRef, TargetSettings&) { return success(); };

  // A vendor has one of these two: its part in lowering/to_llvm.h, or a lowering of its own, which
  // adds the kernels and the launch plan to `table`.
  const LlvmLowering* to_llvm = nullptr;
  LogicalResult (*to_binary)(ModuleOp module, const MlirTarget& target, const JobContext& job,
                             KernelTable& table, std::string& binary) = nullptr;
};

// What a pass that makes kernels of loops needs to know of a vendor.
struct LoopTarget {
  LaunchLimits limits;
  unsigned index_bits;
  bool has_pointers;
};

// By a vendor's name, or "any" for what suits them all. For another name, an error at `where`.
std::optional<LoopTarget> loopTargetNamed(StringRef name, Operation* where);

// The vendor's dialect that the operation is in. Null if it is portable.
const VendorDialect* vendorDialectOf(Operation* op);

// Whether it is a vendor's, and its name starts as one in that list of its dialect does.
bool isListedIn(Operation* op, ArrayRef<StringLiteral> VendorDialect::* list);

// A gpu.barrier, or one of a vendor's that all the threads of a block must reach too.
bool isBlockBarrier(Operation* op);

// Whether `holds` does for any vendor's dialect. A module may use them all, whatever its target.
bool anyVendorDialect(function_ref<bool(const VendorDialect&)> holds);

bool startsWithAny(StringRef name, ArrayRef<StringLiteral> prefixes);

}  // namespace portable

struct MlirVendor {
  portable::VendorFacts facts;
  portable::VendorActions actions;
};

}  // namespace passmill::compiler
