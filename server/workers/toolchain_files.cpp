#include "server/workers/toolchain_files.h"

#include <absl/strings/str_cat.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <span>
#include <vector>

#include "support/cuda_roots.h"
#include "support/environment.h"
#include "support/places.h"

namespace passmill::server {
namespace {

namespace fs = std::filesystem;

// The first `root / relative` that exists.
fs::path firstOf(const std::vector<fs::path>& roots, std::span<const char* const> relatives) {
  for (const fs::path& root : roots) {
    for (const char* relative : relatives) {
      if (!root.empty() && access((root / relative).c_str(), F_OK) == 0) return root / relative;
    }
  }
  return {};
}

// Where scripts/setup puts what the machine lacks.
fs::path ownFolder(const char* name) {
  static const fs::path share = programFolder().parent_path() / "share/passmill";
  return share / name;
}

// Empty if the variable is.
fs::path folderIn(const char* variable) {
  const std::string folder = environmentVariable(variable);
  return folder.empty() ? fs::path() : fs::absolute(expandHome(folder));
}

fs::path findRocmLibraries(const Settings& settings) {
  if (!settings.rocm_device_libs.empty()) return settings.rocm_device_libs;
  static const std::vector<fs::path> roots = {folderIn("ROCM_PATH"), ownFolder("rocm"), "/opt/rocm",
                                              folderIn("CONDA_PREFIX"),
                                              fs::path("/usr/lib") / PASSMILL_MULTIARCH};
  return firstOf(roots, std::array{"amdgcn/bitcode/ocml.bc", "lib/amdgcn/bitcode/ocml.bc"})
      .parent_path();
}

std::vector<fs::path> cudaRoots(const Settings& settings) {
  if (!settings.cuda_path.empty()) return {settings.cuda_path};
  std::vector<fs::path> roots = {folderIn("CUDA_PATH"), folderIn("CUDA_HOME"), ownFolder("cuda"),
                                 "/usr/local/cuda"};
  // A private daemon's clients have only those in common. What appears later in the rest of the
  // first one's PATH is not for the others.
  const std::string path = environmentVariable("PATH");
  for (fs::path& root : settings.is_private ? cudaRootsOnPath(path) : rootsOnPath(path)) {
    roots.push_back(std::move(root));
  }
  return roots;
}

void addStamp(std::string& stamp, const char* file, int folder = AT_FDCWD) {
  struct stat status{};
  fstatat(folder, file, &status, 0);
  absl::StrAppend(&stamp, file, ":", status.st_ino, ":", status.st_size, ":", status.st_ctim.tv_sec,
                  ":", status.st_ctim.tv_nsec, "\n");
}

}  // namespace

ToolchainFiles findToolchainFiles(const Settings& settings) {
  static const fs::path worker = programFolder() / "passmill-worker";
  ToolchainFiles files{.worker = worker, .setup = {}, .stamp = {}};
  static const std::vector<fs::path> cuda = cudaRoots(settings);
  files.setup.set_ptxas(firstOf(cuda, kPtxasFiles));
  files.setup.set_libdevice(firstOf(cuda, kLibdeviceFiles));
  files.setup.set_rocm_device_libs(findRocmLibraries(settings));
  *files.setup.mutable_limits() = settings.limits;

  const std::string& rocm = files.setup.rocm_device_libs();
  for (const std::string& path : {worker.native(), files.setup.ptxas(), files.setup.libdevice()}) {
    addStamp(files.stamp, path.c_str());
  }
  files.stamp += rocm;
  // This runs for nearly every request, and std::filesystem would double its cost.
  if (DIR* folder = opendir(rocm.c_str())) {
    while (const dirent* entry = readdir(folder)) {
      if (std::string_view(entry->d_name).ends_with(".bc"))
        addStamp(files.stamp, entry->d_name, dirfd(folder));
    }
    closedir(folder);
  }
  return files;
}

}  // namespace passmill::server
