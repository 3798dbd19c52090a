#pragma once

#include <absl/status/statusor.h>
#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <mutex>
#include <optional>

#include "server/settings/settings.h"

namespace passmill::server {

// The certificate, the key and the CA that new connections get.
//
// gRPC's own watcher of files takes a certificate whose key has not yet been written, and fails
// every handshake until it is. This takes a set only if it is whole.
class Tls {
 public:
  explicit Tls(const Settings& settings) : settings_(settings) {}

  // Reads the files, if they have changed. After a failure the old set stays, and the same failure
  // is not reported again. For one thread.
  absl::Status reload();

  // This must outlive the server.
  std::shared_ptr<grpc::ServerCredentials> credentials(grpc_auth_metadata_processor doorman);

 private:
  struct Files {
    std::string certificate;
    std::string key;
    std::string ca;
    bool operator==(const Files&) const = default;
  };

  [[nodiscard]] absl::StatusOr<Files> read() const;
  [[nodiscard]] absl::Status check(const Files& files) const;

  grpc_ssl_certificate_config_reload_status handOver(grpc_ssl_server_certificate_config** config);

  const Settings& settings_;
  std::optional<absl::StatusOr<Files>> last_read_;
  std::mutex mutex_;
  // Not yet handed to gRPC.
  std::optional<Files> pending_;
};

}  // namespace passmill::server
