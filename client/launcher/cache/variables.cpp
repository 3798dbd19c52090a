#include "client/launcher/cache/variables.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <cpuid.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "support/environment.h"

namespace passmill::launcher {
namespace {

// Each of these lists has starts of NAME=VALUE.

// The shell's, make's and our own bookkeeping. Where one has an effect, the driver's answer shows
// it.
constexpr auto kBookkeeping = std::to_array<std::string_view>(
    {"_=", "PWD=", "OLDPWD=", "SHLVL=", "TMPDIR=", "MAKEFLAGS=", "MAKELEVEL=", "MFLAGS=",
     "MAKE_TERM", "PASSMILL_", "CCACHE_", "SCCACHE_"});
constexpr auto kOfOneSession = std::to_array<std::string_view>(
    {"CI_",        "GITHUB_",      "GITLAB_",   "RUNNER_",   "ACTIONS_",
     "BUILDKITE",  "CIRCLE_",      "JENKINS_",  "BUILD_ID=", "BUILD_NUMBER=",
     "BUILD_TAG=", "BUILD_URL=",   "HOSTNAME=", "SLURM_",    "SSH_",
     "TMUX",       "XDG_SESSION_", "WINDOWID=", "VSCODE_",   "INVOCATION_ID="});
constexpr auto kOfCompilers = std::to_array<std::string_view>(
    {// GCC, Clang and the C library.
     "CPATH=", "C_INCLUDE_PATH=", "CPLUS_INCLUDE_PATH=", "COMPILER_PATH=", "LIBRARY_PATH=", "GCC_",
     "DEPENDENCIES_OUTPUT=", "SUNPRO_DEPENDENCIES=", "SOURCE_DATE_EPOCH=", "CC_PRINT_", "CC_LOG_",
     "CCC_", "CLANG_", "LLVM_", "LLD_", "OFFLOAD_", "COMPRESSED_BUNDLE_", "LD_",
     "LANG=", "LANGUAGE=", "LC_",
     // NVIDIA and AMD.
     "NV", "LIBNVVM", "CUDA", "CICC", "PTXAS", "OCG_", "EDG_", "HIP", "ROCM", "HCC_", "AMD_",
     "DEVICE_LIB_PATH=",
     // Wrappers that are no scripts.
     "OMPI_", "MPICH_", "I_MPI_", "CRAY", "PE_"});
// These start like a compiler's, but are Node's, an editor's, a scanner's or the GPU driver's.
constexpr auto kLookAlikes = std::to_array<std::string_view>(
    {"NVM_", "NVIM", "NVD_", "NVIDIA_", "CUDA_CACHE_", "CUDA_MPS_"});
constexpr auto kOfDrivers = std::to_array<std::string_view>(
    {"OBJC_INCLUDE_PATH=", "OBJCPLUS_INCLUDE_PATH=", "AS_SECURE_LOG_FILE=", "RC_DEBUG_",
     "CL=", "_CL_=", "SDKROOT=", "FORCE_CLANG_", "BINUTILS_ROOT=", "G++_ROOT=", "INCLUDES=",
     "SYSTEM_INCLUDES=", "LIBRARIES=", "LLVMC_FLAGS=", "LLVMDIS_FLAGS=", "compiler-bindir="});
constexpr auto kOfTerminals = std::to_array<std::string_view>({"TERM=", "NO_COLOR=", "COLUMNS="});

bool isReadByCompilers(const std::string& assignment) {
  return startsWithAny(assignment, kOfCompilers) && !startsWithAny(assignment, kLookAlikes) &&
         assignment.find("_VISIBLE_DEVICES=") == std::string::npos;
}

}  // namespace

Environment allThatMayMatter(Environment environment) {
  std::erase_if(environment, [](const std::string& assignment) {
    return startsWithAny(assignment, kBookkeeping) || startsWithAny(assignment, kOfOneSession);
  });
  std::ranges::sort(environment);
  return environment;
}

Environment readByCompilers(Environment environment) {
  std::erase_if(environment, [](const auto& assignment) { return !isReadByCompilers(assignment); });
  std::ranges::sort(environment);
  return environment;
}

Environment readByDrivers(Environment environment) {
  const bool terminal = isatty(STDERR_FILENO) != 0;
  std::erase_if(environment, [&](const std::string& assignment) {
    return !isReadByCompilers(assignment) && !startsWithAny(assignment, kOfDrivers) &&
           !(terminal && startsWithAny(assignment, kOfTerminals));
  });
  std::ranges::sort(environment);
  return environment;
}

std::set<std::string> variablesNamedIn(std::string_view script) {
  const auto isInName = [](unsigned char c) { return absl::ascii_isalnum(c) || c == '_'; };
  std::set<std::string> names = {"PATH"};
  for (const auto* start = script.begin(); start != script.end();) {
    start = std::find_if(start, script.end(), isInName);
    const std::string name(start, std::find_if_not(start, script.end(), isInName));
    const std::string_view before(script.begin(), start);
    const bool shouts = std::ranges::none_of(name, absl::ascii_islower);
    if (!name.empty() && !absl::ascii_isdigit(name[0]) &&
        !startsWithAny(name + "=", kBookkeeping) &&
        (shouts || before.ends_with('$') || before.ends_with("${"))) {
      names.insert(name);
    }
    start += name.size();
  }
  return names;
}

bool mayPrecompile() { return settingVariable("PASSMILL_PRECOMPILE") != "0"; }

std::string cpuIdentity() {
  std::array<unsigned, 4> basic{};
  std::array<unsigned, 4> extended{};
  __get_cpuid(1, basic.data(), &basic[1], &basic[2], &basic[3]);
  __get_cpuid_count(7, 0, extended.data(), &extended[1], &extended[2], &extended[3]);
  // The second of the basic ones has the number of the core.
  return absl::StrCat(basic[0], " ", basic[2], " ", extended[1], " ", extended[2], " ",
                      extended[3]);
}

}  // namespace passmill::launcher
