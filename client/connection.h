#pragma once

#include <grpcpp/grpcpp.h>

#include <mutex>
#include <optional>

#include "client/private_daemon.h"
#include "passmill/client.h"

namespace passmill {

// Reaches the service, and decides when a call is tried again.
class Connection {
 public:
  using Channel = std::shared_ptr<grpc::Channel>;
  using Rpc = std::function<grpc::Status(const Channel&, grpc::ClientContext&)>;

  explicit Connection(ClientOptions options);

  [[nodiscard]] const PrivateDaemon* privateDaemon() const {
    return private_ ? &*private_ : nullptr;
  }
  [[nodiscard]] std::string address() const;

  // Starts a private daemon if there is none.
  absl::Status call(const Rpc& rpc, const CallOptions& options);
  absl::Status callOnce(const Rpc& rpc, const CallOptions& options);
  // The next call connects anew.
  void close();

 private:
  Channel channel();

  ClientOptions options_;
  std::optional<PrivateDaemon> private_;
  std::mutex mutex_;
  Channel channel_;
};

}  // namespace passmill
