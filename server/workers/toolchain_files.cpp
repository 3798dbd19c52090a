#include "server/workers/toolchain_files.h"

#include <absl/strings/str_cat.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "support/places.h"

namespace passmill::server {
namespace {

namespace fs = std::filesystem;

constexpr auto kLibraryLookInterval = std::chrono::seconds(1);
constexpr uint32_t kChanges =
    IN_ATTRIB | IN_CREATE | IN_DELETE | IN_DELETE_SELF | IN_MODIFY | IN_MOVE | IN_MOVE_SELF;

struct Stamp {
  std::string text;
  bool is_folder;
};

Stamp stampOfFile(const std::string& file) {
  struct stat status{};
  stat(file.c_str(), &status);
  return {.text = absl::StrCat(file, ":", status.st_ino, ":", status.st_size, ":",
                               status.st_ctim.tv_sec, ":", status.st_ctim.tv_nsec, "\n"),
          .is_folder = S_ISDIR(status.st_mode)};
}

std::vector<std::string> bitcodeIn(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; file != end; file.increment(error)) {
    if (file->path().native().ends_with(".bc")) files.push_back(file->path());
  }
  return files;
}

}  // namespace

ToolchainFinder::ToolchainFinder(const Settings& settings)
    : settings_(settings),
      worker_(programFolder() / "passmill-worker"),
      search_(settings.vendor_folders, settings.is_private),
      events_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

ToolchainFiles ToolchainFinder::find() {
  std::unique_lock lock(mutex_);
  forgetLooks();
  lock.unlock();
  ToolchainFiles files{.worker = worker_, .vendor_files = search_.find(), .setup = {}, .stamp = {}};
  files.stamp = stampOf(files.vendor_files);
  *files.setup.mutable_limits() = settings_.limits;
  files.setup.mutable_vendor_files()->insert(files.vendor_files.begin(), files.vendor_files.end());
  return files;
}

void ToolchainFinder::forgetLooks() {
  for (auto& [folder, libraries] : libraries_) libraries.good_until = {};
}

std::string ToolchainFinder::stampOf(const std::map<std::string, std::string>& vendor_files) {
  const std::scoped_lock lock(mutex_);
  if (takeEvents()) forgetLooks();
  std::string stamp = stampOfFile(worker_).text;
  for (const auto& [name, path] : vendor_files) {
    const Stamp own = stampOfFile(path);
    if (!own.is_folder) {
      stamp += own.text;
      continue;
    }
    // The path may have come to lead to another folder, which no event says.
    Libraries& libraries = libraries_[path];
    if (std::exchange(libraries.folder_stamp, own.text) != own.text ||
        Clock::now() >= libraries.good_until) {
      lookAt(path, libraries);
    }
    stamp += libraries.stamp;
  }
  return stamp;
}

bool ToolchainFinder::hasTheWorkerOf(const std::string& stamp) const {
  return stamp.starts_with(stampOfFile(worker_).text);
}

void ToolchainFinder::lookAt(const std::string& folder, Libraries& libraries) const {
  std::vector<std::string> files = bitcodeIn(folder);
  libraries.stamp = folder;
  for (const std::string& file : files) libraries.stamp += stampOfFile(file).text;
  // A look holds only if the watches were there before it.
  if (libraries.stamp == libraries.watched) {
    libraries.good_until = Clock::now() + kLibraryLookInterval;
    return;
  }
  libraries.good_until = {};
  // A file may be written through a link in some other folder.
  files.push_back(folder);
  const bool all = std::ranges::all_of(files, [&](const std::string& file) {
    // No event tells of a change on the way from a link to its file.
    std::error_code missing;
    if (file != folder && fs::is_symlink(file, missing)) return false;
    return inotify_add_watch(events_.get(), file.c_str(), kChanges) >= 0;
  });
  libraries.watched = all ? libraries.stamp : "";
}

bool ToolchainFinder::takeEvents() const {
  std::array<char, 4096> events;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  bool any = false;
  while (read(events_.get(), events.data(), events.size()) > 0) any = true;
  return any;
}

}  // namespace passmill::server
