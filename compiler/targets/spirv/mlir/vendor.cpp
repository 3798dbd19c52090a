// MLIR for Vulkan, through the spirv dialect and without LLVM.
#include "compiler/targets/spirv/mlir/vendor.h"

#include <mlir/Dialect/SPIRV/IR/SPIRVDialect.h>
#include <mlir/Dialect/SPIRV/IR/TargetAndABI.h>
#include <mlir/Dialect/SPIRV/Transforms/Passes.h>

#include "compiler/targets/spirv/mlir/convert_to_spirv.h"
#include "compiler/targets/spirv/mlir/emulated_types.h"
#include "compiler/targets/spirv/mlir/to_vulkan.h"

namespace passmill::compiler {
namespace {

using namespace portable;

constexpr std::array kOwnPasses = {&kConvertToSpirv};
constexpr std::array<StringLiteral, 2> kAllowedPasses = {"spirv-lower-abi-attrs",
                                                         "spirv-update-vce"};

constexpr VendorFacts kFacts = {
    .name = "vulkan",
    .dialect = {.name = "spirv"},
    .index_bits = kSpirvIndexBits,
    .has_pointers = false,
    // limits.h checks a block, against the module's environment.
    .launch_limits = {.block = std::nullopt, .grid = {65535, 65535, 65535}},
    .own_passes = kOwnPasses,
    .allowed_passes = kAllowedPasses,
};

StringRef impliedTarget(gpu::GPUModuleOp kernels) {
  return spirv::lookupTargetEnv(kernels) ? "vulkan" : "";
}

constexpr VendorActions kActions = {
    .register_dialect = [](DialectRegistry& registry) { registry.insert<spirv::SPIRVDialect>(); },
    .register_passes = spirv::registerSPIRVPasses,
    .implied_target = impliedTarget,
    .to_binary = lowerToVulkan,
};

}  // namespace

constinit const MlirVendor kSpirvMlir = {.facts = kFacts, .actions = kActions};

}  // namespace passmill::compiler
