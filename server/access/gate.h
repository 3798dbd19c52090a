#pragma once

#include <absl/status/statusor.h>
#include <grpc/grpc_security.h>
#include <grpcpp/server_context.h>

#include <memory>
#include <mutex>

#include "server/access/sole_namespace.h"
#include "server/access/token_file.h"
#include "server/observe/metrics.h"
#include "server/settings/settings.h"

namespace passmill::server {

// Tells who is calling.
class Gate {
 public:
  Gate(const Settings& settings, Metrics& metrics) : settings_(settings), metrics_(metrics) {}

  // Reads the token file, if it has changed. Only its good lines count from then on, and none if it
  // cannot be read. The same failure is not reported again. For one thread.
  absl::Status reload();

  // UNAUTHENTICATED, or with `needs_admin` PERMISSION_DENIED. Either is counted and logged.
  absl::StatusOr<Tenant> admit(grpc::ServerContext& context, bool needs_admin = false);

  // For TLS: turns a stranger away on the call's headers, so that its message takes no memory.
  grpc_auth_metadata_processor doorman();

 private:
  absl::StatusOr<Tenant> inNamespace(const Tenant& tenant);
  absl::StatusOr<Tenant> identify(grpc::ServerContext& context);
  absl::StatusOr<Tenant> identify(const std::string& authorization,
                                  const grpc_auth_context* connection);

  const Settings& settings_;
  Metrics& metrics_;
  SoleNamespace sole_namespace_{settings_};
  absl::StatusOr<std::string> last_read_;
  std::mutex mutex_;
  std::shared_ptr<const TokenFile> tokens_ = std::make_shared<TokenFile>();
};

}  // namespace passmill::server
