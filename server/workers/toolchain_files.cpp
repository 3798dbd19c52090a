#include "server/workers/toolchain_files.h"

#include <absl/strings/str_cat.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "support/places.h"

namespace passmill::server {
namespace {

// Returns whether it is a folder, which adds its name alone.
bool addStamp(std::string& stamp, const char* file, int folder = AT_FDCWD) {
  struct stat status{};
  fstatat(folder, file, &status, 0);
  stamp += file;
  if (S_ISDIR(status.st_mode)) return true;
  absl::StrAppend(&stamp, ":", status.st_ino, ":", status.st_size, ":", status.st_ctim.tv_sec, ":",
                  status.st_ctim.tv_nsec, "\n");
  return false;
}

// This runs for nearly every request, and std::filesystem would double its cost.
void addBitcodeStamps(std::string& stamp, const std::string& path) {
  DIR* folder = opendir(path.c_str());
  if (folder == nullptr) return;
  while (const dirent* entry = readdir(folder)) {
    if (std::string_view(entry->d_name).ends_with(".bc"))
      addStamp(stamp, entry->d_name, dirfd(folder));
  }
  closedir(folder);
}

}  // namespace

ToolchainFiles findToolchainFiles(const Settings& settings) {
  static const std::filesystem::path worker = programFolder() / "passmill-worker";
  static const resolve::VendorFileSearch search(settings.vendor_folders, settings.is_private);
  ToolchainFiles files{.worker = worker, .setup = {}, .stamp = {}};
  *files.setup.mutable_limits() = settings.limits;
  addStamp(files.stamp, worker.c_str());
  for (const auto& [name, path] : search.find()) {
    (*files.setup.mutable_vendor_files())[name] = path;
    if (addStamp(files.stamp, path.c_str())) addBitcodeStamps(files.stamp, path);
  }
  return files;
}

}  // namespace passmill::server
