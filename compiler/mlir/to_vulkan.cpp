// MLIR for Vulkan: convert-to-spirv, the kernels' interface, and serialization.
#include <mlir/Dialect/SPIRV/IR/SPIRVOps.h>
#include <mlir/Dialect/SPIRV/IR/TargetAndABI.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Target/SPIRV/Serialization.h>

#include "compiler/kernel_table.h"
#include "compiler/mlir/launch_plan.h"
#include "compiler/mlir/lowering.h"
#include "compiler/mlir/pipeline.h"
#include "compiler/mlir/subgroup_capability.h"
#include "proto/results.h"

namespace passmill::compiler::portable {
namespace {

constexpr MlirTarget kVulkan = {.dialect = MlirTarget::Dialect::kSpirv};

// Turns an entry point's arguments into variables: buffers into bindings of set 0, in order, and
// all else into one block of push constants.
void lowerInterface(spirv::FuncOp entry, bool disjoint, v1::Kernel& kernel) {
  Builder outside(entry.getLoc(), entry);
  Builder inside = Builder::atBlockBegin(entry.getLoc(), &entry.front());
  SmallVector<BlockArgument> constants;
  SmallVector<Type> members;
  SmallVector<uint32_t> offsets;
  uint32_t end = 0;
  uint32_t binding = 0;
  for (BlockArgument argument : entry.getArguments()) {
    v1::Argument& listed = *kernel.add_arguments();
    if (isa<spirv::PointerType>(argument.getType())) {
      auto variable = spirv::GlobalVariableOp::create(
          outside, argument.getType(),
          (entry.getName() + ".arg" + Twine(argument.getArgNumber())).str(), 0, binding);
      // Otherwise a driver takes different bindings not to overlap.
      if (!disjoint) variable->setAttr("aliased", outside.getUnitAttr());
      argument.replaceAllUsesWith(spirv::AddressOfOp::create(inside, variable));
      listed.set_type("buffer");
      listed.set_set(0);
      listed.set_binding(binding++);
      continue;
    }
    // A boolean has no size.
    members.push_back(argument.getType().isInteger(1) ? inside.getI32Type() : argument.getType());
    const unsigned bytes = bytesOf(members.back(), kVulkan);
    offsets.push_back(llvm::alignTo(end, bytes));
    end = offsets.back() + bytes;
    constants.push_back(argument);
    llvm::raw_string_ostream(*listed.mutable_type()) << members.back();
    listed.set_offset(offsets.back());
    listed.set_size(bytes);
  }

  if (llvm::any_of(constants, [](Value constant) { return !constant.use_empty(); })) {
    const Type type = spirv::PointerType::get(spirv::StructType::get(members, offsets),
                                              spirv::StorageClass::PushConstant);
    const Value block = spirv::AddressOfOp::create(
        inside, spirv::GlobalVariableOp::create(
                    outside, type, (entry.getName() + ".constants").str(), FlatSymbolRefAttr()));
    for (auto [index, constant] : llvm::enumerate(constants)) {
      const Value member = spirv::ConstantOp::create(
          inside, inside.getI32Type(), inside.getI32IntegerAttr(static_cast<int32_t>(index)));
      Value value =
          spirv::LoadOp::create(inside, spirv::AccessChainOp::create(inside, block, member));
      if (value.getType() != constant.getType()) {
        value = spirv::INotEqualOp::create(
            inside, value, spirv::ConstantOp::getZero(value.getType(), entry.getLoc(), inside));
      }
      constant.replaceAllUsesWith(value);
    }
  }
  entry.front().eraseArguments(0, entry.getNumArguments());
  entry.removeArgAttrsAttr();
  entry.setType(inside.getFunctionType({}, {}));
}

v1::Kernel& addKernel(StringRef name, v1::Result& result) {
  v1::Kernel& kernel = *result.add_kernels();
  kernel.set_name(validUtf8(name));
  kernel.set_symbol(kernel.name());
  return kernel;
}

// Whether every function that launches the kernel promises buffers that do not overlap.
bool hasDisjointBuffers(const std::string& kernel, const v1::Result& result) {
  return llvm::all_of(result.launches(), [&](const v1::Launch& launch) {
    return launch.kernel() != kernel ||
           llvm::any_of(result.functions(), [&](const v1::Function& function) {
             return function.name() == launch.function() && function.disjoint_buffers();
           });
  });
}

LogicalResult refuseExternalCalls(ModuleOp module) {
  const WalkResult walked = module.walk([](CallOpInterface call) -> WalkResult {
    auto callee = dyn_cast_or_null<FunctionOpInterface>(call.resolveCallable());
    if (!callee || !callee.isExternal()) return WalkResult::advance();
    return call.emitError("Vulkan has no libraries, so '") << callee.getName() << "' needs a body";
  });
  return failure(walked.wasInterrupted());
}

// The one spirv.module, which the input may have brought itself.
spirv::ModuleOp convert(ModuleOp module, const JobContext& job) {
  SmallVector<spirv::ModuleOp> converted;
  const auto find = [&] {
    module.walk([&](spirv::ModuleOp found) { converted.push_back(found); });
  };
  find();
  if (converted.empty()) {
    if (!prepareKernels(module, kVulkan, job) ||
        failed(runPipeline(module, "convert-to-spirv{convert-gpu-modules=true}", job))) {
      return {};
    }
    find();
  }
  if (converted.size() != 1)
    module.emitError("has several spirv.module operations, and a binary is one");
  return converted.size() == 1 ? converted.front() : spirv::ModuleOp();
}

}  // namespace

LogicalResult lowerToVulkan(ModuleOp module, const JobContext& job, std::string& binary) {
  if (failed(refuseExternalCalls(module))) return failure();
  spirv::ModuleOp spirv = convert(module, job);
  if (!spirv) return failure();

  job.watch.start(Stage::kMlir, "lower-interface");
  for (spirv::EntryPointOp entry : spirv.getOps<spirv::EntryPointOp>())
    addKernel(entry.getFn(), job.result);
  for (spirv::FuncOp function : spirv.getOps<spirv::FuncOp>()) {
    if (!function->hasAttr(spirv::getEntryPointABIAttrName())) continue;
    v1::Kernel& kernel = addKernel(function.getName(), job.result);
    lowerInterface(function, hasDisjointBuffers(kernel.name(), job.result), kernel);
  }
  placeLaunchArguments(job.result);
  if (job.options.fp_contract() == v1::FP_CONTRACT_OFF) {
    spirv.walk([](Operation* op) {
      if (isa<spirv::FAddOp, spirv::FSubOp, spirv::FMulOp>(op))
        op->setAttr("no_contraction", UnitAttr::get(op->getContext()));
    });
  }
  spirv->moveBefore(module.getBody(), module.getBody()->begin());
  while (Operation* other = spirv->getNextNode()) other->erase();
  if (spirv::lookupTargetEnv(spirv)) {
    if (failed(runPipeline(module, "spirv.module(spirv-lower-abi-attrs,spirv-update-vce)", job)))
      return failure();
  }

  job.watch.start(Stage::kCodegen, "serialize-spirv");
  if (failed(declareSubgroupVariables(spirv))) return failure();
  SmallVector<uint32_t> words;
  if (failed(mlir::verify(spirv)) || failed(spirv::serialize(spirv, words))) return failure();
  binary.assign(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t));
  return success();
}

}  // namespace passmill::compiler::portable
