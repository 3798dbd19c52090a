#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/types.h>

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>

#include "server/rpc/watchdog.h"
#include "support/unique_fd.h"

namespace passmill::server {

// The gRPC server, on the address of --listen.
class Listener {
 public:
  // INVALID_ARGUMENT if the settings would let others in, or leave the wire in the clear.
  static absl::Status checkSettings(const Settings& settings);
  static absl::StatusOr<std::unique_ptr<Listener>> start(
      const Settings& settings, std::shared_ptr<grpc::ServerCredentials> credentials,
      std::initializer_list<grpc::Service*> services, Connections& connections, Watchdog& watchdog);

  // With the port that was chosen, if it was 0.
  [[nodiscard]] const std::string& address() const { return address_; }
  // False if its socket was removed or replaced.
  [[nodiscard]] bool reachable() const;

  // What gRPC's health checks answer, until `withdraw`.
  void setServing(bool serving);
  // Reports itself unhealthy, and gives up its socket's name so that a successor can start.
  void withdraw();
  // Gives replies a moment to go out, and then ends all calls.
  void shutDown();

 private:
  explicit Listener(Connections& connections) : connections_(connections) {}

  absl::StatusOr<std::vector<UniqueFd>> openSocket();
  absl::StatusOr<std::vector<UniqueFd>> openPort();

  Connections& connections_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> tcp_;
  std::vector<std::jthread> acceptors_;
  std::string address_;
  std::filesystem::path socket_;
  ino_t socket_inode_ = 0;
};

}  // namespace passmill::server
