#include <array>

#include "compiler/resolve/vendor_files.h"
#include "compiler/targets/amd/resolve/names.h"

namespace passmill::resolve {
namespace {

namespace fs = std::filesystem;

absl::Status resolveOptions(v1::Options& options, bool is_own_target) {
  const uint32_t version = options.code_object_version();
  if (version != 0 && (version < 4 || version > 6))
    return absl::InvalidArgumentError("the code object version must be 4, 5 or 6");
  if (!is_own_target) options.clear_code_object_version();
  return absl::OkStatus();
}

std::vector<fs::path> roots(bool /*is_private*/) {
  return {folderIn("ROCM_PATH"), ownFolder("rocm"), "/opt/rocm", folderIn("CONDA_PREFIX"),
          fs::path("/usr/lib") / PASSMILL_MULTIARCH};
}

constexpr std::array kOcmlPlaces = {"amdgcn/bitcode/ocml.bc", "lib/amdgcn/bitcode/ocml.bc"};
constexpr std::array kFiles = {
    VendorFile{.name = kRocmLibraries, .places = kOcmlPlaces, .is_folder = true}};
constexpr Installation kRocm = {
    .flag = "rocm-device-libs", .help = "The folder of ocml.bc", .files = kFiles, .roots = roots};

}  // namespace

extern const VendorRules kAmdRules = {.resolveOptions = resolveOptions, .installation = &kRocm};

}  // namespace passmill::resolve
