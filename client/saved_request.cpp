#include "client/saved_request.h"

#include <absl/strings/str_cat.h>

#include <map>

#include "support/files.h"
#include "support/places.h"
#include "support/request_file.h"

namespace passmill {
namespace {

namespace fs = std::filesystem;

constexpr const char* kExtension = ".request";
constexpr size_t kKept = 20;

void removeOldest(const fs::path& folder) {
  std::multimap<fs::file_time_type, fs::path> saved;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; file != end; file.increment(error)) {
    if (file->path().extension() == kExtension) saved.emplace(file->last_write_time(error), *file);
  }
  for (; saved.size() > kKept; saved.erase(saved.begin())) fs::remove(saved.begin()->second, error);
}

}  // namespace

absl::StatusOr<fs::path> saveRequest(const v1::CompileRequest& request) {
  const std::string contents = encodeRequest(request);
  const fs::path folder = defaultCacheFolder() / "requests";
  fs::path path =
      folder /
      absl::StrCat(absl::Hex(std::hash<std::string>()(contents), absl::kZeroPad16), kExtension);
  std::error_code shows_below;
  fs::create_directories(folder, shows_below);
  if (!replaceFile(path, contents, 0600)) {
    return absl::FailedPreconditionError("cannot write " + path.native() + ": " + lastError());
  }
  removeOldest(folder);
  return path;
}

}  // namespace passmill
