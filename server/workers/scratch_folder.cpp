#include "server/workers/scratch_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdlib>
#include <ctime>
#include <string>

#include "support/environment.h"

namespace passmill::server {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "passmill-worker-";

fs::path parentFolder() {
  const fs::path named = environmentVariable("TMPDIR");
  return named.is_absolute() ? named : "/tmp";
}

// Null if someone else has the lock.
UniqueFd lockFolder(const fs::path& folder) {
  UniqueFd fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  return fd && flock(fd.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(fd) : UniqueFd();
}

}  // namespace

ScratchFolder::ScratchFolder() {
  std::string name = parentFolder() / (std::string(kPrefix) + "XXXXXX");
  if (mkdtemp(name.data()) == nullptr) return;
  path_ = name;
  lock_ = lockFolder(path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code stays;
  if (!path_.empty()) fs::remove_all(path_, stays);
}

void ScratchFolder::removeAbandoned() {
  // A younger one may be about to be locked.
  constexpr time_t kMinAgeSeconds = 60;
  std::error_code error;
  for (fs::directory_iterator entry(parentFolder(), error), end; entry != end;
       entry.increment(error)) {
    struct stat status{};
    if (entry->path().filename().native().starts_with(kPrefix) &&
        lstat(entry->path().c_str(), &status) == 0 && status.st_uid == geteuid() &&
        status.st_mtime + kMinAgeSeconds < std::time(nullptr) && lockFolder(*entry)) {
      fs::remove_all(*entry, error);
    }
  }
}

}  // namespace passmill::server
