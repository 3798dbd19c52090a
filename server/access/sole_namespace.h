#pragma once

#include <absl/status/status.h>

#include <mutex>
#include <optional>
#include <string>

#include "server/access/token_file.h"
#include "server/settings/settings.h"

namespace passmill::server {

// With --sandbox container, a job may reach all that the daemon holds. So in its whole life, the
// daemon serves one cache namespace: the first that the token file names alone. With any other
// sandbox, this passes everything.
class SoleNamespace {
 public:
  explicit SoleNamespace(const Settings& settings) : settings_(settings) {}

  // For each version of the token file. INVALID_ARGUMENT if some callers will be turned away.
  absl::Status review(const TokenFile& tokens);

  // PERMISSION_DENIED for a tenant of another namespace.
  absl::Status check(const Tenant& tenant);

 private:
  const Settings& settings_;
  std::mutex mutex_;
  std::optional<std::string> space_;
};

}  // namespace passmill::server
