#include "compiler/llvm/backend_options.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/CommandLine.h>

#include <array>

#include "compiler/driver/context/diagnostics.h"
#include "compiler/targets/vendor.h"

namespace passmill::compiler {
namespace {

using namespace llvm;

constexpr StringRef kFlag = AllowedOption::kFlag;
constexpr StringRef kNumber = AllowedOption::kNumber;
constexpr StringRef kSplitEveryKernel = "split-every-kernel";
constexpr StringRef kStockMath = "stock-math";

// For every vendor.
constexpr std::array kAllowedOptions = std::to_array<AllowedOption>({
    {"disable-lsr", kFlag},
    {"disable-machine-licm", kFlag},
    {"disable-machine-sink", kFlag},
    {"enable-memcpyopt-without-libcalls", kFlag},
    {"enable-misched", kFlag},
    {"enable-post-misched", kFlag},
    {"inline-threshold", kNumber},
    {"pragma-unroll-threshold", kNumber},
    {"sink-insts-to-avoid-spills", kFlag},
    {.name = kSplitEveryKernel,
     .values = kFlag,
     .for_llvm = false,
     .summary = "Compile and cache each kernel by itself, whatever that costs"},
    {.name = kStockMath,
     .values = kFlag,
     .for_llvm = false,
     .summary = "Leave math to LLVM's back end, even where it is inexact"},
    {"unroll-max-count", kNumber},
    {"unroll-runtime", kFlag},
    {"unroll-threshold", kNumber},
});

// Null if a request may not set it.
const AllowedOption* findAllowed(StringRef name) {
  const auto among = [&](ArrayRef<AllowedOption> options) {
    const auto* found = std::ranges::find(options, name, &AllowedOption::name);
    return found != options.end() ? found : nullptr;
  };
  for (const Vendor* vendor : vendors()) {
    if (const AllowedOption* own = among(vendor->options)) return own;
  }
  return among(kAllowedOptions);
}

void describe(ArrayRef<AllowedOption> options, v1::Vendor vendor,
              v1::DescribeResponse& description) {
  for (const AllowedOption& allowed : options) {
    const cl::Option* known = cl::getRegisteredOptions().lookup(allowed.name);
    if (known == nullptr && allowed.for_llvm) continue;
    v1::BackendOption& option = *description.add_backend_options();
    option.set_name(allowed.name.str());
    option.set_vendor(vendor);
    option.set_list(allowed.list);
    option.set_summary((known != nullptr ? known->HelpStr : allowed.summary).str());
    if (allowed.values.empty()) continue;
    for (const StringRef value : split(allowed.values, ' ')) option.add_values(value.str());
  }
}

}  // namespace

void describeBackendOptions(v1::DescribeResponse& description) {
  describe(kAllowedOptions, v1::VENDOR_UNSPECIFIED, description);
  for (const Vendor* vendor : vendors()) describe(vendor->options, idOf(*vendor), description);
}

std::optional<StringRef> backendOption(const v1::Options& options, StringRef name) {
  for (const StringRef setting : options.backend_options()) {
    if (const auto [own, value] = setting.split('='); own == name) return value;
  }
  return std::nullopt;
}

bool setsLlvmOptions(const v1::Options& options) {
  return any_of(options.backend_options(), [](StringRef setting) {
    const AllowedOption* allowed = findAllowed(setting.split('=').first);
    return allowed == nullptr || allowed->for_llvm;
  });
}

bool wantsEveryKernelSplit(const v1::Options& options) {
  return backendOption(options, kSplitEveryKernel) == "true";
}

bool wantsStockMath(const v1::Options& options) {
  return backendOption(options, kStockMath) == "true";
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
    const AllowedOption* allowed = findAllowed(name);
    if (allowed == nullptr) {
      return compileError("the back-end option '" + name + "' is not allowed");
    }
    if (allowed->for_llvm) PASSMILL_TRY(set(name, value));
  }
  return Error::success();
}

}  // namespace passmill::compiler
