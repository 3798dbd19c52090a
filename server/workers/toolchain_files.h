#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>

#include "compiler/resolve/vendor_files.h"
#include "server/settings/settings.h"
#include "support/unique_fd.h"
#include "worker/worker.pb.h"

namespace passmill::server {

// The toolchain as it is on disk now.
struct ToolchainFiles {
  std::filesystem::path worker;
  // By name.
  std::map<std::string, std::string> vendor_files;
  worker::Setup setup;
  // Changes whenever one of the files does.
  std::string stamp;
};

// Finds the toolchain's files. Its folders are fixed when it is made, as a private daemon then
// leaves its working folder.
class ToolchainFinder {
 public:
  explicit ToolchainFinder(const Settings& settings);

  // Looks at every file.
  ToolchainFiles find();
  // The same stamp, for a tenth of the cost. A folder of device libraries has some 70 files, and
  // this looks at them only if inotify has reported a change, or a second has passed: it reports
  // none that another machine made. Until then the workers go on with the libraries that they read
  // at their start, which are those in the cache's keys.
  std::string stamp() { return stampOf(search_.find()); }
  // The same for these files, whichever a search would find now.
  std::string stampOf(const std::map<std::string, std::string>& vendor_files);
  [[nodiscard]] bool hasTheWorkerOf(const std::string& stamp) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Libraries {
    // Of the folder itself, and of its files.
    std::string folder_stamp;
    std::string stamp;
    Clock::time_point good_until;
    // The files that are watched, as their stamp.
    std::string watched;
  };

  void forgetLooks();
  void lookAt(const std::string& folder, Libraries& libraries) const;
  [[nodiscard]] bool takeEvents() const;

  const Settings& settings_;
  const std::filesystem::path worker_;
  const resolve::VendorFileSearch search_;
  const UniqueFd events_;
  std::mutex mutex_;
  // By folder.
  std::map<std::string, Libraries> libraries_;
};

}  // namespace passmill::server
