#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "server/access/tenant.h"
#include "server/settings/settings.h"
#include "toolchain/tool.h"

namespace passmill::server {

// The tools under the folders of --toolchain. It notices one that is added, replaced or removed.
class ToolRegistry {
 public:
  using Entry = std::shared_ptr<const toolchain::Tool>;

  explicit ToolRegistry(std::vector<std::filesystem::path> roots) : roots_(std::move(roots)) {}

  // Reads the tools for the first time. It fails if a root has none.
  absl::Status load();

  // Those whose files are still what their digests say.
  std::vector<Entry> all();
  // Null if there is no such tool.
  Entry find(toolchain::ToolKind kind, const storage::Digest& digest);
  // One that need not be under a root, for a caller that has passed checkMayNamePaths.
  absl::StatusOr<Entry> findByPath(toolchain::ToolKind kind, const std::filesystem::path& program);

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status scan();
  std::vector<Entry> known();

  const std::vector<std::filesystem::path> roots_;
  // Hashing a changed tool takes a while, and holds up only the caller that noticed.
  std::mutex scan_mutex_;
  Clock::time_point next_scan_;

  std::mutex mutex_;
  std::vector<Entry> tools_;

  std::mutex by_path_mutex_;
  std::map<std::pair<toolchain::ToolKind, std::filesystem::path>, Entry> by_path_;
};

// PERMISSION_DENIED unless the caller may have any program of the daemon's machine run as a tool.
absl::Status checkMayNamePaths(const Settings& settings, const Tenant& tenant);

}  // namespace passmill::server
