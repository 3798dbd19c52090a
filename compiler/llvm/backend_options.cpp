#include "compiler/llvm/backend_options.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/CommandLine.h>

#include <array>

#include "compiler/driver/context/diagnostics.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

struct AllowedOption {
  StringRef name;
  v1::Vendor vendor;
  // With spaces between. Empty for a number.
  StringRef values;
  bool list = false;
};

constexpr StringRef kFlag = "true false";
constexpr StringRef kNumber = "";
constexpr StringRef kStockMath = "stock-math";
constexpr v1::Vendor kAll = v1::VENDOR_UNSPECIFIED;
constexpr v1::Vendor kAmd = v1::VENDOR_AMD;
constexpr v1::Vendor kNvidia = v1::VENDOR_NVIDIA;

// An option belongs here if it names no file, prints nothing, changes no more of the code's meaning
// than its precision, and is read anew by each compile.
constexpr std::array kAllowed = std::to_array<AllowedOption>({
    {"disable-lsr", kAll, kFlag},
    {"disable-machine-licm", kAll, kFlag},
    {"disable-machine-sink", kAll, kFlag},
    {"enable-memcpyopt-without-libcalls", kAll, kFlag},
    {"enable-misched", kAll, kFlag},
    {"enable-post-misched", kAll, kFlag},
    {"inline-threshold", kAll, kNumber},
    {"pragma-unroll-threshold", kAll, kNumber},
    {"sink-insts-to-avoid-spills", kAll, kFlag},
    {kStockMath, kAll, kFlag},
    {"unroll-max-count", kAll, kNumber},
    {"unroll-runtime", kAll, kFlag},
    {"unroll-threshold", kAll, kNumber},
    {"amdgpu-atomic-optimizer-strategy", kAmd, "DPP Iterative None"},
    {"amdgpu-disable-clustered-low-occupancy-reschedule", kAmd, kFlag},
    {"amdgpu-disable-loop-alignment", kAmd, kFlag},
    {"amdgpu-disable-unclustered-high-rp-reschedule", kAmd, kFlag},
    {"amdgpu-dpp-combine", kAmd, kFlag},
    {"amdgpu-early-ifcvt", kAmd, kFlag},
    {"amdgpu-early-inline-all", kAmd, kFlag},
    {"amdgpu-enable-vopd", kAmd, kFlag},
    {"amdgpu-function-calls", kAmd, kFlag},
    {"amdgpu-inline-max-bb", kAmd, kNumber},
    {"amdgpu-internalize-symbols", kAmd, kFlag},
    {"amdgpu-kernarg-preload-count", kAmd, kNumber},
    {"amdgpu-load-store-vectorizer", kAmd, kFlag},
    {"amdgpu-max-memory-clause", kAmd, kNumber},
    {"amdgpu-mfma-vgpr-form", kAmd, kFlag},
    {"amdgpu-promote-alloca-to-vector-limit", kAmd, kNumber},
    {"amdgpu-scalarize-global-loads", kAmd, kFlag},
    {"amdgpu-sched-strategy", kAmd,
     "max-ilp max-memory-clause iterative-ilp iterative-minreg iterative-maxocc"},
    {"amdgpu-schedule-metric-bias", kAmd, kNumber},
    {"amdgpu-schedule-relaxed-occupancy", kAmd, kFlag},
    {"amdgpu-sdwa-peephole", kAmd, kFlag},
    {"amdgpu-set-wave-priority", kAmd, kFlag},
    {"amdgpu-unroll-threshold-local", kAmd, kNumber},
    {"amdgpu-unroll-threshold-private", kAmd, kNumber},
    {"amdgpu-use-amdgpu-trackers", kAmd, kFlag},
    {"nvptx-approx-log2f32", kNvidia, kFlag},
    {"nvptx-fma-level", kNvidia, "0 1 2"},
    {"nvptx-mad-wide-opt", kNvidia, kFlag},
    {"nvptx-no-f16-math", kNvidia, kFlag},
    {"nvptx-no-f32x2", kNvidia, kFlag},
    {"nvptx-prec-divf32", kNvidia, "0 1 2 3"},
    {"nvptx-prec-sqrtf32", kNvidia, kFlag},
    {"nvptx-rsqrt-approx-opt", kNvidia, kFlag},
    {"nvptx-sched4reg", kNvidia, kFlag},
    {"nvptx-short-ptr", kNvidia, kFlag},
    {"nvvm-reflect-add", kNvidia, "__CUDA_PREC_SQRT=0 __CUDA_PREC_SQRT=1"},
    {"spirv-emit-op-names", v1::VENDOR_SPIRV, kFlag},
    {"spirv-ext", v1::VENDOR_SPIRV,
     "+SPV_EXT_shader_atomic_float16_add +SPV_EXT_shader_atomic_float_add "
     "+SPV_EXT_shader_atomic_float_min_max +SPV_INTEL_subgroups +SPV_KHR_bit_instructions "
     "+SPV_KHR_cooperative_matrix +SPV_KHR_expect_assume +SPV_KHR_float_controls "
     "+SPV_KHR_integer_dot_product +SPV_KHR_linkonce_odr +SPV_KHR_no_integer_wrap_decoration "
     "+SPV_KHR_shader_clock +SPV_KHR_subgroup_rotate +SPV_KHR_uniform_group_instructions",
     true},
});

}  // namespace

void describeBackendOptions(v1::DescribeResponse& description) {
  for (const AllowedOption& allowed : kAllowed) {
    const cl::Option* known = cl::getRegisteredOptions().lookup(allowed.name);
    if (known == nullptr && allowed.name != kStockMath) continue;
    v1::BackendOption& option = *description.add_backend_options();
    option.set_name(allowed.name.str());
    option.set_vendor(allowed.vendor);
    option.set_list(allowed.list);
    option.set_summary(known != nullptr
                           ? known->HelpStr.str()
                           : "Leave math to LLVM's back end, even where it is inexact");
    if (allowed.values.empty()) continue;
    for (const StringRef value : split(allowed.values, ' ')) option.add_values(value.str());
  }
}

bool isForLlvm(StringRef setting) {
  const StringRef name = setting.split('=').first;
  // LLVM would drop a variable from the part that defines it, because its uses are in other parts.
  return name != "amdgpu-internalize-symbols" && name != kStockMath;
}

bool wantsStockMath(const v1::Options& options) {
  return is_contained(options.backend_options(), kStockMath.str() + "=true");
}

ScopedLlvmOptions::~ScopedLlvmOptions() {
  for (cl::Option* option : changed_) option->reset();
}

Error ScopedLlvmOptions::set(StringRef name, StringRef value) {
  cl::Option* option = cl::getRegisteredOptions().lookup(name);
  if (option != nullptr) changed_.push_back(option);
  if (option == nullptr || option->addOccurrence(0, name, value)) {
    return compileError("LLVM does not take the option '" + name + "=" + value + "'");
  }
  return Error::success();
}

Error ScopedLlvmOptions::setRequested(const v1::Options& options) {
  for (const StringRef setting : options.backend_options()) {
    const auto [name, value] = setting.split('=');
    if (none_of(kAllowed, [&](const AllowedOption& allowed) { return allowed.name == name; })) {
      return compileError("the back-end option '" + name + "' is not allowed");
    }
    if (isForLlvm(setting)) PASSMILL_TRY(set(name, value));
  }
  return Error::success();
}

}  // namespace passmill::compiler
