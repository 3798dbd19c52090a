// MLIR for AMD, through the rocdl dialect and LLVM.
#include "compiler/targets/amd/mlir/vendor.h"

#include <mlir/Conversion/Passes.h>
#include <mlir/Dialect/LLVMIR/ROCDLDialect.h>

#include "compiler/targets/amd/mlir/lowering.h"
#include "compiler/targets/amd/mlir/target_attribute.h"

namespace passmill::compiler {
namespace {

using namespace portable;

constexpr std::array<StringLiteral, 1> kLaunchAttributes = {"work_group_size"};
constexpr std::array<StringLiteral, 3> kOnEveryChip = {"rocdl.workitem.", "rocdl.workgroup.",
                                                       "rocdl.barrier"};

constexpr VendorFacts kFacts = {
    .name = "amd",
    .dialect = {.name = "rocdl",
                .wraps_llvm = true,
                .kernel_attribute = "rocdl.kernel",
                .launch_attributes = kLaunchAttributes,
                .on_every_chip = kOnEveryChip},
    .index_bits = 64,
    .has_pointers = true,
    // The dispatch packet counts threads, in 32 bits.
    .launch_limits = {.block = BlockSize{1024, 1024, 1024},
                      .grid = {INT32_MAX, INT32_MAX, INT32_MAX},
                      .grid_threads = UINT32_MAX},
};

constexpr VendorActions kActions = {
    .register_dialect = [](DialectRegistry& registry) { registry.insert<ROCDL::ROCDLDialect>(); },
    .register_passes = registerConvertGpuOpsToROCDLOps,
    .named_target = namedAmdTarget,
    .read_settings = readAmdSettings,
    .to_llvm = &kAmdLowering,
};

}  // namespace

constinit const MlirVendor kAmdMlir = {.facts = kFacts, .actions = kActions};

}  // namespace passmill::compiler
