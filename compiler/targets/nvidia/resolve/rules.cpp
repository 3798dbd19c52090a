#include <algorithm>
#include <array>

#include "compiler/resolve/target_names.h"
#include "compiler/resolve/vendor_files.h"
#include "compiler/targets/nvidia/resolve/names.h"
#include "compiler/targets/nvidia/resolve/ptxas_options.h"
#include "support/cuda_roots.h"
#include "support/environment.h"

namespace passmill::resolve {
namespace {

namespace fs = std::filesystem;

absl::Status resolveOptions(v1::Options& options, bool is_own_target) {
  if (options.emit() != v1::EMIT_BINARY) options.clear_keep_ptx();
  absl::Status status = resolvePtxasOptions(options);
  const std::string& ptxas = options.ptxas();
  const bool is_release = ptxas.find_first_not_of("0123456789.") == std::string::npos &&
                          std::ranges::count(ptxas, '.') == 1;
  if (!ptxas.empty() && !is_release && !ptxas.starts_with('/')) {
    status.Update(absl::InvalidArgumentError(
        "a ptxas is named by a CUDA release such as 12.8, or by its path, and not '" +
        excerpt(ptxas) + "'"));
  }
  if (!is_own_target) {
    options.clear_ptxas();
    options.clear_ptxas_options();
    options.clear_ptx_version();
    options.clear_keep_ptx();
  }
  return status;
}

std::string usualSpelling(const std::string& name) {
  constexpr std::string_view kVirtualChip = "compute_";
  return name.starts_with(kVirtualChip) ? "sm_" + name.substr(kVirtualChip.size()) : name;
}

std::vector<fs::path> roots(bool is_private) {
  std::vector<fs::path> roots = {folderIn("CUDA_PATH"), folderIn("CUDA_HOME"), ownFolder("cuda"),
                                 "/usr/local/cuda"};
  // A private daemon's clients have only those in common. What appears later in the rest of the
  // first one's PATH is not for the others.
  const std::string path = environmentVariable("PATH");
  for (fs::path& root : is_private ? cudaRootsOnPath(path) : rootsOnPath(path)) {
    roots.push_back(std::move(root));
  }
  return roots;
}

constexpr std::array kFiles = {VendorFile{.name = kPtxasProgram, .places = kPtxasFiles},
                               VendorFile{.name = kLibdevice, .places = kLibdeviceFiles}};
constexpr Installation kCuda = {.flag = "cuda-path",
                                .help = "The folder of bin/ptxas and nvvm/libdevice",
                                .files = kFiles,
                                .roots = roots};

}  // namespace

extern const VendorRules kNvidiaRules = {
    .resolveOptions = resolveOptions, .usualSpelling = usualSpelling, .installation = &kCuda};

}  // namespace passmill::resolve
