#include "server/toolchain_files.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vector>

#include "posix/places.h"

namespace passmill::server {
namespace {

namespace fs = std::filesystem;

// The first `root / relative` that exists.
fs::path firstOf(const std::vector<fs::path>& roots, std::initializer_list<const char*> relatives) {
  for (const fs::path& root : roots) {
    for (const char* relative : relatives) {
      if (root.is_absolute() && access((root / relative).c_str(), F_OK) == 0)
        return root / relative;
    }
  }
  return {};
}

// Where scripts/setup puts what the machine lacks.
fs::path ownFolder(const char* name) {
  static const fs::path share = programFolder().parent_path() / "share/passmill";
  return share / name;
}

fs::path findRocmLibraries(const Settings& settings) {
  if (!settings.rocm_device_libs.empty()) return settings.rocm_device_libs;
  return firstOf({environmentVariable("ROCM_PATH"), ownFolder("rocm"), "/opt/rocm",
                  environmentVariable("CONDA_PREFIX"), "/usr/lib/" PASSMILL_MULTIARCH},
                 {"amdgcn/bitcode/ocml.bc", "lib/amdgcn/bitcode/ocml.bc"})
      .parent_path();
}

std::vector<fs::path> cudaRoots(const Settings& settings) {
  if (!settings.cuda_path.empty()) return {settings.cuda_path};
  std::vector<fs::path> roots = {environmentVariable("CUDA_PATH"), environmentVariable("CUDA_HOME"),
                                 ownFolder("cuda"), "/usr/local/cuda"};
  const std::vector<std::string> path = absl::StrSplit(environmentVariable("PATH"), ':');
  for (const std::string& folder : path) roots.push_back(fs::path(folder).parent_path());
  return roots;
}

void addStamp(std::string& stamp, const fs::path& file) {
  struct stat status{};
  stat(file.c_str(), &status);
  absl::StrAppend(&stamp, file.native(), ":", status.st_ino, ":", status.st_size, ":",
                  status.st_ctim.tv_sec, ":", status.st_ctim.tv_nsec, "\n");
}

}  // namespace

ToolchainFiles findToolchainFiles(const Settings& settings) {
  static const fs::path worker = programFolder() / "passmill-worker";
  ToolchainFiles files{.worker = worker, .setup = {}, .stamp = {}};
  const std::vector<fs::path> cuda = cudaRoots(settings);
  files.setup.set_ptxas(firstOf(cuda, {"bin/ptxas"}));
  files.setup.set_libdevice(firstOf(cuda, {"nvvm/libdevice/libdevice.10.bc",
                                           "lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc"}));
  files.setup.set_rocm_device_libs(findRocmLibraries(settings));
  *files.setup.mutable_limits() = settings.limits;

  addStamp(files.stamp, files.worker);
  addStamp(files.stamp, files.setup.ptxas());
  addStamp(files.stamp, files.setup.libdevice());
  std::error_code error;
  for (fs::directory_iterator file(files.setup.rocm_device_libs(), error), end; file != end;
       file.increment(error)) {
    if (file->path().native().ends_with(".bc")) addStamp(files.stamp, file->path());
  }
  return files;
}

}  // namespace passmill::server
