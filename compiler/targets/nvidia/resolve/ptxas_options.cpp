#include "compiler/targets/nvidia/resolve/ptxas_options.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <map>

#include "compiler/resolve/target_names.h"
#include "compiler/targets/nvidia/resolve/names.h"
#include "support/text.h"

namespace passmill::resolve {
namespace {

struct Allowed {
  std::string_view name;
  std::string_view abbreviation;
  bool takes_value = false;
};

// An option belongs here if it names no file, and leaves a cubin that has every kernel and loads.
constexpr std::array kAllowed = std::to_array<Allowed>({
    {"Ofast-compile", "Ofc", true},
    {"allow-expensive-optimizations", "allow-expensive-optimizations", true},
    {"def-load-cache", "dlcm", true},
    {"def-store-cache", "dscm", true},
    {kPtxasDeviceDebug, "g"},
    {"disable-optimizer-constants", "disable-optimizer-consts"},
    {"disable-warnings", "w"},
    {"dont-merge-basicblocks", "no-bb-merge"},
    {"fmad", "fmad", true},
    {"force-load-cache", "flcm", true},
    {"force-store-cache", "fscm", true},
    {kPtxasLineInfo, "lineinfo"},
    {"maxntid", "maxntid", true},
    {"maxrregcount", "maxrregcount", true},
    {"minnctapersm", "minnctapersm", true},
    {kPtxasOptLevel, "O", true},
    {"optimize-float-atomics", "opt-fp-atomics"},
    {"override-directive-values", "override-directive-values"},
    {"regAllocOptLevel", "regAllocOptLevel", true},
    {"register-usage-level", "regUsageLevel", true},
    {"return-at-end", "ret-end"},
    {"suppress-debug-info", "suppress-debug-info"},
    {"suppress-double-demote-warning", "suppress-double-demote-warning"},
    {"suppress-stack-size-warning", "suppress-stack-size-warning"},
    {kPtxasVerbose, "v"},
    {"warn-on-double-precision-use", "warn-double-usage"},
    {"warn-on-local-memory-usage", "warn-lmem-usage"},
    {"warn-on-spills", "warn-spills"},
    {"warning-as-error", "Werror"},
});

bool isPlainValue(const std::string& value) {
  constexpr size_t kMaxBytes = 32;
  return value.size() <= kMaxBytes && isMadeOf(value, ",");
}

}  // namespace

absl::Status resolvePtxasOptions(v1::Options& options) {
  std::map<std::string_view, std::string> values;
  for (auto word = options.ptxas_options().begin(); word != options.ptxas_options().end(); ++word) {
    std::pair<std::string, std::string> split = absl::StrSplit(*word, absl::MaxSplits('=', 1));
    auto& [flag, value] = split;
    if (word->size() == 3 && word->starts_with("-O")) split = {"-O", word->substr(2)};
    const auto* const option = std::ranges::find_if(kAllowed, [&](const Allowed& allowed) {
      return split.first == "--" + std::string(allowed.name) ||
             split.first == "-" + std::string(allowed.abbreviation);
    });
    if (option == kAllowed.end()) {
      return absl::InvalidArgumentError("the ptxas option '" + excerpt(flag) +
                                        "' is unknown or not allowed");
    }
    if (option->takes_value && value.empty() && word + 1 != options.ptxas_options().end()) {
      value = *++word;
    }
    if (option->takes_value ? !isPlainValue(value) : !value.empty()) {
      return absl::InvalidArgumentError("the ptxas option '" + flag + "' does not take '" +
                                        excerpt(value) + "'");
    }
    values[option->name] = value;
  }
  if (values.contains(kPtxasOptLevel) &&
      values[kPtxasOptLevel] == std::to_string(options.opt_level())) {
    values.erase(kPtxasOptLevel);
  }
  options.clear_ptxas_options();
  for (const auto& [name, value] : values) {
    options.add_ptxas_options("--" + std::string(name) + (value.empty() ? "" : "=" + value));
  }
  return absl::OkStatus();
}

}  // namespace passmill::resolve
