#pragma once

#include "server/settings/settings.h"
#include "storage/remote_store.h"
#include "storage/seal.h"

namespace passmill::server {

// A server that --shared-cache names.
struct SharedServer {
  // For the log. It has no password.
  std::string name;
  storage::Connect connect;
  storage::RemoteStore::Options options;
};

// One, or Redis and then S3. It checks the settings and their files, and sends nothing.
absl::StatusOr<std::vector<SharedServer>> sharedServersOf(const Settings& settings,
                                                          const storage::Seal& seal);

}  // namespace passmill::server
