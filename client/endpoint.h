#pragma once

#include <grpcpp/grpcpp.h>

#include "passmill/client.h"

namespace passmill {

// How to reach the service: the address as gRPC wants it, and the credentials.
class Endpoint {
 public:
  // One IP address of one of the names.
  struct Replica {
    // For messages.
    std::string name;
    // [IPV6]:PORT. Empty if the name is unknown.
    std::string address;
  };
  enum class Health : uint8_t { kServing, kAny };

  // INVALID_ARGUMENT for a malformed address or token, or a file that cannot be read.
  static absl::StatusOr<Endpoint> of(const ClientOptions& options);

  // Looks the names up, and reads the certificates, anew. With `few`, it leaves most replicas out.
  [[nodiscard]] absl::StatusOr<std::shared_ptr<grpc::Channel>> open(bool few) const;
  // Looks the names up anew. An address that is given twice counts once.
  [[nodiscard]] std::vector<Replica> replicas() const;
  // With kServing, the channel fails while the replica is stopping.
  [[nodiscard]] absl::StatusOr<std::shared_ptr<grpc::Channel>> open(const Replica& replica,
                                                                    Health health) const;
  // Whether the address may stand for several daemons.
  [[nodiscard]] bool isBalanced() const { return balanced_; }

 private:
  struct Host {
    // An IPv6 address keeps its brackets.
    std::string name;
    std::string port;
  };

  explicit Endpoint(ClientOptions options) : options_(std::move(options)) {}
  [[nodiscard]] absl::StatusOr<std::string> target(bool few) const;
  [[nodiscard]] absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> credentials() const;
  [[nodiscard]] absl::StatusOr<std::shared_ptr<grpc::Channel>> openTarget(const std::string& target,
                                                                          Health health) const;

  ClientOptions options_;
  // Empty for a Unix socket.
  std::vector<Host> hosts_;
  bool balanced_ = false;
  bool tls_ = false;
};

}  // namespace passmill
