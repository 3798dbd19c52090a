#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <mutex>
#include <vector>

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
};

}  // namespace passmill::server
