#pragma once

#include <grpcpp/grpcpp.h>

#include <mutex>
#include <optional>

#include "client/endpoint.h"
#include "client/priority.h"
#include "client/private_daemon.h"
#include "client/replicas.h"

namespace passmill {

// Reaches the service, and decides when a call is tried again.
class Connection {
 public:
  using Channel = std::shared_ptr<grpc::Channel>;
  struct Attempt {
    Channel channel;
    grpc::ClientContext context;
    // What an overloaded service asked for, if that was not in the trailers.
    std::chrono::milliseconds retry_after{};
  };
  using Rpc = std::function<grpc::Status(Attempt&)>;

  explicit Connection(ClientOptions options);

  [[nodiscard]] const PrivateDaemon* privateDaemon() const {
    return private_ ? &*private_ : nullptr;
  }
  [[nodiscard]] std::string address() const;
  // Whether the address may stand for several daemons.
  [[nodiscard]] bool isBalanced() const { return endpoint_.ok() && endpoint_->isBalanced(); }
  [[nodiscard]] const std::string& requiredToolchain() const { return options_.require_toolchain; }
  [[nodiscard]] const absl::StatusOr<v1::Priority>& priority() const { return priority_; }

  // Starts a private daemon if there is none.
  absl::Status call(const Rpc& rpc, const CallOptions& options);
  // As call, but FAILED_PRECONDITION sends it on to a replica that it has not asked yet. Each
  // attempt's channel leads to one replica.
  absl::Status callWhoeverHas(const Replicas::Need& need, const Rpc& rpc,
                              const CallOptions& options);
  // Calls all replicas, each on a thread of its own. The error names those that failed.
  absl::Status callAll(const Rpc& rpc, const CallOptions& options);
  absl::Status callOnce(const Rpc& rpc, const CallOptions& options, Attempt& attempt);
  // Makes the call on the attempt's channel.
  grpc::Status send(const Rpc& rpc, const CallOptions& options, Attempt& attempt) const;
  // The next call connects anew.
  void close();

 private:
  // One try at a call. It may set the time that an overloaded service asks for.
  using Try = std::function<absl::Status(std::chrono::milliseconds& retry_after)>;

  absl::Status withRetries(const CallOptions& options, const Try& once);
  absl::Status askInTurn(Replicas::Search& search, const Rpc& rpc, const CallOptions& options,
                         std::chrono::milliseconds& retry_after) const;
  absl::Status callReplica(const Endpoint::Replica& replica, const Rpc& rpc,
                           const CallOptions& options);
  absl::StatusOr<Channel> channel();
  absl::Status startPrivateDaemon(const PrivateDaemon& daemon, const CallOptions& options);

  ClientOptions options_;
  absl::StatusOr<v1::Priority> priority_ = priorityVariable();
  std::optional<PrivateDaemon> private_;
  absl::StatusOr<Endpoint> endpoint_;
  Replicas replicas_{options_.short_lived};
  // For what follows, and for options_.server.
  mutable std::mutex mutex_;
  Channel channel_;
  bool few_replicas_ = options_.short_lived;
};

}  // namespace passmill
