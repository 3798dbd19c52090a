// MLIR for AMD, through the rocdl dialect and LLVM.
#include "compiler/targets/amd/mlir/vendor.h"

#include <mlir/Conversion/Passes.h>
#include <mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h>
#include <mlir/Dialect/AMDGPU/Transforms/Passes.h>
#include <mlir/Dialect/LLVMIR/ROCDLDialect.h>

#include "compiler/targets/amd/mlir/amdgpu_dialect.h"
#include "compiler/targets/amd/mlir/lowering.h"
#include "compiler/targets/amd/mlir/target_attribute.h"

namespace passmill::compiler {
namespace {

using namespace portable;

constexpr std::array<StringLiteral, 1> kLaunchAttributes = {"work_group_size"};
constexpr std::array<StringLiteral, 3> kOnEveryChip = {"rocdl.workitem.", "rocdl.workgroup.",
                                                       "rocdl.barrier"};
constexpr std::array<StringLiteral, 3> kBlockBarriers = {"amdgpu.lds_barrier", "rocdl.barrier",
                                                         "rocdl.s.barrier"};
constexpr std::array<StringLiteral, 2> kWaits = {"amdgpu.memory_counter_wait", "rocdl.s.wait"};
constexpr std::array<StringLiteral, 14> kForWholeSubgroup = {"amdgpu.dpp",
                                                             "amdgpu.gather_to_lds",
                                                             "amdgpu.mfma",
                                                             "amdgpu.permlane_swap",
                                                             "amdgpu.scaled_ext_packed_matrix",
                                                             "amdgpu.scaled_mfma",
                                                             "amdgpu.scaled_wmma",
                                                             "amdgpu.sparse_mfma",
                                                             "amdgpu.swizzle_bitmode",
                                                             "amdgpu.transpose_load",
                                                             "amdgpu.wmma",
                                                             "rocdl.mfma",
                                                             "rocdl.smfmac",
                                                             "rocdl.wmma"};

constexpr VendorFacts kFacts = {
    .name = "amd",
    .dialect = {.name = "rocdl",
                .higher_name = "amdgpu",
                .wraps_llvm = true,
                .kernel_attribute = "rocdl.kernel",
                .launch_attributes = kLaunchAttributes,
                .on_every_chip = kOnEveryChip,
                .block_barriers = kBlockBarriers,
                .asynchronous = kWaits,
                .for_each_thread = kWaits,
                .for_whole_subgroup = kForWholeSubgroup},
    .index_bits = 64,
    .has_pointers = true,
    // The dispatch packet counts threads, in 32 bits.
    .launch_limits = {.block = BlockSize{1024, 1024, 1024},
                      .grid = {INT32_MAX, INT32_MAX, INT32_MAX},
                      .grid_threads = UINT32_MAX},
};

void registerConversions() {
  registerConvertGpuOpsToROCDLOps();
  amdgpu::registerAmdgpuEmulateAtomicsPass();
}

constexpr VendorActions kActions = {
    .register_dialect =
        [](DialectRegistry& registry) {
          registry.insert<amdgpu::AMDGPUDialect, ROCDL::ROCDLDialect>();
        },
    .register_passes = registerConversions,
    .check_unverified = checkUnverifiedAmdgpu,
    .named_target = namedAmdTarget,
    .read_settings = readAmdSettings,
    .to_llvm = &kAmdLowering,
};

}  // namespace

constinit const MlirVendor kAmdMlir = {.facts = kFacts, .actions = kActions};

}  // namespace passmill::compiler
