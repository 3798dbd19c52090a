#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/server_context.h>

#include <filesystem>
#include <span>
#include <vector>

#include "server/settings/settings.h"
#include "storage/digest.h"

namespace passmill::server {

// A user has a private daemon for each toolchain and set of limits that their shells have, and
// thinks of those on one cache folder as one. So each passes the calls that are about the whole on
// to its siblings. Any other daemon has none.
class Siblings {
 public:
  explicit Siblings(const Settings& settings);

  // Whether a sibling passed this call on. It then concerns this daemon alone.
  static bool sent(const grpc::ServerContext& call);

  // Adds their counts. The uptime stays this daemon's, and so do the workers unless more are busy.
  void addStats(v1::GetStatsResponse& stats) const;
  [[nodiscard]] absl::Status clearCache() const;
  // Whether any of them had the first key.
  [[nodiscard]] absl::StatusOr<bool> evict(std::span<const storage::Digest> keys) const;

  // Whether so many have started since this one that it should not stay around idle.
  [[nodiscard]] bool crowdOut() const;
  // Removes the logs and locks of private daemons that ended long ago.
  void removeOldFiles() const;

 private:
  // Those that listen.
  [[nodiscard]] std::vector<std::filesystem::path> running() const;

  // Empty unless the daemon is private.
  std::filesystem::path socket_;
};

}  // namespace passmill::server
