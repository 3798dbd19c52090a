// MLIR for NVIDIA, through the nvvm dialect and LLVM.
#include "compiler/targets/nvidia/mlir/vendor.h"

#include <mlir/Conversion/Passes.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/NVGPU/IR/NVGPUDialect.h>

#include "compiler/targets/nvidia/mlir/lowering.h"
#include "compiler/targets/nvidia/mlir/target_attribute.h"

namespace passmill::compiler {
namespace {

using namespace portable;

constexpr std::array<StringLiteral, 2> kLaunchAttributes = {"ntid", "cluster"};
constexpr std::array<StringLiteral, 2> kOtherBarriers = {"nvvm.bar.", "nvvm.cluster.wait"};
constexpr std::array<StringLiteral, 5> kOnEveryChip = {
    "nvvm.read.ptx.sreg.tid", "nvvm.read.ptx.sreg.ntid", "nvvm.read.ptx.sreg.ctaid",
    "nvvm.read.ptx.sreg.nctaid", "nvvm.barrier0"};
constexpr std::array<StringLiteral, 1> kBlockBarriers = {"nvvm.barrier0"};
constexpr std::array<StringLiteral, 10> kAsynchronous = {
    "nvgpu.device_async_wait", "nvgpu.mbarrier.arrive",   "nvgpu.mbarrier.init",
    "nvgpu.mbarrier.test",     "nvgpu.mbarrier.try",      "nvgpu.tma.async",
    "nvgpu.warpgroup.mma",     "nvvm.cp.async.bulk.wait", "nvvm.cp.async.wait",
    "nvvm.wgmma.wait"};
constexpr std::array<StringLiteral, 6> kForEachThread = {
    "nvgpu.device_async_create_group", "nvgpu.device_async_wait", "nvgpu.mbarrier.create",
    "nvgpu.warpgroup.generate",        "nvvm.cp.async.commit",    "nvvm.cp.async.wait"};
constexpr std::array<StringLiteral, 8> kForWholeSubgroup = {
    "nvgpu.ldmatrix", "nvgpu.mma",     "nvgpu.warpgroup.mma", "nvvm.ldmatrix",
    "nvvm.mma",       "nvvm.stmatrix", "nvvm.wgmma",          "nvvm.wmma"};

constexpr VendorFacts kFacts = {
    .name = "nvidia",
    .dialect = {.name = "nvvm",
                .higher_name = "nvgpu",
                .wraps_llvm = true,
                .kernel_attribute = "nvvm.kernel",
                .launch_attributes = kLaunchAttributes,
                .other_barriers = kOtherBarriers,
                .on_every_chip = kOnEveryChip,
                .block_barriers = kBlockBarriers,
                .asynchronous = kAsynchronous,
                .for_each_thread = kForEachThread,
                .for_whole_subgroup = kForWholeSubgroup},
    .index_bits = 64,
    .has_pointers = true,
    .launch_limits = {.block = BlockSize{1024, 1024, 64}, .grid = {INT32_MAX, 65535, 65535}},
};

void registerConversions() {
  registerConvertGpuOpsToNVVMOps();
  registerConvertNVGPUToNVVMPass();
  registerConvertNVVMToLLVMPass();
}

constexpr VendorActions kActions = {
    .register_dialect =
        [](DialectRegistry& registry) {
          registry.insert<nvgpu::NVGPUDialect, NVVM::NVVMDialect>();
        },
    .register_passes = registerConversions,
    .named_target = namedNvidiaTarget,
    .read_settings = readNvidiaSettings,
    .to_llvm = &kNvidiaLowering,
};

}  // namespace

constinit const MlirVendor kNvidiaMlir = {.facts = kFacts, .actions = kActions};

}  // namespace passmill::compiler
