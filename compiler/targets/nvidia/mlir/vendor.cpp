// MLIR for NVIDIA, through the nvvm dialect and LLVM.
#include "compiler/targets/nvidia/mlir/vendor.h"

#include <mlir/Conversion/Passes.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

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

constexpr VendorFacts kFacts = {
    .name = "nvidia",
    .dialect = {.name = "nvvm",
                .wraps_llvm = true,
                .kernel_attribute = "nvvm.kernel",
                .launch_attributes = kLaunchAttributes,
                .other_barriers = kOtherBarriers,
                .on_every_chip = kOnEveryChip},
    .index_bits = 64,
    .has_pointers = true,
    .launch_limits = {.block = BlockSize{1024, 1024, 64}, .grid = {INT32_MAX, 65535, 65535}},
};

void registerConversions() {
  registerConvertGpuOpsToNVVMOps();
  registerConvertNVVMToLLVMPass();
}

constexpr VendorActions kActions = {
    .register_dialect = [](DialectRegistry& registry) { registry.insert<NVVM::NVVMDialect>(); },
    .register_passes = registerConversions,
    .named_target = namedNvidiaTarget,
    .read_settings = readNvidiaSettings,
    .to_llvm = &kNvidiaLowering,
};

}  // namespace

constinit const MlirVendor kNvidiaMlir = {.facts = kFacts, .actions = kActions};

}  // namespace passmill::compiler
