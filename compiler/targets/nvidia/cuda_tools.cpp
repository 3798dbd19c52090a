#include "compiler/targets/nvidia/cuda_tools.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/llvm/backend_options.h"
#include "compiler/llvm/math_modes.h"
#include "compiler/targets/nvidia/nvvm_reflect.h"
#include "compiler/targets/nvidia/resolve/names.h"

namespace passmill::compiler::nvidia {

using namespace llvm;

namespace {

constexpr const char* kLibdevice = "libdevice";

}  // namespace

CudaTools::CudaTools(ToolFiles& files)
    : ptxas_path_(files.useProgram(resolve::kPtxasProgram)),
      libdevice_path_(files.path(resolve::kLibdevice)) {
  if (auto bitcode = files.read(resolve::kLibdevice, libdevice_path_))
    bitcode_.add(kLibdevice, std::move(*bitcode));
}

bool CudaTools::hasLibdevice() const { return bitcode_.has(kLibdevice); }

Ptxas& CudaTools::ptxas() {
  if (!ptxas_) ptxas_.emplace(ptxas_path_);
  return *ptxas_;
}

Error CudaTools::linkLibdevice(Module& module, const v1::Options& options) {
  if (none_of(undefinedSymbols(module), [](StringRef name) { return name.starts_with("__nv_"); })) {
    return Error::success();
  }
  if (!hasLibdevice()) {
    return compileError("the module calls libdevice, and the daemon has none: " + kInstallAdvice);
  }
  // libdevice has two modes. What the module or the request says of one holds for every call.
  const bool states_ftz = module.getModuleFlag("nvvm-reflect-ftz") != nullptr;
  const SqrtChoice sqrt(module, options);
  std::map<MathModes, std::vector<CallBase*>> groups;
  for (const auto& [modes, calls] : relaxedCalls(module)) {
    const MathModes open = {
        .flush_denormals = modes.flush_denormals && !states_ftz,
        .approximate_sqrt = modes.approximate_sqrt && !sqrt.requested && !sqrt.stated};
    if (open != MathModes{}) append_range(groups[open], calls);
  }
  for (const auto& [modes, calls] : groups) {
    PASSMILL_TRY(bitcode_.linkCopy(module, {kLibdevice}, calls, [&](Module& copy) {
      if (modes.flush_denormals) answerReflection(copy, "__CUDA_FTZ", 1);
      if (modes.approximate_sqrt) answerReflection(copy, "__CUDA_PREC_SQRT", 0);
    }));
  }
  return bitcode_.link(module, {kLibdevice});
}

SqrtChoice::SqrtChoice(const Module& module, const v1::Options& options)
    : requested(backendOption(options, kReflectOption).has_value()) {
  if (const auto* flag =
          mdconst::dyn_extract_or_null<ConstantInt>(module.getModuleFlag("nvvm-reflect-prec-sqrt")))
    stated = !flag->isZero();
}

}  // namespace passmill::compiler::nvidia
