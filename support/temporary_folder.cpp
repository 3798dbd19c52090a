#include "support/temporary_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdlib>
#include <ctime>
#include <string>

#include "support/environment.h"

namespace passmill {
namespace {

namespace fs = std::filesystem;

// Null if someone else has the lock.
UniqueFd lockFolder(const fs::path& folder) {
  UniqueFd fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  return fd && flock(fd.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(fd) : UniqueFd();
}

void removeFolder(const fs::path& folder) {
  std::error_code stays;
  if (!folder.empty()) fs::remove_all(folder, stays);
}

}  // namespace

fs::path TemporaryFolder::defaultParent() {
  const fs::path named = environmentVariable("TMPDIR");
  return named.is_absolute() ? named : "/tmp";
}

TemporaryFolder::TemporaryFolder(std::string_view prefix, const fs::path& parent) {
  std::error_code error;
  std::string name = fs::absolute(parent, error) / (std::string(prefix) + "XXXXXX");
  if (error || mkdtemp(name.data()) == nullptr) return;
  path_ = name;
  lock_ = lockFolder(path_);
}

TemporaryFolder::~TemporaryFolder() { removeFolder(path_); }

void TemporaryFolder::removeAbandoned(std::string_view prefix, const fs::path& parent) {
  // A younger one may be about to be locked.
  constexpr time_t kMinAgeSeconds = 60;
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    struct stat status{};
    if (entry->path().filename().native().starts_with(prefix) &&
        lstat(entry->path().c_str(), &status) == 0 && status.st_uid == geteuid() &&
        status.st_mtime + kMinAgeSeconds < std::time(nullptr) && lockFolder(*entry)) {
      removeFolder(*entry);
    }
  }
}

}  // namespace passmill
